//! `/api/vhosts`

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::Broker;
use leveret_broker::meta::{Name, Permission, QueueKind, Vhost, VhostDetails, VhostUpdate};
use leveret_broker::ops::{Definition, Removal};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Tags;
use crate::Peer;
use crate::body::JsonBody;
use crate::caller::Administrator;
use crate::cluster::running_nodes;
use crate::error::{ApiError, ApiResult};
use crate::listing::Listing;
use crate::scope::Scope;

pub fn routes() -> Router {
    Router::new().route("/vhosts", get(list)).route("/vhosts/{name}", get(show).put(put).delete(delete))
}

#[derive(Deserialize)]
pub struct VhostBody {
    description: Option<Name>,
    tags: Option<Tags>,
    default_queue_type: Option<String>,
    /// What RabbitMQ's own web page sends.
    defaultqueuetype: Option<String>,
    /// Exports hold the same fields in here, and some versions nowhere else.
    metadata: Option<Box<VhostBody>>,
}

impl VhostBody {
    pub fn named(self, name: Name) -> ApiResult<VhostUpdate> {
        let inner = self.metadata.map(|metadata| metadata.named(name.clone())).transpose()?.unwrap_or_default();
        let kind = self.default_queue_type.or(self.defaultqueuetype).filter(|kind| kind != "undefined");
        let kind = kind.map(|kind| QueueKind::named(&kind)).transpose().map_err(ApiError::BadRequest)?;
        Ok(VhostUpdate {
            name,
            description: self.description.or(inner.description),
            tags: self.tags.map(|tags| tags.into_list().into()).or(inner.tags),
            default_queue_type: kind.or(inner.default_queue_type),
        })
    }
}

async fn list(scope: Scope, listing: Listing) -> ApiResult<Json<Value>> {
    listing.of(scope.vhosts().map(|vhost| describe_running(&scope.broker, vhost)))
}

async fn show(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    listing: Listing,
) -> ApiResult<Json<Value>> {
    let broker = caller.broker()?;
    Ok(listing.one(describe_running(&broker, broker.topology().existing_vhost(&name)?)))
}

/// As in RabbitMQ, the user who makes a vhost is given full permissions in it.
async fn put(
    Administrator(caller): Administrator,
    Path(name): Path<Name>,
    JsonBody(body): JsonBody<VhostBody>,
) -> ApiResult<StatusCode> {
    let status = caller.define(Definition::Vhost(body.named(name.clone())?)).await?;
    if let (StatusCode::CREATED, Peer::Http(_)) = (status, caller.peer) {
        let user = caller.login.name().into();
        caller.define(Definition::Permission { vhost: name, user, permission: Permission::full() }).await?;
    }
    Ok(status)
}

async fn delete(Administrator(caller): Administrator, Path(name): Path<Name>) -> ApiResult<StatusCode> {
    caller.remove(Removal::Vhost(name)).await
}

pub fn describe(vhost: &Vhost) -> Value {
    let VhostDetails { description, tags, default_queue_type, .. } = &vhost.details;
    let mut view = json!({ "description": description, "tags": tags, "default_queue_type": default_queue_type.name() });
    view["metadata"] = view.clone();
    view["name"] = json!(vhost.name);
    view
}

/// A vhost runs wherever its node does.
fn describe_running(broker: &Broker, vhost: &Vhost) -> Value {
    let (topology, running) = (broker.topology(), running_nodes(broker));
    let states =
        topology.members().map(|it| (&*it.name, if running.contains(&it.id) { "running" } else { "nodedown" }));
    let mut view = describe(vhost);
    view["tracing"] = false.into();
    view["cluster_state"] = states.collect();
    view
}
