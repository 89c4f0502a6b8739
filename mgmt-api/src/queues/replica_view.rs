//! The copies of a queue, and how far each has got.

use std::collections::BTreeSet;

use leveret_broker::ids::NodeId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::survey::Report;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Replica")]
pub struct ReplicaView<Node> {
    pub node: Node,
    pub state: ReplicaState,
    /// How many committed log entries it lacks. An entry is a batch, not a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag: Option<u64>,
    /// While it copies the backlog: how many messages it has yet to get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages_to_copy: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplicaState {
    Leader,
    InSync,
    /// It is new, or has fallen behind.
    Syncing,
    /// It is no longer wanted, and goes once the others can spare it.
    Leaving,
    /// Its node is down, or out of the leader's reach.
    Offline,
    /// Its node runs, but the queue has no leader to tell more.
    Waiting,
}

/// A local queue has one.
pub fn replicas(report: &Report, running: &BTreeSet<NodeId>) -> impl Iterator<Item = ReplicaView<NodeId>> {
    let (placement, status) = (&report.queue.placement, report.status());
    let nodes: BTreeSet<_> = placement.nodes().chain(status.into_iter().flat_map(|it| it.members.clone())).collect();
    nodes.into_iter().map(move |node| {
        let state = match status {
            Some(status) if status.leader == node => ReplicaState::Leader,
            Some(status) if status.members.contains(&node) && !status.online.contains(&node) => ReplicaState::Offline,
            _ if !running.contains(&node) => ReplicaState::Offline,
            None => ReplicaState::Waiting,
            Some(_) if !placement.wanted_nodes().any(|wanted| wanted == node) => ReplicaState::Leaving,
            Some(status) if status.synchronised.contains(&node) => ReplicaState::InSync,
            Some(_) => ReplicaState::Syncing,
        };
        let own = |counts: &[(NodeId, u64)]| counts.iter().find(|(other, _)| *other == node).map(|(_, count)| *count);
        let messages_to_copy = status.filter(|_| state == ReplicaState::Syncing).and_then(|it| own(&it.to_copy));
        ReplicaView { node, state, lag: status.and_then(|status| own(&status.lag)), messages_to_copy }
    })
}
