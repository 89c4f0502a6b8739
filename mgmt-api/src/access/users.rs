//! `/api/users`, and Leveret's own `/api/control/users` for what only `rabbitmqctl` can ask of RabbitMQ.

use axum::extract::Path;
use axum::http::{Method, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use leveret_broker::meta::{Hashing, Limits, Name, PasswordHash, User, UserUpdate};
use leveret_broker::ops::{Definition, Removal};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Tags;
use crate::body::JsonBody;
use crate::caller::Administrator;
use crate::error::{ApiError, ApiResult};
use crate::listing::Listing;

pub fn routes() -> Router {
    Router::new()
        .route("/users", get(list))
        .route("/users/without-permissions", get(list_without_permissions))
        .route("/users/bulk-delete", post(delete_several))
        .route("/users/{name}", get(show).put(put).delete(delete))
        .route("/control/users/{name}", post(add_or_amend).patch(add_or_amend))
        .route("/control/users/{name}/authenticate", post(authenticate))
}

#[derive(Deserialize)]
pub struct UserBody {
    password: Option<String>,
    password_hash: Option<String>,
    hashing_algorithm: Option<Hashing>,
    tags: Option<Tags>,
}

#[derive(Deserialize)]
struct Several {
    users: Vec<Name>,
}

#[derive(Deserialize)]
struct Password {
    password: String,
}

impl UserBody {
    /// As in RabbitMQ, a user who is put without a password has none afterwards.
    pub fn named(self, name: Name) -> ApiResult<UserUpdate> {
        let update = self.amending(name)?;
        Ok(UserUpdate { password: Some(update.password.unwrap_or_default()), ..update })
    }

    fn amending(self, name: Name) -> ApiResult<UserUpdate> {
        let password = match (self.password, self.password_hash) {
            (Some(_), Some(hash)) if !hash.is_empty() => {
                return Err(ApiError::BadRequest("both_password_and_password_hash_are_provided".into()));
            }
            (Some(text), _) => Some(PasswordHash::new(self.hashing_algorithm.unwrap_or_default(), text.as_bytes())),
            (None, Some(hash)) => Some(PasswordHash::from_base64(self.hashing_algorithm, &hash)?),
            (None, None) => None,
        };
        Ok(UserUpdate { name, password, tags: self.tags.map(Tags::into_list), must_exist: None })
    }
}

async fn list(Administrator(caller): Administrator, listing: Listing) -> ApiResult<Json<Value>> {
    listing.of(caller.broker()?.topology().users().map(|user| describe(user)))
}

async fn list_without_permissions(Administrator(caller): Administrator, listing: Listing) -> ApiResult<Json<Value>> {
    let topology = caller.broker()?.topology();
    let idle = topology.users().filter(|user| topology.vhosts().all(|vhost| vhost.grant(&user.name).is_none()));
    listing.of(idle.map(|user| describe(user)))
}

async fn show(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    listing: Listing,
) -> ApiResult<Json<Value>> {
    Ok(listing.one(describe(caller.broker()?.topology().existing_user(&name)?)))
}

async fn put(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    JsonBody(body): JsonBody<UserBody>,
) -> ApiResult<StatusCode> {
    caller.define(Definition::User(body.named(name)?)).await
}

/// POST only adds a user, and PATCH only changes one.
async fn add_or_amend(
    Administrator(caller): Administrator,
    method: Method,
    Path(name): Path<Name>,
    JsonBody(body): JsonBody<UserBody>,
) -> ApiResult<StatusCode> {
    caller
        .define(Definition::User(UserUpdate { must_exist: Some(method == Method::PATCH), ..body.amending(name)? }))
        .await
}

async fn delete(Administrator(caller): Administrator, Path(name): Path<Name>) -> ApiResult<StatusCode> {
    caller.remove(Removal::User(name)).await
}

async fn delete_several(
    Administrator(caller): Administrator,
    JsonBody(body): JsonBody<Several>,
) -> ApiResult<StatusCode> {
    for name in body.users {
        caller.broker()?.remove(&caller.login, Removal::User(name)).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn authenticate(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    JsonBody(body): JsonBody<Password>,
) -> ApiResult<Json<bool>> {
    Ok(Json(caller.broker()?.authenticate(&name, body.password.as_bytes(), true).is_ok()))
}

pub fn describe(User { name, password, tags, limits: Limits(limits), .. }: &User) -> Value {
    json!({
        "name": name,
        "password_hash": password.to_base64(),
        "hashing_algorithm": password.hashing(),
        "tags": tags,
        "limits": limits,
    })
}
