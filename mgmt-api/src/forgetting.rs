//! Removing members that are gone for good, also when they were the majority.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use leveret_broker::Broker;
use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::{Name, QueueDef, Topology};
use leveret_broker::node::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::cluster::{member_named, running_nodes};
use crate::control::Operator;
use crate::error::{ApiError, ApiResult};
use crate::members::{Inquiry, Question};
use crate::openapi::Routes;

pub fn routes() -> Routes {
    Routes::new("Nodes").delete("/nodes/{name}", forget, "Remove a member that is gone for good").post(
        "/control/recover",
        recover,
        "Go on without a majority that is gone for good",
    )
}

#[derive(Serialize, JsonSchema)]
struct Forgotten {
    /// Those of which no other node had a whole copy.
    deleted_queues: Vec<QueueName>,
}

#[derive(Deserialize, JsonSchema)]
struct RecoveryWanted {
    /// As in the last answer. Without them nothing is changed.
    lost_nodes: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Recovery {
    lost_nodes: Vec<String>,
    deleted_queues: Vec<QueueName>,
    /// Most of their replicas are gone, so they may lack their last confirmed messages.
    endangered_queues: Vec<QueueName>,
}

#[derive(Serialize, JsonSchema)]
struct QueueName {
    vhost: Name,
    name: Name,
}

/// In which of these queues a node has a vote.
#[derive(Clone, Serialize, Deserialize)]
pub struct Voting(Vec<QueueId>);

impl Question for Voting {
    const TOPIC: &str = "voting";
    type Answer = Vec<QueueId>;

    async fn answer(self, node: Node, broker: Broker) -> ApiResult<Vec<QueueId>> {
        broker.voting_in(self.0).await.ok_or_else(|| ApiError::NotServing(node.name()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Forsake(BTreeSet<NodeId>);

impl Question for Forsake {
    const TOPIC: &str = "forsake";
    type Answer = ();

    async fn answer(self, _: Node, broker: Broker) -> ApiResult<()> {
        Ok(broker.forsake(self.0)?)
    }
}

fn names<'a>(queues: impl IntoIterator<Item = &'a Arc<QueueDef>>) -> Vec<QueueName> {
    let named = queues.into_iter().filter(|queue| queue.owner.is_none());
    named.map(|queue| QueueName { vhost: queue.vhost.clone(), name: queue.name.clone() }).collect()
}

/// The queues that have a copy on a node that is gone: those of which no other has a whole one, and the rest.
async fn queues_of<'t>(
    gone: &BTreeSet<NodeId>,
    topology: &'t Topology,
    inquiry: &Inquiry,
) -> [Vec<&'t Arc<QueueDef>>; 2] {
    let touched = || topology.queues().filter(|queue| queue.placement.nodes().any(|node| gone.contains(&node)));
    let answers = inquiry.ask_all(Voting(touched().map(|queue| queue.id).collect())).await;
    let (heard, kept): (BTreeSet<NodeId>, Vec<_>) = answers.into_iter().unzip();
    let kept: BTreeSet<QueueId> = kept.into_iter().flatten().collect();
    // A member that is only down may have a copy.
    let has_no_copy = |node| gone.contains(&node) || heard.contains(&node) || topology.was_removed(node);
    touched().partition(|queue| !kept.contains(&queue.id) && queue.placement.nodes().all(has_no_copy)).into()
}

async fn forget(Administrator(caller): Administrator, Path(name): Path<String>) -> ApiResult<Json<Forgotten>> {
    let (broker, inquiry) = (caller.broker()?, Inquiry::of(&caller)?);
    let topology = broker.topology();
    let gone = member_named(&topology, &name)?.ok_or(ApiError::NotFound)?;
    let [lost, _] = queues_of(&[gone].into(), &topology, &inquiry).await;
    broker.forget_member(&caller.login, gone, lost.iter().map(|queue| queue.id).collect()).await?;
    Ok(Json(Forgotten { deleted_queues: names(lost) }))
}

async fn recover(_: Operator, caller: Caller, JsonBody(wanted): JsonBody<RecoveryWanted>) -> ApiResult<Json<Recovery>> {
    let (broker, inquiry) = (caller.broker()?, Inquiry::of(&caller)?);
    let (topology, running) = (broker.topology(), running_nodes(&broker));
    let (survivors, missing): (Vec<_>, Vec<_>) = topology.members().partition(|member| running.contains(&member.id));
    if survivors.len() > missing.len() {
        let text = "a majority of the members runs; use forget_cluster_node for one that is gone for good";
        return Err(ApiError::BadRequest(text.into()));
    }
    let gone = missing.iter().map(|member| member.id).collect();
    let [lost, kept] = queues_of(&gone, &topology, &inquiry).await;
    let lost_majority = |queue: &&Arc<QueueDef>| {
        let nodes = queue.placement.nodes();
        2 * nodes.clone().filter(|node| running.contains(node)).count() < nodes.count()
    };
    let lost_nodes: Vec<_> = missing.iter().map(|member| member.name.clone()).collect();
    if let Some(confirmed) = wanted.lost_nodes {
        if confirmed != lost_nodes {
            return Err(ApiError::BadRequest(format!(
                "the members that are missing now are {}",
                lost_nodes.join(", ")
            )));
        }
        if inquiry.ask_all(Forsake(gone.clone())).await.len() < survivors.len() {
            return Err(ApiError::Unavailable(
                "not every running member has agreed; see their logs, and try again".into(),
            ));
        }
        for node in gone {
            broker.forget_member(&caller.login, node, lost.iter().map(|queue| queue.id).collect()).await?;
        }
    }
    let endangered_queues = names(kept.into_iter().filter(lost_majority));
    Ok(Json(Recovery { lost_nodes, deleted_queues: names(lost), endangered_queues }))
}
