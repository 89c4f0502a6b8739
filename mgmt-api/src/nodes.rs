//! `/api/nodes`

use axum::extract::Path;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::Broker;
use leveret_broker::meta::Member;
use leveret_broker::node::Node;
use leveret_broker::ops::Role;
use serde::Serialize;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::cluster::{members_by_name, running_nodes};
use crate::error::{ApiError, ApiResult};
use crate::listing::Listing;

pub fn routes() -> Router {
    Router::new().route("/nodes", get(list)).route("/nodes/{name}", get(show))
}

#[derive(Serialize)]
struct NodeView<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    running: bool,
    #[serde(flatten)]
    health: Option<Health>,
    #[serde(flatten)]
    gauges: Option<Gauges>,
}

/// Known of every node that runs.
#[derive(Serialize)]
struct Health {
    mem_alarm: bool,
    disk_free_alarm: bool,
    /// The nodes that have diverged from this one, which Raft rules out.
    partitions: [&'static str; 0],
}

/// Known only of the node that answers.
#[derive(Serialize)]
struct Gauges {
    mem_used: u64,
    mem_limit: u64,
    disk_free: u64,
    disk_free_limit: u64,
    fd_used: u64,
    fd_total: u64,
    /// In milliseconds.
    uptime: u64,
    os_pid: String,
}

async fn list(caller: Caller, listing: Listing) -> ApiResult<Json<Value>> {
    listing.of(describe_all(&caller)?)
}

async fn show(caller: Caller, Path(name): Path<String>, listing: Listing) -> ApiResult<Json<Value>> {
    let found = describe_all(&caller)?.into_iter().find(|node| node["name"] == name);
    Ok(listing.one(found.ok_or(ApiError::NotFound)?))
}

fn describe_all(caller: &Caller) -> ApiResult<Vec<Value>> {
    caller.require(Role::Monitoring)?;
    let broker = caller.broker()?;
    Ok(members_by_name(&broker.topology()).into_iter().map(|member| describe(&caller.node, &broker, member)).collect())
}

fn describe(node: &Node, broker: &Broker, member: &Member) -> Value {
    let (running, conditions) = (running_nodes(broker).contains(&member.id), broker.conditions().borrow().clone());
    let health = running.then(|| Health {
        mem_alarm: conditions.memory_alarms.contains(&member.id),
        disk_free_alarm: conditions.disk_alarms.contains(&member.id),
        partitions: [],
    });
    let gauges = (member.id == broker.origin().node).then(|| gauges(node, broker));
    json!(NodeView { name: &member.name, kind: "disc", running, health, gauges })
}

fn gauges(node: &Node, broker: &Broker) -> Gauges {
    let (memory, (fd_used, fd_total)) = (node.memory(), node.descriptors());
    Gauges {
        mem_used: memory.used,
        mem_limit: memory.limit,
        disk_free: broker.free_disk_bytes(),
        disk_free_limit: broker.disk_limit_bytes(),
        fd_used,
        fd_total,
        uptime: node.uptime().as_millis() as u64,
        os_pid: std::process::id().to_string(),
    }
}
