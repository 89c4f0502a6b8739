//! `/api/policies`

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::meta::{ApplyTo, Policy, Vhost};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::tables::{self, Object};

pub fn routes() -> Router {
    Router::new()
        .route("/policies", get(list_all))
        .route("/policies/{vhost}", get(list))
        .route("/policies/{vhost}/{name}", get(show).put(set).delete(clear))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PolicyBody {
    pattern: String,
    definition: Object,
    apply_to: Option<ApplyTo>,
    priority: Option<i64>,
}

async fn list_all(caller: Caller) -> ApiResult<Json<Value>> {
    Ok(Json(caller.broker()?.topology().vhosts().flat_map(describe_all).collect()))
}

async fn list(caller: Caller, Path(vhost): Path<String>) -> ApiResult<Json<Value>> {
    Ok(Json(describe_all(caller.broker()?.topology().existing_vhost(&vhost)?).collect()))
}

async fn show(caller: Caller, Path((vhost, name)): Path<(String, String)>) -> ApiResult<Json<Value>> {
    let topology = caller.broker()?.topology();
    let vhost = topology.existing_vhost(&vhost)?;
    Ok(Json(describe(vhost, vhost.policy(&name).ok_or(ApiError::NotFound)?)))
}

async fn set(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(body): JsonBody<PolicyBody>,
) -> ApiResult<StatusCode> {
    let policy = Policy {
        name: name.into(),
        pattern: body.pattern,
        apply_to: body.apply_to.unwrap_or_default(),
        definition: tables::from_json(body.definition),
        priority: body.priority.unwrap_or_default(),
    };
    match caller.session(&vhost)?.set_policy(policy).await.map_err(ApiError::from) {
        Ok(true) => Ok(StatusCode::CREATED),
        Ok(false) => Ok(StatusCode::NO_CONTENT),
        Err(ApiError::BadRequest(reason)) => Err(ApiError::BadRequest(format!("Validation failed\n\n{reason}\n"))),
        Err(other) => Err(other),
    }
}

async fn clear(caller: Caller, Path((vhost, name)): Path<(String, String)>) -> ApiResult<StatusCode> {
    let existed = caller.session(&vhost)?.clear_policy(&name).await?;
    if existed { Ok(StatusCode::NO_CONTENT) } else { Err(ApiError::NotFound) }
}

fn describe_all(vhost: &Vhost) -> impl Iterator<Item = Value> {
    vhost.policies().map(|policy| describe(vhost, policy))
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
