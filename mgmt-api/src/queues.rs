//! `/api/queues`

mod choice;
pub mod replica_view;
pub mod view;

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leveret_broker::ids::Origin;
use leveret_broker::meta::{QueueDef, Topology};
use leveret_broker::ops::QueueDeclaration;
use leveret_broker::{Broker, Error};
use leveret_protocol::ReplyCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::choice::Choice;
use self::view::{Describer, Queue, QueueSetting, Replication, sort_key};
use crate::answer::{Serialized, put_status};
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::clients::{self, Depth, Find, Selection};
use crate::cluster::running_nodes;
use crate::connections::ConnectionReference;
use crate::consumers::{self, ActivityStatus, Consumer};
use crate::error::{ApiError, ApiResult};
use crate::input::{Flag, Parameters, Table};
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry, MissingNodes};
use crate::openapi::{Operation, Output, Routes};
use crate::scope::Scope;
use crate::stats::{Figures, Ranges, Subject};
use crate::survey::survey;

pub fn routes() -> Routes {
    Routes::new("Queues")
        .get("/queues", list, "All queues, in order of vhost and name")
        .get("/queues/detailed", list, "The same as /api/queues, which leaves nothing out")
        .get("/queues/{vhost}", list, "The queues of a vhost")
        .get("/queues/{vhost}/{name}", show, "A queue, with its consumers")
        .put("/queues/{vhost}/{name}", declare, "Declares a queue")
        .delete("/queues/{vhost}/{name}", delete, "Deletes a queue")
        .post("/queues/{vhost}/{name}/actions", act, "Accepts `sync`, which mirrors do by themselves")
}

#[derive(Serialize, JsonSchema)]
struct QueueInDetail {
    #[serde(flatten)]
    queue: Queue,
    #[serde(flatten)]
    replication: Option<Replication>,
    /// Its arguments and the keys of its policies, in order of name.
    settings: Vec<QueueSetting>,
    consumer_details: Vec<Consumer>,
    exclusive_consumer_tag: Option<String>,
    single_active_consumer_tag: Option<String>,
    /// The connection of an exclusive queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_pid_details: Option<ConnectionReference>,
    #[serde(skip_serializing_if = "MissingNodes::is_empty")]
    missing_nodes: MissingNodes,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueueBody {
    durable: Flag,
    auto_delete: Flag,
    arguments: Table,
    /// Where a new queue starts. By default, and in an import always, on the node that is asked.
    node: Option<String>,
}

impl QueueBody {
    pub fn named(self, name: impl Into<String>) -> QueueDeclaration {
        QueueDeclaration {
            name: name.into(),
            durable: self.durable.0,
            auto_delete: self.auto_delete.0,
            arguments: self.arguments.0,
            ..QueueDeclaration::default()
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Thrift {
    /// Leaves out `message_stats` and the rates.
    disable_stats: Flag,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct Conditions {
    if_empty: Flag,
    if_unused: Flag,
}

#[derive(Deserialize, JsonSchema)]
struct Action {
    action: String,
}

pub fn find<'t>(topology: &'t Topology, vhost: &str, name: &str) -> ApiResult<&'t Arc<QueueDef>> {
    topology.queue(vhost, name).filter(|queue| !queue.is_hidden()).ok_or(ApiError::NotFound)
}

/// AMQP says "not found" of a queue that cannot be reached. Over HTTP that would pass for its being gone.
pub fn failure(caller: &Caller, vhost: &str, name: &str, error: Error) -> ApiError {
    let exists = || caller.broker().is_ok_and(|broker| broker.topology().queue(vhost, name).is_some());
    if error.code == ReplyCode::NotFound && exists() { ApiError::Unavailable(error.text) } else { error.into() }
}

async fn list(
    scope: Scope,
    listing: Listing,
    ranges: Ranges,
    Parameters(Thrift { disable_stats }): Parameters<Thrift>,
    Parameters(choice): Parameters<Choice>,
) -> Gathered<Listed<Queue>> {
    let inquiry = Inquiry::of(&scope.caller)?;
    let queues = choice.apply(scope, &inquiry).await?;
    let (queues, mut rest) = off_the_runtime(move || listing.narrow(queues, |queue| &queue.name)).await?;
    let reports = survey(&inquiry, queues).await;
    let (reports, rest) = off_the_runtime(move || Ok((rest.sort_early(reports, sort_key)?, rest))).await?;
    let subjects = reports.iter().map(|report| Subject::Queue(report.queue.id)).collect();
    let figures = if disable_stats.0 { None } else { Some(Figures::of_cluster(&inquiry, subjects, &ranges).await?) };
    let describer = Describer::new(inquiry.broker(), figures);
    let list = off_the_runtime(move || rest.list(reports.iter().map(|report| describer.describe(report)))).await?;
    Ok((inquiry.missing(), list))
}

async fn show(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    listing: Listing,
    ranges: Ranges,
) -> Gathered<Serialized<QueueInDetail>> {
    let inquiry = Inquiry::of(&caller)?;
    let topology = inquiry.broker().topology();
    let queue = find(&topology, &caller.vhost(&topology, &vhost)?.name, &name)?.clone();
    let in_vhost = Selection::InVhosts([queue.vhost.clone()].into(), None);
    let (reports, figures, clients, owner_pid_details) = tokio::join!(
        survey(&inquiry, vec![queue.clone()]),
        Figures::of_cluster(&inquiry, vec![Subject::Queue(queue.id)], &ranges),
        clients::gather(&inquiry, Find(in_vhost, Depth::Consumers(Some(queue.name.clone())))),
        owner_of(&inquiry, &queue),
    );
    let (describer, missing_nodes) = (Describer::new(inquiry.broker(), Some(figures?)), inquiry.missing());
    off_the_runtime(move || {
        let consumers = consumers::describe_all(&topology, &clients?, &reports);
        let tag_of = |is_it: fn(&&Consumer) -> bool| consumers.iter().find(is_it).map(|it| it.consumer_tag.clone());
        let report = reports.first().ok_or(ApiError::NotFound)?;
        let detail = QueueInDetail {
            queue: describer.describe(report),
            replication: describer.replication(report),
            settings: report.queue.given_settings().into_iter().map(Into::into).collect(),
            exclusive_consumer_tag: tag_of(|consumer| consumer.exclusive),
            single_active_consumer_tag: tag_of(|consumer| consumer.activity_status == ActivityStatus::SingleActive),
            consumer_details: consumers,
            owner_pid_details,
            missing_nodes: missing_nodes.clone(),
        };
        Ok((missing_nodes, listing.show(detail)?))
    })
    .await
}

async fn owner_of(inquiry: &Inquiry, queue: &QueueDef) -> Option<ConnectionReference> {
    let owner = queue.owner?;
    let found = inquiry.ask(owner.origin.node, Find(Selection::Numbered(owner.client), Depth::Connections)).await?;
    found.first().map(ConnectionReference::to)
}

async fn declare(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(body): JsonBody<QueueBody>,
) -> ApiResult<StatusCode> {
    let (session, broker) = (caller.session(&vhost)?, caller.broker()?);
    let home =
        body.node.as_ref().filter(|node| !node.is_empty()).map(|node| running_node(&broker, node)).transpose()?;
    let existed = broker.topology().queue(&vhost, &name).is_some();
    let declared = session.declare_queue(QueueDeclaration { home, ..body.named(&name) }).await;
    declared.map(|_| put_status(existed)).map_err(|error| failure(&caller, &vhost, &name, error))
}

fn running_node(broker: &Broker, name: &str) -> ApiResult<Origin> {
    let (topology, running) = (broker.topology(), running_nodes(broker));
    let member = topology.members().find(|member| member.name == name && member.boot > 0);
    let origin = member.filter(|it| running.contains(&it.id)).map(|it| Origin { node: it.id, boot: it.boot });
    origin.ok_or_else(|| ApiError::BadRequest(format!("Node {name} could not be contacted")))
}

async fn delete(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Parameters(Conditions { if_empty, if_unused }): Parameters<Conditions>,
) -> ApiResult<Deleted> {
    let session = caller.session(&vhost)?;
    find(&caller.broker()?.topology(), &vhost, &name)?;
    let deleted = session.delete_queue(&name, if_unused.0, if_empty.0).await;
    deleted.map(Deleted).map_err(|error| failure(&caller, &vhost, &name, error))
}

/// With this many ready messages.
struct Deleted(u64);

impl IntoResponse for Deleted {
    fn into_response(self) -> Response {
        (StatusCode::NO_CONTENT, [("x-message-count", self.0)]).into_response()
    }
}

impl Output for Deleted {
    fn describe(operation: &mut Operation) {
        operation.empty_answer("204", "Deleted. The header X-Message-Count says with how many ready messages");
    }
}

async fn act(
    Administrator(caller): Administrator,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(Action { action }): JsonBody<Action>,
) -> ApiResult<StatusCode> {
    find(&caller.broker()?.topology(), &vhost, &name)?;
    match &*action {
        "sync" => Ok(StatusCode::NO_CONTENT),
        _ => Err(ApiError::BadRequest("the only action is 'sync': a new replica always gets the whole backlog".into())),
    }
}
