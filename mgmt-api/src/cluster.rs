//! `/api/cluster-name`, Leveret's own `/api/cluster-status`, and who runs or has an alarm.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::http::StatusCode;
use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Member, Topology};
use leveret_broker::ops::{Definition, Role};
use leveret_broker::runtime::Conditions;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::error::{ApiError, ApiResult};
use crate::health::Tolerance;
use crate::input::{Flag, Parameters};
use crate::openapi::Routes;

pub fn routes() -> Routes {
    Routes::new("Nodes")
        .get("/cluster-name", cluster_name, "The cluster's name")
        .put("/cluster-name", set_cluster_name, "Renames the cluster")
        .get("/cluster-status", cluster_status, "The members, their alarms, and how many more of them may fail")
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct ClusterName {
    name: String,
}

/// In the shape of `rabbitmqctl cluster_status --formatter json`.
#[derive(Serialize, JsonSchema)]
struct ClusterStatus {
    cluster_name: String,
    disk_nodes: Vec<String>,
    ram_nodes: Vec<String>,
    running_nodes: Vec<String>,
    alarms: Vec<Alarm>,
    /// The sides of a cluster that have diverged, which Raft rules out.
    partitions: BTreeMap<String, Vec<String>>,
    has_majority: bool,
    drained_nodes: Vec<String>,
    #[serde(flatten)]
    tolerance: Option<Tolerance>,
}

#[derive(Deserialize, JsonSchema)]
struct Extent {
    /// Leaves out how many failures can be taken, for which the other nodes are asked.
    #[serde(default)]
    brief: Flag,
}

#[derive(Serialize, JsonSchema)]
pub struct Alarm {
    #[serde(rename = "type")]
    kind: &'static str,
    /// `disk` or `memory`.
    resource: &'static str,
    node: String,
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

/// By its full name, or by the part before the `@`.
pub fn member_named(topology: &Topology, name: &str) -> ApiResult<Option<NodeId>> {
    match Vec::from_iter(topology.members().filter(|member| member.answers_to(name)))[..] {
        [] => Ok(None),
        [member] => Ok(Some(member.id)),
        _ => Err(ApiError::BadRequest(format!("several members are named {name}; give NAME@host"))),
    }
}

/// For a name in a body or a query, where a 404 would be taken to mean the object in the path.
pub fn existing_member(topology: &Topology, name: &str) -> ApiResult<NodeId> {
    member_named(topology, name)?.ok_or_else(|| ApiError::BadRequest(format!("{name} is not a member")))
}

/// Those of the nodes that are wanted.
pub fn alarms(broker: &Broker, is_wanted: impl Fn(NodeId) -> bool) -> Vec<Alarm> {
    let (topology, conditions) = (broker.topology(), broker.conditions().borrow().clone());
    let mut alarms = Vec::new();
    for member in members_by_name(&topology).into_iter().filter(|member| is_wanted(member.id)) {
        for (resource, nodes) in [("disk", &conditions.disk_alarms), ("memory", &conditions.memory_alarms)] {
            if nodes.contains(&member.id) {
                alarms.push(Alarm { kind: "resource_limit", resource, node: member.name.clone() });
            }
        }
    }
    alarms
}

async fn cluster_name(caller: Caller) -> ApiResult<Json<ClusterName>> {
    Ok(Json(ClusterName { name: caller.broker()?.topology().cluster_name().to_owned() }))
}

async fn set_cluster_name(
    Administrator(caller): Administrator,
    JsonBody(ClusterName { name }): JsonBody<ClusterName>,
) -> ApiResult<StatusCode> {
    caller.define(Definition::ClusterName(name)).await.map(|_| StatusCode::NO_CONTENT)
}

async fn cluster_status(caller: Caller, Parameters(extent): Parameters<Extent>) -> ApiResult<Json<ClusterStatus>> {
    caller.require(Role::Monitoring)?;
    let tolerance = if extent.brief.0 { None } else { Some(Tolerance::of(&caller).await?) };
    let broker = caller.broker()?;
    let (topology, up) = (broker.topology(), running_nodes(&broker));
    let members = members_by_name(&topology);
    let Conditions { has_majority, drained, .. } = broker.conditions().borrow().clone();
    let among = |nodes: &BTreeSet<_>| {
        Vec::from_iter(members.iter().filter(|it| nodes.contains(&it.id)).map(|it| it.name.clone()))
    };
    Ok(Json(ClusterStatus {
        cluster_name: topology.cluster_name().to_owned(),
        disk_nodes: members.iter().map(|member| member.name.clone()).collect(),
        ram_nodes: Vec::new(),
        running_nodes: among(&up),
        drained_nodes: among(&drained),
        tolerance,
        alarms: alarms(&broker, |_| true),
        partitions: BTreeMap::new(),
        has_majority,
    }))
}
