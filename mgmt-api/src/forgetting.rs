//! `DELETE /api/nodes/NAME`: removing a member that is gone for good.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::Path;
use leveret_broker::Broker;
use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::{Name, QueueDef};
use leveret_broker::node::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::caller::Administrator;
use crate::error::{ApiError, ApiResult};
use crate::members::{Inquiry, Question};
use crate::openapi::Routes;

pub fn routes() -> Routes {
    Routes::new("Nodes").delete("/nodes/{name}", forget, "Remove a member that is gone for good")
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

async fn forget(Administrator(caller): Administrator, Path(name): Path<String>) -> ApiResult<Json<Forgotten>> {
    let (broker, inquiry) = (caller.broker()?, Inquiry::of(&caller)?);
    let topology = broker.topology();
    let gone = match Vec::from_iter(topology.members().filter(|member| member.answers_to(&name)))[..] {
        [] => return Err(ApiError::NotFound),
        [member] => member.id,
        _ => return Err(ApiError::BadRequest(format!("several members are named {name}; give NAME@host"))),
    };
    let answers = inquiry.ask_all(Voting(topology.queues_on(gone).map(|queue| queue.id).collect())).await;
    let (heard, kept): (BTreeSet<NodeId>, Vec<_>) = answers.into_iter().unzip();
    let kept: BTreeSet<QueueId> = kept.into_iter().flatten().collect();
    // A member that is only down may have a copy.
    let is_lost = |queue: &QueueDef| {
        let has_no_copy = |node| node == gone || heard.contains(&node) || topology.was_removed(node);
        !kept.contains(&queue.id) && queue.placement.nodes().all(has_no_copy)
    };
    let lost: Vec<_> = topology.queues_on(gone).filter(|queue| is_lost(queue)).collect();
    broker.forget_member(&caller.login, gone, lost.iter().map(|queue| queue.id).collect()).await?;
    let named = lost.iter().filter(|queue| queue.owner.is_none());
    let deleted_queues = named.map(|it| QueueName { vhost: it.vhost.clone(), name: it.name.clone() }).collect();
    Ok(Json(Forgotten { deleted_queues }))
}
