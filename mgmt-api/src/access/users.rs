//! `/api/users`, and Leveret's own `/api/control/users` for what only `rabbitmqctl` can ask of RabbitMQ.

use axum::Json;
use axum::extract::Path;
use axum::http::{Method, StatusCode};
use leveret_broker::meta::{self, Hashing, Limited, Name, PasswordHash, UserUpdate};
use leveret_broker::ops::{Definition, Removal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tags;
use super::limits::{self, LimitValues};
use crate::answer::{Serialized, put_status};
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Administrator;
use crate::error::{ApiError, ApiResult};
use crate::listing::{Listed, Listing};
use crate::openapi::Routes;

pub fn routes() -> Routes {
    Routes::new("Users")
        .get("/users", list, "The users")
        .get("/users/without-permissions", list_without_permissions, "The users who can enter no vhost")
        .post("/users/bulk-delete", delete_several, "Deletes those of the users that exist")
        .get("/users/{user}", show, "A user")
        .put("/users/{user}", put, "Adds or changes a user, who has no password afterwards unless one is given")
        .delete("/users/{user}", delete, "Deletes a user, and closes its connections")
        .get("/auth/hash_password/{password}", hash_password, "A `password_hash` for a password")
        .post("/control/users/{user}", add_or_amend, "Adds a user who does not exist")
        .patch("/control/users/{user}", add_or_amend, "Changes the given fields of a user who exists")
        .post("/control/users/{user}/authenticate", authenticate, "Whether a password is the user's")
}

#[derive(Serialize, JsonSchema)]
pub struct User {
    name: Name,
    /// Empty if the user has no password.
    password_hash: String,
    #[schemars(with = "String")]
    hashing_algorithm: Hashing,
    tags: Vec<String>,
    limits: LimitValues,
}

#[derive(Deserialize, JsonSchema)]
pub struct UserBody {
    password: Option<Secret>,
    password_hash: Option<Secret>,
    /// `rabbit_password_hashing_sha256`, `_sha512` or `_md5`.
    #[schemars(with = "Option<String>")]
    hashing_algorithm: Option<Hashing>,
    tags: Option<Tags>,
    #[serde(default)]
    #[schemars(with = "LimitValues")]
    limits: Value,
}

/// Serde's own errors would quote it.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a password and its hash must be strings")]
pub enum Secret {
    Text(String),
}

#[derive(Deserialize, JsonSchema)]
struct Several {
    users: Vec<Name>,
}

#[derive(Deserialize, JsonSchema)]
struct Password {
    password: Secret,
}

#[derive(Serialize, JsonSchema)]
struct HashedPassword {
    ok: String,
}

impl UserBody {
    /// As in RabbitMQ, a user who is put without a password has none afterwards.
    pub fn named(self, name: Name) -> ApiResult<Vec<Definition>> {
        self.into_definitions(name, None)
    }

    fn into_definitions(self, name: Name, must_exist: Option<bool>) -> ApiResult<Vec<Definition>> {
        let password = match (self.password, self.password_hash) {
            (Some(_), Some(Secret::Text(hash))) if !hash.is_empty() => {
                return Err(ApiError::BadRequest("both_password_and_password_hash_are_provided".into()));
            }
            (Some(Secret::Text(text)), _) => {
                Some(PasswordHash::new(self.hashing_algorithm.unwrap_or_default(), text.as_bytes()))
            }
            (None, Some(Secret::Text(hash))) => Some(PasswordHash::from_base64(self.hashing_algorithm, &hash)?),
            (None, None) => must_exist.is_none().then(PasswordHash::default),
        };
        let limits = limits::definitions(Limited::User(name.clone()), self.limits)?;
        let update = UserUpdate { name, password, tags: self.tags.map(Tags::into_list), must_exist };
        Ok([Definition::User(update)].into_iter().chain(limits).collect())
    }
}

async fn list(Administrator(caller): Administrator, listing: Listing) -> ApiResult<Listed<User>> {
    let topology = caller.broker()?.topology();
    off_the_runtime(move || listing.all(topology.users().map(|user| describe(user)))).await
}

async fn list_without_permissions(Administrator(caller): Administrator, listing: Listing) -> ApiResult<Listed<User>> {
    let topology = caller.broker()?.topology();
    off_the_runtime(move || {
        let idle = topology.users().filter(|user| topology.vhosts().all(|vhost| vhost.grant(&user.name).is_none()));
        listing.all(idle.map(|user| describe(user)))
    })
    .await
}

async fn show(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    listing: Listing,
) -> ApiResult<Serialized<User>> {
    listing.show(describe(caller.broker()?.topology().existing_user(&name)?))
}

async fn put(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    JsonBody(body): JsonBody<UserBody>,
) -> ApiResult<StatusCode> {
    let existed = caller.broker()?.topology().user(&name).is_some();
    caller.revise(Vec::new(), body.named(name)?).await.map(|()| put_status(existed))
}

async fn add_or_amend(
    Administrator(caller): Administrator,
    method: Method,
    Path(name): Path<Name>,
    JsonBody(body): JsonBody<UserBody>,
) -> ApiResult<StatusCode> {
    let must_exist = method == Method::PATCH;
    caller.revise(Vec::new(), body.into_definitions(name, Some(must_exist))?).await.map(|()| put_status(must_exist))
}

async fn delete(Administrator(caller): Administrator, Path(name): Path<Name>) -> ApiResult<StatusCode> {
    caller.remove(Removal::User(name)).await
}

async fn delete_several(
    Administrator(caller): Administrator,
    JsonBody(body): JsonBody<Several>,
) -> ApiResult<StatusCode> {
    let topology = caller.broker()?.topology();
    let removals = body.users.into_iter().filter(|name| topology.user(name).is_some()).map(Removal::User);
    caller.revise(removals.collect(), Vec::new()).await.map(|()| StatusCode::NO_CONTENT)
}

async fn hash_password(_: Administrator, Path(password): Path<String>) -> Json<HashedPassword> {
    Json(HashedPassword { ok: PasswordHash::new(Hashing::default(), password.as_bytes()).to_base64() })
}

async fn authenticate(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    JsonBody(Password { password: Secret::Text(password) }): JsonBody<Password>,
) -> ApiResult<Json<bool>> {
    Ok(Json(caller.broker()?.authenticate(&name, password.as_bytes(), true).is_ok()))
}

pub fn describe(user: &meta::User) -> User {
    User {
        name: user.name.clone(),
        password_hash: user.password.to_base64(),
        hashing_algorithm: user.password.hashing(),
        tags: user.tags.clone(),
        limits: limits::values(&user.limits),
    }
}
