//! Going on without members that are gone for good: one of them, or the majority.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use leveret_broker::Broker;
use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::{Name, QueueDef};
use leveret_broker::node::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::cluster::{member_named, running_nodes};
use crate::control::Operator;
use crate::error::{ApiError, ApiResult};
use crate::input::Parameters;
use crate::members::{Inquiry, Question};
use crate::openapi::Routes;

pub fn routes() -> Routes {
    Routes::new("Nodes")
        .delete("/nodes/{name}", forget, "Remove a member that is gone for good")
        .get("/nodes/{name}/sole-copies", sole_copies, "The queues that removing a member for good would delete")
        .get("/control/recovery", preview, "What going on without the missing majority would cost (needs the cookie)")
        .post("/control/recovery", recover, "Go on without the missing majority (needs the cookie)")
}

#[derive(Serialize, JsonSchema)]
struct Forgotten {
    /// Those of which no other node had a whole copy.
    deleted_queues: Vec<QueueName>,
}

#[derive(Serialize, JsonSchema)]
struct QueueName {
    vhost: Name,
    name: Name,
}

impl QueueName {
    fn of(queue: &QueueDef) -> Self {
        Self { vhost: queue.vhost.clone(), name: queue.name.clone() }
    }
}

#[derive(Default, Serialize, JsonSchema)]
struct Recovery {
    surviving_nodes: Vec<String>,
    lost_nodes: Vec<String>,
    /// Whether the lost nodes may have changed definitions that the others have not heard of.
    may_lack_definitions: bool,
    /// No survivor has a copy of these, so they begin empty.
    emptied_queues: Vec<QueueName>,
    /// The lost nodes may have confirmed messages of these that the others have not heard of.
    endangered_queues: Vec<QueueName>,
}

#[derive(Deserialize, JsonSchema)]
struct Consent {
    /// As the preview listed them. If they are others by now, nothing is done.
    lost_nodes: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Bound {
    /// If more queues than this would be deleted, nothing is done.
    max_deleted_queues: Option<usize>,
}

/// Of which of these queues a node has a whole copy.
#[derive(Clone, Serialize, Deserialize)]
pub struct Copies(Vec<QueueId>);

impl Question for Copies {
    const TOPIC: &str = "copies";
    type Answer = Vec<QueueId>;

    async fn answer(self, node: Node, broker: Broker) -> ApiResult<Vec<QueueId>> {
        broker.copies_among(self.0).await.ok_or_else(|| ApiError::NotServing(node.name()))
    }
}

/// By the nodes that have answered.
async fn copies(inquiry: &Inquiry, queues: Vec<QueueId>) -> BTreeMap<NodeId, BTreeSet<QueueId>> {
    let mut copies = BTreeMap::<NodeId, BTreeSet<QueueId>>::new();
    // Twice, since a queue that is moving could be missed on its new node, and then on its old one.
    for _ in 0..2 {
        for (node, queues) in inquiry.ask_all(Copies(queues.clone())).await {
            copies.entry(node).or_default().extend(queues);
        }
    }
    let present = inquiry.present();
    copies.retain(|node, _| present.contains(node));
    copies
}

async fn forget(
    Administrator(caller): Administrator,
    Path(name): Path<String>,
    Parameters(bound): Parameters<Bound>,
) -> ApiResult<Json<Forgotten>> {
    let (gone, lost) = lost_with(&caller, &name).await?;
    if bound.max_deleted_queues.is_some_and(|most| lost.len() > most) {
        return Err(ApiError::BadRequest(format!(
            "by now {} queues would be deleted, so nothing was changed",
            lost.len()
        )));
    }
    caller.broker()?.forget_member(&caller.login, gone, lost.iter().map(|queue| queue.id).collect()).await?;
    Ok(Json(Forgotten { deleted_queues: lost.iter().map(|queue| QueueName::of(queue)).collect() }))
}

async fn sole_copies(
    Administrator(caller): Administrator,
    Path(name): Path<String>,
) -> ApiResult<Json<Vec<QueueName>>> {
    Ok(Json(lost_with(&caller, &name).await?.1.iter().map(|queue| QueueName::of(queue)).collect()))
}

/// The member of that name, and the queues of which no other has a whole copy.
async fn lost_with(caller: &Caller, name: &str) -> ApiResult<(NodeId, Vec<Arc<QueueDef>>)> {
    let (broker, inquiry) = (caller.broker()?, Inquiry::of(caller)?);
    broker.catch_up().await?;
    let topology = broker.topology();
    let gone = member_named(&topology, name)?.ok_or(ApiError::NotFound)?;
    let copies = copies(&inquiry, topology.queues_on(gone).map(|queue| queue.id).collect()).await;
    let is_lost = |queue: &&Arc<QueueDef>| {
        let mut others = queue.placement.nodes().filter(|&node| node != gone && !topology.was_removed(node));
        // A member that is only down may have a copy.
        queue.owner.is_none() && others.all(|node| copies.get(&node).is_some_and(|held| !held.contains(&queue.id)))
    };
    Ok((gone, topology.queues_on(gone).filter(is_lost).cloned().collect()))
}

async fn preview(_: Operator, caller: Caller) -> ApiResult<Json<Recovery>> {
    Ok(Json(plan(&caller).await?.1))
}

async fn recover(_: Operator, caller: Caller, JsonBody(consent): JsonBody<Consent>) -> ApiResult<Json<Recovery>> {
    let (survivors, recovery) = plan(&caller).await?;
    if consent.lost_nodes != recovery.lost_nodes {
        return Err(ApiError::BadRequest("other nodes are missing by now, so nothing was changed; ask again".into()));
    }
    caller.broker()?.recover_cluster(survivors).await?;
    Ok(Json(recovery))
}

/// With the survivors.
async fn plan(caller: &Caller) -> ApiResult<(Vec<NodeId>, Recovery)> {
    let (broker, inquiry) = (caller.broker()?, Inquiry::of(caller)?);
    let topology = broker.topology();
    let copies = copies(&inquiry, topology.queue_ids().collect()).await;
    if broker.conditions().borrow().has_majority {
        let text = "the cluster has its majority; forget_cluster_node removes a member that is gone for good";
        return Err(ApiError::BadRequest(text.into()));
    }
    if let Some(silent) = running_nodes(&broker).into_iter().find(|node| !copies.contains_key(node)) {
        let name = topology.member(silent).map_or("a node", |member| &member.name);
        return Err(ApiError::Unavailable(format!("{name} runs but has not answered; try again, or stop it")));
    }
    let mut recovery = Recovery::default();
    for member in topology.members() {
        let list =
            if copies.contains_key(&member.id) { &mut recovery.surviving_nodes } else { &mut recovery.lost_nodes };
        list.push(member.name.clone());
    }
    recovery.may_lack_definitions = recovery.lost_nodes.len() > recovery.surviving_nodes.len();
    for queue in topology.queues().filter(|queue| queue.owner.is_none()) {
        match copies.values().filter(|held| held.contains(&queue.id)).count() {
            0 => recovery.emptied_queues.push(QueueName::of(queue)),
            left if 2 * left < queue.placement.nodes().count() => recovery.endangered_queues.push(QueueName::of(queue)),
            _ => {}
        }
    }
    Ok((copies.into_keys().collect(), recovery))
}
