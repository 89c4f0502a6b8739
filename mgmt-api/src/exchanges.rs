//! `/api/exchanges`

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::meta::{ExchangeDef, ExchangeKind, Vhost};
use leveret_broker::ops::ExchangeDeclaration;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input::{Flag, Parameters, Table};
use crate::listing::{Listing, long_answer};
use crate::scope::{Scope, put_status};
use crate::tables;

pub fn routes() -> Router {
    Router::new()
        .route("/exchanges", get(list))
        .route("/exchanges/{vhost}", get(list))
        .route("/exchanges/{vhost}/{name}", get(show).put(declare).delete(delete))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ExchangeBody {
    #[serde(rename = "type")]
    kind: Option<String>,
    durable: Flag,
    auto_delete: Flag,
    internal: Flag,
    arguments: Table,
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

#[derive(Default, Deserialize)]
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

async fn list(scope: Scope, listing: Listing) -> ApiResult<Response> {
    long_answer(move || {
        let all = scope.vhosts().flat_map(|vhost| {
            let declared = vhost.exchanges().map(|exchange| exchange.def.clone());
            [default_exchange()].into_iter().chain(declared).map(|exchange| describe(vhost, &exchange))
        });
        listing.of(all)
    })
    .await
}

async fn show(caller: Caller, Path((vhost, name)): Path<(String, String)>, listing: Listing) -> ApiResult<Json<Value>> {
    let topology = caller.broker()?.topology();
    let vhost = caller.vhost(&topology, &vhost)?;
    Ok(listing.one(describe(vhost, &*find(vhost, &name)?)))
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

fn describe(vhost: &Vhost, exchange: &ExchangeDef) -> Value {
    let mut fields = json!({
        "name": exchange.name,
        "vhost": vhost.name,
        "type": exchange.kind.name(),
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": tables::to_json(&exchange.arguments),
    });
    if let Some(policy) = vhost.policy_for_exchange(&exchange.name).filter(|_| !exchange.name.is_empty()) {
        fields["policy"] = json!(policy.name);
    }
    fields
}
