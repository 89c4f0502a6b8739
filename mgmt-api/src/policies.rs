//! `/api/policies` and `/api/operator-policies`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Json, Router};
use leveret_broker::meta::{ApplyTo, Name, Policy, Tier, Vhost};
use leveret_broker::ops::{Definition, Removal, Role};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input::Table;
use crate::listing::Listing;
use crate::scope::Scope;
use crate::tables;

pub fn routes() -> Router {
    let routes = |collection: &str, tier: Tier| {
        Router::new()
            .route(&format!("/{collection}"), get(list))
            .route(&format!("/{collection}/{{vhost}}"), get(list))
            .route(&format!("/{collection}/{{vhost}}/{{name}}"), get(show).put(set).delete(clear))
            .route_layer(Extension(tier))
    };
    routes("policies", Tier::User).merge(routes("operator-policies", Tier::Operator))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PolicyBody {
    pattern: String,
    definition: Table,
    apply_to: Option<ApplyTo>,
    priority: Option<i64>,
}

impl PolicyBody {
    pub fn named(self, vhost: Name, tier: Tier, name: Name) -> Definition {
        let (apply_to, priority) = (self.apply_to.unwrap_or_default(), self.priority.unwrap_or_default());
        let policy = Policy { name, pattern: self.pattern, apply_to, definition: self.definition.0, priority };
        Definition::Policy { vhost, tier, policy }
    }
}

async fn list(scope: Scope, Extension(tier): Extension<Tier>, listing: Listing) -> ApiResult<Json<Value>> {
    listing.of(scope.vhosts().flat_map(|vhost| describe_all(vhost, tier)))
}

async fn show(
    caller: Caller,
    Extension(tier): Extension<Tier>,
    Path((vhost, name)): Path<(Name, Name)>,
) -> ApiResult<Json<Value>> {
    caller.require(if tier == Tier::User { Role::Policymaker } else { Role::Administrator })?;
    let topology = caller.broker()?.topology();
    let vhost = caller.vhost(&topology, &vhost)?;
    Ok(Json(describe(vhost, vhost.policy(tier, &name).ok_or(ApiError::NotFound)?)))
}

async fn set(
    caller: Caller,
    Extension(tier): Extension<Tier>,
    Path((vhost, name)): Path<(Name, Name)>,
    JsonBody(body): JsonBody<PolicyBody>,
) -> ApiResult<StatusCode> {
    caller.expect_vhost(&vhost)?;
    caller.define(body.named(vhost, tier, name)).await.map_err(|error| match error {
        ApiError::BadRequest(reason) => ApiError::BadRequest(format!("Validation failed\n\n{reason}\n")),
        other => other,
    })
}

async fn clear(
    caller: Caller,
    Extension(tier): Extension<Tier>,
    Path((vhost, name)): Path<(Name, Name)>,
) -> ApiResult<StatusCode> {
    caller.expect_vhost(&vhost)?;
    caller.remove(Removal::Policy { vhost, tier, name }).await
}

pub fn describe_all(vhost: &Vhost, tier: Tier) -> impl Iterator<Item = Value> {
    vhost.policies(tier).map(|policy| describe(vhost, policy))
}

fn describe(vhost: &Vhost, policy: &Policy) -> Value {
    json!({
        "vhost": vhost.name,
        "name": policy.name,
        "pattern": policy.pattern,
        "apply-to": policy.apply_to,
        "definition": tables::to_json(&policy.definition),
        "priority": policy.priority,
    })
}
