//! `/api/permissions` and `/api/topic-permissions`, and those of one vhost or one user.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::meta::{Name, Permission, TopicPermission, Vhost};
use leveret_broker::ops::{Definition, Removal};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::error::{ApiError, ApiResult};
use crate::listing::{Listed, Listing};
use crate::openapi::Routes;

pub fn routes() -> Routes {
    Routes::new("Permissions")
        .get("/permissions/{vhost}/{user}", show, "A user's permissions in a vhost")
        .delete("/permissions/{vhost}/{user}", clear, "Takes a user's permissions in a vhost away")
        .get("/topic-permissions/{vhost}/{user}", show_topics, "A user's topic permissions in a vhost")
        .delete("/topic-permissions/{vhost}/{user}", clear_topics, "Clears a user's topic permissions in a vhost")
        .delete("/topic-permissions/{vhost}/{user}/{exchange}", clear_topics, "Clears those for one exchange")
        .merge(routes_of::<Permissions>("permissions"))
        .merge(routes_of::<TopicPermissions>("topic-permissions"))
}

fn routes_of<K: Kind>(collection: &str) -> Routes {
    Routes::new("Permissions")
        .get(&format!("/{collection}"), list::<K>, "Those of all users in all vhosts")
        .get(&format!("/vhosts/{{vhost}}/{collection}"), list_in_vhost::<K>, "Those of all users in a vhost")
        .get(&format!("/users/{{user}}/{collection}"), list_of_user::<K>, "Those of a user in all vhosts")
        .put(&format!("/{collection}/{{vhost}}/{{user}}"), set::<K>, "Sets those of a user in a vhost")
}

/// Regular expressions for the names of queues and exchanges. An empty one allows nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Permissions {
    configure: String,
    write: String,
    read: String,
}

/// Regular expressions for the keys that a user may publish and bind with on one topic exchange.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TopicPermissions {
    exchange: Name,
    write: String,
    read: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Granted{K}")]
pub struct Granted<K> {
    user: Name,
    vhost: Name,
    #[serde(flatten)]
    patterns: K,
}

pub trait Kind: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    fn by_user(vhost: &Vhost) -> impl Iterator<Item = (Name, Self)>;
    fn granted(self, vhost: Name, user: Name) -> Definition;
}

impl Kind for Permissions {
    fn by_user(vhost: &Vhost) -> impl Iterator<Item = (Name, Self)> {
        vhost.permissions().map(|(user, permission)| {
            let Permission { configure, write, read } = permission.clone();
            (user.clone(), Self { configure, write, read })
        })
    }

    fn granted(self, vhost: Name, user: Name) -> Definition {
        let Self { configure, write, read } = self;
        Definition::Permission { vhost, user, permission: Permission { configure, write, read } }
    }
}

impl Kind for TopicPermissions {
    fn by_user(vhost: &Vhost) -> impl Iterator<Item = (Name, Self)> {
        vhost.topic_permissions().map(|(user, permission)| {
            let TopicPermission { exchange, write, read } = permission.clone();
            (user.clone(), Self { exchange, write, read })
        })
    }

    fn granted(self, vhost: Name, user: Name) -> Definition {
        let Self { exchange, write, read } = self;
        Definition::TopicPermission { vhost, user, permission: TopicPermission { exchange, write, read } }
    }
}

impl<K: Kind> Granted<K> {
    pub fn all(vhost: &Vhost) -> impl Iterator<Item = Self> {
        K::by_user(vhost).map(|(user, patterns)| Self { user, vhost: vhost.name.clone(), patterns })
    }

    pub fn into_definition(self) -> Definition {
        self.patterns.granted(self.vhost, self.user)
    }
}

#[derive(Deserialize)]
struct Subject {
    vhost: Name,
    user: Name,
    exchange: Option<Name>,
}

async fn list<K: Kind>(Administrator(caller): Administrator, listing: Listing) -> ApiResult<Listed<Granted<K>>> {
    let topology = caller.broker()?.topology();
    off_the_runtime(move || listing.all(topology.vhosts().flat_map(Granted::all))).await
}

async fn list_in_vhost<K: Kind>(
    Administrator(caller): Administrator,
    Path(vhost): Path<Name>,
    listing: Listing,
) -> ApiResult<Listed<Granted<K>>> {
    let topology = caller.broker()?.topology();
    off_the_runtime(move || listing.all(Granted::all(topology.existing_vhost(&vhost)?))).await
}

async fn list_of_user<K: Kind>(
    Administrator(caller): Administrator,
    Path(user): Path<Name>,
    listing: Listing,
) -> ApiResult<Listed<Granted<K>>> {
    let topology = caller.broker()?.topology();
    topology.existing_user(&user)?;
    off_the_runtime(move || listing.all(topology.vhosts().flat_map(Granted::all).filter(|it| it.user == user))).await
}

async fn show(
    Administrator(caller): Administrator,
    Path(subject): Path<Subject>,
) -> ApiResult<Json<Granted<Permissions>>> {
    Ok(Json(find(&caller, &subject)?.swap_remove(0)))
}

async fn show_topics(
    Administrator(caller): Administrator,
    Path(subject): Path<Subject>,
) -> ApiResult<Json<Vec<Granted<TopicPermissions>>>> {
    find(&caller, &subject).map(Json)
}

/// At least one.
fn find<K: Kind>(caller: &Caller, subject: &Subject) -> ApiResult<Vec<Granted<K>>> {
    let topology = caller.broker()?.topology();
    let found = Granted::all(topology.existing_vhost(&subject.vhost)?).filter(|granted| granted.user == subject.user);
    Some(Vec::from_iter(found)).filter(|found| !found.is_empty()).ok_or(ApiError::NotFound)
}

async fn set<K: Kind>(
    Administrator(caller): Administrator,
    Path(Subject { vhost, user, .. }): Path<Subject>,
    JsonBody(patterns): JsonBody<K>,
) -> ApiResult<StatusCode> {
    caller.define(patterns.granted(vhost, user)).await.map_err(|error| match error {
        ApiError::NotFound => ApiError::BadRequest("vhost_or_user_not_found".into()),
        other => other,
    })
}

async fn clear(Administrator(caller): Administrator, Path(subject): Path<Subject>) -> ApiResult<StatusCode> {
    caller.remove(Removal::Permission { vhost: subject.vhost, user: subject.user }).await
}

async fn clear_topics(Administrator(caller): Administrator, Path(subject): Path<Subject>) -> ApiResult<StatusCode> {
    let Subject { vhost, user, exchange } = subject;
    caller.remove(Removal::TopicPermissions { vhost, user, exchange }).await
}
