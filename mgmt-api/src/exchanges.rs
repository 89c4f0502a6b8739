//! `/api/exchanges`

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::meta::{ExchangeDef, ExchangeKind, Name, Vhost};
use leveret_broker::ops::ExchangeDeclaration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::answer::{Serialized, put_status};
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input::{Flag, Parameters, Table};
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry};
use crate::openapi::Routes;
use crate::scope::Scope;
use crate::stats::{ExchangeStats, Figures, Ranges, Subject};
use crate::tables::{self, Object};

pub fn routes() -> Routes {
    Routes::new("Exchanges")
        .get("/exchanges", list, "The exchanges")
        .get("/exchanges/{vhost}", list, "The exchanges of a vhost")
        .get("/exchanges/{vhost}/{name}", show, "An exchange. The default one is called `amq.default`")
        .put("/exchanges/{vhost}/{name}", declare, "Declares an exchange")
        .delete("/exchanges/{vhost}/{name}", delete, "Deletes an exchange")
}

#[derive(Serialize, JsonSchema)]
struct Exchange {
    vhost: Name,
    #[serde(flatten)]
    definition: ExchangeDefinition,
    /// The policy that applies to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<Name>,
    /// Where it sends what it cannot route, by its argument or its policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    alternate_exchange: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<ExchangeStats>,
}

#[derive(Serialize, JsonSchema)]
pub struct ExchangeDefinition {
    name: Name,
    #[serde(rename = "type")]
    kind: &'static str,
    durable: bool,
    auto_delete: bool,
    internal: bool,
    arguments: Object,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExchangeBody {
    #[serde(rename = "type")]
    kind: Option<String>,
    durable: Flag,
    auto_delete: Flag,
    internal: Flag,
    arguments: Table,
}

impl ExchangeDefinition {
    pub fn of(exchange: &ExchangeDef) -> Self {
        Self {
            name: exchange.name.clone(),
            kind: exchange.kind.name(),
            durable: exchange.durable,
            auto_delete: exchange.auto_delete,
            internal: exchange.internal,
            arguments: tables::to_json(&exchange.arguments),
        }
    }
}

impl ExchangeBody {
    pub fn named(self, name: impl Into<String>) -> ExchangeDeclaration {
        ExchangeDeclaration {
            name: name.into(),
            kind: self.kind.unwrap_or_else(|| ExchangeKind::Direct.name().into()),
            passive: false,
            durable: self.durable.0,
            auto_delete: self.auto_delete.0,
            internal: self.internal.0,
            arguments: self.arguments.0,
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct Conditions {
    if_unused: Flag,
}

/// A path cannot hold the default exchange's empty name.
pub fn real_name(in_path: &str) -> &str {
    if in_path == "amq.default" { "" } else { in_path }
}

pub fn find(vhost: &Vhost, in_path: &str) -> ApiResult<Arc<ExchangeDef>> {
    match real_name(in_path) {
        "" => Ok(default_exchange()),
        name => vhost.exchange(name.as_bytes()).map(|exchange| exchange.def.clone()).ok_or(ApiError::NotFound),
    }
}

fn default_exchange() -> Arc<ExchangeDef> {
    let (name, kind, arguments) = ("".into(), ExchangeKind::Direct, Default::default());
    Arc::new(ExchangeDef { name, kind, durable: true, auto_delete: false, internal: false, arguments })
}

async fn list(scope: Scope, listing: Listing, ranges: Ranges) -> Gathered<Listed<Exchange>> {
    let inquiry = Inquiry::of(&scope.caller)?;
    let narrowing = off_the_runtime(move || {
        let all = scope.vhosts().flat_map(|vhost| {
            let declared = vhost.exchanges().map(|exchange| exchange.def.clone());
            [default_exchange()].into_iter().chain(declared).map(move |exchange| (vhost, exchange))
        });
        let (chosen, rest) = listing.narrow(all.collect(), |(_, exchange)| &exchange.name)?;
        Ok((chosen.iter().map(|(vhost, exchange)| describe(vhost, exchange)).collect(), rest))
    });
    let (exchanges, rest) = narrowing.await?;
    let exchanges = with_stats(&inquiry, exchanges, &ranges).await?;
    Ok((inquiry.missing(), off_the_runtime(move || rest.list(exchanges)).await?))
}

async fn show(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    listing: Listing,
    ranges: Ranges,
) -> Gathered<Serialized<Exchange>> {
    let (inquiry, topology) = (Inquiry::of(&caller)?, caller.broker()?.topology());
    let vhost = caller.vhost(&topology, &vhost)?;
    let mut described = with_stats(&inquiry, vec![describe(vhost, &*find(vhost, &name)?)], &ranges).await?;
    Ok((inquiry.missing(), listing.show(described.next().ok_or(ApiError::NotFound)?)?))
}

async fn declare(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(body): JsonBody<ExchangeBody>,
) -> ApiResult<StatusCode> {
    let session = caller.session(&vhost)?;
    let existed = caller.broker()?.topology().exchange(&vhost, &name).is_some();
    session.declare_exchange(body.named(real_name(&name))).await?;
    Ok(put_status(existed))
}

async fn delete(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Parameters(conditions): Parameters<Conditions>,
) -> ApiResult<StatusCode> {
    let session = caller.session(&vhost)?;
    let exchange = find(caller.broker()?.topology().existing_vhost(&vhost)?, &name)?;
    session.delete_exchange(&exchange.name, conditions.if_unused.0).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn describe(vhost: &Vhost, exchange: &ExchangeDef) -> (Subject, Exchange) {
    let policy = vhost.policy_for_exchange(&exchange.name).filter(|_| !exchange.name.is_empty());
    let (definition, policy) = (ExchangeDefinition::of(exchange), policy.map(|policy| policy.name.clone()));
    let alternate_exchange = vhost.exchange(exchange.name.as_bytes()).and_then(|it| it.alternate.clone());
    (
        Subject::exchange(vhost, &exchange.name),
        Exchange { vhost: vhost.name.clone(), definition, policy, alternate_exchange, message_stats: None },
    )
}

async fn with_stats(
    inquiry: &Inquiry,
    exchanges: Vec<(Subject, Exchange)>,
    ranges: &Ranges,
) -> ApiResult<impl Iterator<Item = Exchange> + use<>> {
    let subjects = exchanges.iter().map(|(subject, _)| subject.clone()).collect();
    let figures = Figures::of_cluster(inquiry, subjects, ranges).await?;
    Ok(exchanges
        .into_iter()
        .map(move |(subject, rest)| Exchange { message_stats: figures.get(&subject).exchange_stats(), ..rest }))
}
