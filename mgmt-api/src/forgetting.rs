//! `DELETE /api/nodes/NAME`: removing a member that is gone for good.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::Path;
use leveret_broker::Broker;
use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::{Loss, Name};
use leveret_broker::node::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::caller::Administrator;
use crate::cluster::member_named;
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
    broker.catch_up().await?;
    let topology = broker.topology();
    let gone = member_named(&topology, &name)?.ok_or(ApiError::NotFound)?;
    let question = Voting(topology.queues_on(gone).map(|queue| queue.id).collect());
    let mut votes = BTreeMap::<NodeId, BTreeSet<QueueId>>::new();
    // Twice, since a queue that is moving could be missed on its new node, and then on its old one.
    for _ in 0..2 {
        for (node, queues) in inquiry.ask_all(question.clone()).await {
            votes.entry(node).or_default().extend(queues);
        }
    }
    let present = inquiry.present();
    votes.retain(|node, _| present.contains(node));
    let (mut loss, mut deleted_queues) = (Loss::default(), Vec::new());
    for queue in topology.queues_on(gone) {
        let others = queue.placement.nodes().filter(|&node| node != gone && !topology.was_removed(node));
        // A member that is only down may have a copy.
        if !others.clone().all(|node| votes.contains_key(&node)) {
            continue;
        }
        match Vec::from_iter(others.filter(|node| votes[node].contains(&queue.id)))[..] {
            [] if queue.owner.is_none() => {
                loss.queues.push(queue.id);
                deleted_queues.push(QueueName { vhost: queue.vhost.clone(), name: queue.name.clone() });
            }
            [heir] => loss.heirs.push((queue.id, heir)),
            _ => {}
        }
    }
    broker.forget_member(&caller.login, gone, loss).await?;
    Ok(Json(Forgotten { deleted_queues }))
}
