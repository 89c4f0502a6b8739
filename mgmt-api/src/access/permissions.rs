//! `/api/permissions` and `/api/topic-permissions`, and those of one vhost or one user.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{delete, get};
use axum::{Extension, Json, Router};
use leveret_broker::meta::{Name, Permission, TopicPermission, Vhost};
use leveret_broker::ops::{Definition, Removal};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::error::{ApiError, ApiResult};
use crate::listing::Listing;

/// Describes a vhost's permissions of one kind.
type Describe = fn(&Vhost) -> Vec<Value>;

pub fn routes() -> Router {
    let lists = |collection: &str, describe: Describe| {
        Router::new()
            .route(&format!("/{collection}"), get(list))
            .route(&format!("/vhosts/{{name}}/{collection}"), get(list_in_vhost))
            .route(&format!("/users/{{name}}/{collection}"), get(list_of_user))
            .route_layer(Extension(describe))
    };
    Router::new()
        .route("/permissions/{vhost}/{user}", get(show).put(set).delete(clear))
        .route("/topic-permissions/{vhost}/{user}", get(show_topics).put(set_topic).delete(clear_topics))
        .route("/topic-permissions/{vhost}/{user}/{exchange}", delete(clear_topics))
        .merge(lists("permissions", describe_all))
        .merge(lists("topic-permissions", describe_topics))
}

#[derive(Deserialize)]
struct Subject {
    vhost: Name,
    user: Name,
    exchange: Option<Name>,
}

async fn list(
    Administrator(caller): Administrator,
    Extension(describe): Extension<Describe>,
    listing: Listing,
) -> ApiResult<Json<Value>> {
    listing.of(caller.broker()?.topology().vhosts().flat_map(describe))
}

async fn list_in_vhost(
    Administrator(caller): Administrator,
    Extension(describe): Extension<Describe>,
    Path(vhost): Path<Name>,
    listing: Listing,
) -> ApiResult<Json<Value>> {
    listing.of(describe(caller.broker()?.topology().existing_vhost(&vhost)?))
}

async fn list_of_user(
    Administrator(caller): Administrator,
    Extension(describe): Extension<Describe>,
    Path(user): Path<Name>,
    listing: Listing,
) -> ApiResult<Json<Value>> {
    let topology = caller.broker()?.topology();
    topology.existing_user(&user)?;
    listing.of(topology.vhosts().flat_map(describe).filter(|permission| permission["user"] == *user))
}

async fn show(Administrator(caller): Administrator, Path(subject): Path<Subject>) -> ApiResult<Json<Value>> {
    Ok(Json(find(&caller, &subject, describe_all)?.swap_remove(0)))
}

async fn show_topics(
    Administrator(caller): Administrator,
    Path(subject): Path<Subject>,
) -> ApiResult<Json<Vec<Value>>> {
    find(&caller, &subject, describe_topics).map(Json)
}

/// At least one.
fn find(caller: &Caller, subject: &Subject, describe: Describe) -> ApiResult<Vec<Value>> {
    let mut found = describe(caller.broker()?.topology().existing_vhost(&subject.vhost)?);
    found.retain(|permission| permission["user"] == *subject.user);
    if found.is_empty() { Err(ApiError::NotFound) } else { Ok(found) }
}

async fn set(
    Administrator(caller): Administrator,
    Path(Subject { vhost, user, .. }): Path<Subject>,
    JsonBody(permission): JsonBody<Permission>,
) -> ApiResult<StatusCode> {
    caller.define(Definition::Permission { vhost, user, permission }).await.map_err(without_subject)
}

async fn set_topic(
    Administrator(caller): Administrator,
    Path(Subject { vhost, user, .. }): Path<Subject>,
    JsonBody(permission): JsonBody<TopicPermission>,
) -> ApiResult<StatusCode> {
    caller.define(Definition::TopicPermission { vhost, user, permission }).await.map_err(without_subject)
}

fn without_subject(error: ApiError) -> ApiError {
    match error {
        ApiError::NotFound => ApiError::BadRequest("vhost_or_user_not_found".into()),
        other => other,
    }
}

async fn clear(Administrator(caller): Administrator, Path(subject): Path<Subject>) -> ApiResult<StatusCode> {
    caller.remove(Removal::Permission { vhost: subject.vhost, user: subject.user }).await
}

async fn clear_topics(Administrator(caller): Administrator, Path(subject): Path<Subject>) -> ApiResult<StatusCode> {
    let Subject { vhost, user, exchange } = subject;
    caller.remove(Removal::TopicPermissions { vhost, user, exchange }).await
}

pub fn describe_all(vhost: &Vhost) -> Vec<Value> {
    let described = vhost.permissions().map(|(user, Permission { configure, write, read })| {
        json!({ "user": user, "vhost": vhost.name, "configure": configure, "write": write, "read": read })
    });
    described.collect()
}

pub fn describe_topics(vhost: &Vhost) -> Vec<Value> {
    let described = vhost.topic_permissions().map(|(user, TopicPermission { exchange, write, read })| {
        json!({ "user": user, "vhost": vhost.name, "exchange": exchange, "write": write, "read": read })
    });
    described.collect()
}
