//! `/api/nodes`, `/api/cluster-name` and Leveret's own `/api/cluster-status`.

use std::collections::BTreeSet;

use axum::extract::Path;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use serde::Serialize;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};

pub fn routes() -> Router {
    Router::new()
        .route("/nodes", get(list_nodes))
        .route("/nodes/{name}", get(show_node))
        .route("/cluster-name", get(cluster_name))
        .route("/cluster-status", get(cluster_status))
}

/// This node and the peers that it hears from.
pub fn running_nodes(broker: &Broker) -> BTreeSet<NodeId> {
    broker.conditions().borrow().peers_up.iter().copied().chain([broker.origin().node]).collect()
}

#[derive(Serialize)]
struct NodeView {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    running: bool,
    /// Unknown of a node that is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    disk_free_alarm: Option<bool>,
}

/// In order of name.
fn nodes(broker: &Broker) -> Vec<NodeView> {
    let (topology, up) = (broker.topology(), running_nodes(broker));
    let alarms = broker.conditions().borrow().disk_alarms.clone();
    let views = topology.members().map(|member| {
        let running = up.contains(&member.id);
        let disk_free_alarm = running.then(|| alarms.contains(&member.id));
        NodeView { name: member.name.clone(), kind: "disc", running, disk_free_alarm }
    });
    let mut views: Vec<_> = views.collect();
    views.sort_by(|a, b| a.name.cmp(&b.name));
    views
}

async fn list_nodes(caller: Caller) -> ApiResult<Json<Vec<NodeView>>> {
    Ok(Json(nodes(&caller.broker()?)))
}

async fn show_node(caller: Caller, Path(name): Path<String>) -> ApiResult<Json<NodeView>> {
    nodes(&caller.broker()?).into_iter().find(|node| node.name == name).map(Json).ok_or(ApiError::NotFound)
}

async fn cluster_name(caller: Caller) -> ApiResult<Json<Value>> {
    Ok(Json(json!({ "name": caller.broker()?.topology().cluster_name() })))
}

/// In the shape of `rabbitmqctl cluster_status --formatter json`.
async fn cluster_status(caller: Caller) -> ApiResult<Json<Value>> {
    let broker = caller.broker()?;
    let nodes = nodes(&broker);
    let names = |wanted: fn(&&NodeView) -> bool| nodes.iter().filter(wanted).map(|node| &node.name);
    let alarms = names(|node| node.disk_free_alarm == Some(true))
        .map(|node| json!({ "type": "resource_limit", "resource": "disk", "node": node }));
    let has_majority = broker.conditions().borrow().has_majority;
    Ok(Json(json!({
        "cluster_name": broker.topology().cluster_name(),
        "disk_nodes": Vec::from_iter(names(|_| true)),
        "ram_nodes": [],
        "running_nodes": Vec::from_iter(names(|node| node.running)),
        "alarms": Vec::from_iter(alarms),
        // RabbitMQ lists the sides of a cluster that have diverged, which Raft rules out.
        "partitions": {},
        "has_majority": has_majority,
    })))
}
