//! `/api/vhosts`

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::Path;
use axum::http::{Method, StatusCode};
use leveret_broker::meta::{self, Name, Permission, QueueDef, QueueKind, VhostUpdate};
use leveret_broker::ops::{Definition, Removal};
use leveret_protocol::ReplyCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Tags;
use crate::Peer;
use crate::answer::{Serialized, put_status};
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Administrator;
use crate::error::{ApiError, ApiResult};
use crate::health::is_running;
use crate::input::Flag;
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry};
use crate::openapi::Routes;
use crate::overview::QueueTotals;
use crate::scope::Watched;
use crate::stats::{DataRates, Figures, MessageStats, Ranges, Subject};
use crate::survey::survey;

pub fn routes() -> Routes {
    Routes::new("Virtual hosts")
        .get("/vhosts", list, "The vhosts that the user may see")
        .get("/vhosts/{vhost}", show, "A vhost")
        .put(
            "/vhosts/{vhost}",
            put,
            "Adds a vhost, in which the user gets full permissions, or changes the given fields",
        )
        .delete("/vhosts/{vhost}", delete, "Deletes a vhost with all that is in it. A protected one answers 412")
        .post("/vhosts/{vhost}/deletion/protection", set_protection, "Protects a vhost from deletion")
        .delete("/vhosts/{vhost}/deletion/protection", set_protection, "Lets a vhost be deleted again")
        .post(
            "/vhosts/{vhost}/start/{node}",
            start,
            "Succeeds if the node runs, since a vhost runs wherever its node does",
        )
}

#[derive(Serialize, JsonSchema)]
struct Vhost {
    #[serde(flatten)]
    definition: VhostDefinition,
    tracing: bool,
    /// By node: `running` or `nodedown`.
    cluster_state: BTreeMap<String, &'static str>,
    #[serde(flatten)]
    totals: Option<QueueTotals>,
    #[serde(flatten)]
    data_rates: DataRates,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<MessageStats>,
}

#[derive(Serialize, JsonSchema)]
pub struct VhostDefinition {
    name: Name,
    #[serde(flatten)]
    fields: VhostMetadata,
    /// The same again.
    metadata: VhostMetadata,
}

#[derive(Clone, Serialize, JsonSchema)]
struct VhostMetadata {
    description: Name,
    tags: Arc<[String]>,
    default_queue_type: &'static str,
    protected_from_deletion: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct VhostBody {
    #[serde(flatten)]
    fields: Fields,
    /// Exports hold the same fields in here, and some versions nowhere else.
    metadata: Option<Fields>,
    /// It can only be false.
    tracing: Option<Flag>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Fields {
    description: Option<Name>,
    tags: Option<Tags>,
    /// `classic`, `quorum` or `stream`.
    #[serde(alias = "defaultqueuetype")]
    default_queue_type: Option<String>,
    protected_from_deletion: Option<Flag>,
}

impl VhostDefinition {
    pub fn of(vhost: &meta::Vhost) -> Self {
        let fields = VhostMetadata {
            description: vhost.details.description.clone(),
            tags: vhost.details.tags.clone(),
            default_queue_type: vhost.details.default_queue_type.name(),
            protected_from_deletion: vhost.details.is_protected,
        };
        Self { name: vhost.name.clone(), metadata: fields.clone(), fields }
    }
}

impl VhostBody {
    pub fn named(self, name: Name) -> ApiResult<VhostUpdate> {
        if self.tracing.is_some_and(|tracing| tracing.0) {
            return Err(ApiError::BadRequest("Leveret has no tracing of messages".into()));
        }
        let (outer, inner) = (self.fields, self.metadata.unwrap_or_default());
        let mut kinds = outer.default_queue_type.into_iter().chain(inner.default_queue_type);
        let kind = kinds.find(|kind| !matches!(&**kind, "" | "undefined")).map(|kind| QueueKind::named(&kind));
        Ok(VhostUpdate {
            name,
            description: outer.description.or(inner.description),
            tags: outer.tags.or(inner.tags).map(|tags| tags.into_list().into()),
            default_queue_type: kind.transpose().map_err(ApiError::BadRequest)?,
            is_protected: outer.protected_from_deletion.or(inner.protected_from_deletion).map(|flag| flag.0),
        })
    }
}

async fn list(Watched(scope): Watched, listing: Listing, ranges: Ranges) -> Gathered<Listed<Vhost>> {
    let (inquiry, names) = (Inquiry::of(&scope.caller)?, scope.vhosts().map(|vhost| vhost.name.clone()).collect());
    let (names, rest) = off_the_runtime(move || listing.narrow::<Name>(names, |name| name)).await?;
    let vhosts = describe(&inquiry, names, &ranges).await?;
    Ok((inquiry.missing(), off_the_runtime(move || rest.list(vhosts)).await?))
}

async fn show(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    listing: Listing,
    ranges: Ranges,
) -> Gathered<Serialized<Vhost>> {
    let inquiry = Inquiry::of(&caller)?;
    let vhost = describe(&inquiry, vec![name], &ranges).await?.pop().ok_or(ApiError::NotFound)?;
    Ok((inquiry.missing(), listing.show(vhost)?))
}

async fn put(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    JsonBody(body): JsonBody<VhostBody>,
) -> ApiResult<StatusCode> {
    let existed = caller.broker()?.topology().vhost(&name).is_some();
    let mut definitions = vec![Definition::Vhost(body.named(name.clone())?)];
    if !existed && matches!(caller.peer, Peer::Http(_)) {
        let user = caller.login.name().into();
        definitions.push(Definition::Permission { vhost: name, user, permission: Permission::full() });
    }
    caller.revise(Vec::new(), definitions).await.map(|()| put_status(existed))
}

async fn delete(Administrator(caller): Administrator, Path(name): Path<Name>) -> ApiResult<StatusCode> {
    match caller.broker()?.remove(&caller.login, Removal::Vhost(name)).await {
        Err(error) if error.code == ReplyCode::PreconditionFailed => Err(ApiError::Protected(error.text)),
        existed => existed?.then_some(StatusCode::NO_CONTENT).ok_or(ApiError::NotFound),
    }
}

async fn set_protection(
    Administrator(caller): Administrator,
    method: Method,
    Path(name): Path<Name>,
) -> ApiResult<StatusCode> {
    caller.broker()?.topology().existing_vhost(&name)?;
    let is_protected = Some(method == Method::POST);
    caller.define(Definition::Vhost(VhostUpdate { name, is_protected, ..VhostUpdate::default() })).await
}

async fn start(Administrator(caller): Administrator, Path((name, node)): Path<(Name, Name)>) -> ApiResult<StatusCode> {
    let broker = caller.broker()?;
    broker.topology().existing_vhost(&name)?;
    is_running(&broker, &node)?
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(|| ApiError::Unavailable(format!("{node} is not running")))
}

/// Those that exist.
async fn describe(inquiry: &Inquiry, names: Vec<Name>, ranges: &Ranges) -> ApiResult<Vec<Vhost>> {
    let topology = inquiry.broker().topology();
    let subjects = names.iter().filter_map(|name| topology.vhost(name)).map(Subject::vhost).collect();
    let (source, wanted) = (topology.clone(), BTreeSet::from_iter(names.iter().cloned()));
    let is_wanted = move |queue: &&Arc<QueueDef>| !queue.is_hidden() && wanted.contains(&queue.vhost);
    let queues = off_the_runtime(move || Ok(source.queues().filter(is_wanted).cloned().collect())).await?;
    let (reports, figures) = tokio::join!(survey(inquiry, queues), Figures::of_cluster(inquiry, subjects, ranges));
    let (figures, present) = (figures?, inquiry.present());
    off_the_runtime(move || {
        let mut by_vhost = BTreeMap::<_, Vec<_>>::new();
        reports.iter().for_each(|report| by_vhost.entry(&report.queue.vhost).or_default().push(report));
        let state = |node| if present.contains(node) { "running" } else { "nodedown" };
        let described = names.iter().filter_map(|name| topology.vhost(name)).map(|vhost| {
            let figure = figures.get(&Subject::vhost(vhost));
            Vhost {
                definition: VhostDefinition::of(vhost),
                tracing: false,
                cluster_state: topology.members().map(|member| (member.name.clone(), state(&member.id))).collect(),
                totals: QueueTotals::of(by_vhost.remove(&vhost.name).unwrap_or_default().into_iter(), &figure),
                data_rates: figure.data_rates(),
                message_stats: figure.message_stats(),
            }
        });
        Ok(described.collect())
    })
    .await
}
