//! `/api/cluster-name`, Leveret's own `/api/cluster-status`, and who runs or has an alarm.

use std::collections::BTreeSet;

use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Member, Topology};
use leveret_broker::ops::Role;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::error::ApiResult;

pub fn routes() -> Router {
    Router::new().route("/cluster-name", get(cluster_name)).route("/cluster-status", get(cluster_status))
}

/// This node and the peers that it hears from.
pub fn running_nodes(broker: &Broker) -> BTreeSet<NodeId> {
    broker.conditions().borrow().peers_up.iter().copied().chain([broker.origin().node]).collect()
}

pub fn members_by_name(topology: &Topology) -> Vec<&Member> {
    let mut members: Vec<_> = topology.members().collect();
    members.sort_by_key(|member| &member.name);
    members
}

/// Those of the nodes that are wanted.
pub fn alarms(broker: &Broker, is_wanted: impl Fn(NodeId) -> bool) -> Vec<Value> {
    let (topology, conditions) = (broker.topology(), broker.conditions().borrow().clone());
    let mut alarms = Vec::new();
    for member in members_by_name(&topology).into_iter().filter(|member| is_wanted(member.id)) {
        for (resource, nodes) in [("disk", &conditions.disk_alarms), ("memory", &conditions.memory_alarms)] {
            if nodes.contains(&member.id) {
                alarms.push(json!({ "type": "resource_limit", "resource": resource, "node": member.name }));
            }
        }
    }
    alarms
}

async fn cluster_name(caller: Caller) -> ApiResult<Json<Value>> {
    Ok(Json(json!({ "name": caller.broker()?.topology().cluster_name() })))
}

/// In the shape of `rabbitmqctl cluster_status --formatter json`.
async fn cluster_status(caller: Caller) -> ApiResult<Json<Value>> {
    caller.require(Role::Monitoring)?;
    let broker = caller.broker()?;
    let (topology, up) = (broker.topology(), running_nodes(&broker));
    let members = members_by_name(&topology);
    let running = members.iter().filter(|member| up.contains(&member.id));
    let has_majority = broker.conditions().borrow().has_majority;
    Ok(Json(json!({
        "cluster_name": topology.cluster_name(),
        "disk_nodes": Vec::from_iter(members.iter().map(|member| &member.name)),
        "ram_nodes": [],
        "running_nodes": Vec::from_iter(running.map(|member| &member.name)),
        "alarms": alarms(&broker, |_| true),
        // RabbitMQ lists the sides of a cluster that have diverged, which Raft rules out.
        "partitions": {},
        "has_majority": has_majority,
    })))
}
