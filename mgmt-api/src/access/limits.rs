//! `/api/vhost-limits` and `/api/user-limits`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Extension, Json, Router};
use leveret_broker::meta::{Limit, Limited, Limits, Name, User};
use leveret_broker::ops::{Definition, Removal, Role};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::error::{ApiError, ApiResult};
use crate::scope::Scope;

/// Says what the name in a path is the name of.
type Holder = fn(Name) -> Limited;

pub fn routes() -> Router {
    let one = |holder: Holder| put(set).delete(clear).route_layer(Extension(holder));
    Router::new()
        .route("/vhost-limits", get(of_vhosts))
        .route("/vhost-limits/{name}", get(of_vhosts))
        .route("/vhost-limits/{name}/{limit}", one(Limited::Vhost))
        .route("/user-limits", get(of_users))
        .route("/user-limits/{name}", get(of_user))
        .route("/user-limits/{name}/{limit}", one(Limited::User))
}

#[derive(Deserialize)]
struct LimitBody {
    value: i64,
}

async fn of_vhosts(scope: Scope) -> Json<Value> {
    Json(scope.vhosts().filter_map(|vhost| describe("vhost", &vhost.name, &vhost.details.limits)).collect())
}

async fn of_users(Administrator(caller): Administrator) -> ApiResult<Json<Value>> {
    Ok(Json(caller.broker()?.topology().users().filter_map(|user| describe_user(user)).collect()))
}

async fn of_user(caller: Caller, Path(name): Path<Name>) -> ApiResult<Json<Value>> {
    if caller.login.name() != &*name {
        caller.require(Role::Administrator)?;
    }
    Ok(Json(describe_user(caller.broker()?.topology().existing_user(&name)?).into_iter().collect()))
}

async fn set(
    Administrator(caller): Administrator,
    Extension(holder): Extension<Holder>,
    Path((name, limit)): Path<(Name, String)>,
    JsonBody(LimitBody { value }): JsonBody<LimitBody>,
) -> ApiResult<StatusCode> {
    caller.define(Definition::Limit { of: holder(name), limit: named(limit)?, value }).await
}

async fn clear(
    Administrator(caller): Administrator,
    Extension(holder): Extension<Holder>,
    Path((name, limit)): Path<(Name, String)>,
) -> ApiResult<StatusCode> {
    caller.broker()?.remove(&caller.login, Removal::Limit { of: holder(name), limit: named(limit)? }).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn named(limit: String) -> ApiResult<Limit> {
    Limit::deserialize(Value::from(limit)).map_err(|error| ApiError::BadRequest(error.to_string()))
}

fn describe_user(user: &User) -> Option<Value> {
    describe("user", &user.name, &user.limits)
}

fn describe(kind: &str, name: &str, Limits(limits): &Limits) -> Option<Value> {
    (!limits.is_empty()).then(|| json!({ kind: name, "value": limits }))
}
