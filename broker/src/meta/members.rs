//! The nodes of the cluster, and what becomes of their queues when they start or are lost.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::{Applied, Name, Owner, QueueDef, Topology, Touched};
use crate::Error;
use crate::ids::{ClientId, NodeId, Origin, QueueId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: NodeId,
    /// `NAME@host`.
    pub name: String,
    /// `host:cluster-port`.
    pub address: String,
    /// 0 until the node first starts as a member. It is given no replicas before that.
    pub boot: u32,
    /// Tells that boot from one with the same number, out of an old copy of the node's folder.
    pub run: u32,
    /// Tells a repeated request to join from another node of the same name.
    pub join_token: u64,
    /// Its queues are moving to the other nodes, so that it can be removed. Its next start ends that.
    pub is_leaving: bool,
    /// It has been down for so long that a queue with a set number of replicas prefers any other node.
    pub is_absent: bool,
    /// The ids that the node had before it lost its data.
    pub predecessors: Vec<NodeId>,
}

impl Member {
    pub fn takes_replicas(&self) -> bool {
        self.boot > 0 && !self.is_leaving && !self.is_absent
    }

    /// Once it has started, the same token is no repeat of its request, but comes from a node that has lost its store.
    pub fn is_joining_with(&self, token: u64) -> bool {
        self.join_token == token && self.boot == 0
    }

    /// To its full name, and to the part before the `@`, which other members may share.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.name.split_once('@').is_some_and(|(short, _)| short == name)
    }
}

impl Topology {
    pub(super) fn judge_add_member(&self, name: &str, join_token: u64) -> Verdict {
        match self.members().find(|member| member.name == name) {
            None => Ok(None),
            Some(member) if member.is_joining_with(join_token) => Ok(Some(Applied::Member(member.id))),
            Some(_) => Err(Error::precondition_failed(format!("the cluster already has a member named '{name}'"))),
        }
    }

    pub(super) fn add_member(&mut self, name: String, address: String, token: u64, touched: &mut Touched) -> NodeId {
        self.last_member += 1;
        let id = NodeId(self.last_member);
        self.members.insert(
            id,
            Member {
                id,
                name,
                address,
                boot: 0,
                run: 0,
                join_token: token,
                is_leaving: false,
                is_absent: false,
                predecessors: Vec::new(),
            },
        );
        touched.members = true;
        id
    }

    /// The id was given out, and its node is no longer a member.
    pub fn was_removed(&self, id: NodeId) -> bool {
        id.0 <= self.last_member && !self.members.contains_key(&id)
    }

    pub(super) fn judge_departure(&self, id: NodeId, is_unchanged: bool) -> Verdict {
        match is_unchanged || self.members().any(|other| other.id != id && other.boot > 0 && !other.is_leaving) {
            true => unchanged_if(is_unchanged),
            false => Err(Error::precondition_failed("the last member of a cluster cannot leave it")),
        }
    }

    pub(super) fn evacuate(&mut self, id: NodeId, touched: &mut Touched) {
        self.members[&id].is_leaving = true;
        self.revise_queues(touched, |_| {});
    }

    pub(super) fn set_absent(&mut self, id: NodeId, is_absent: bool, touched: &mut Touched) {
        self.members[&id].is_absent = is_absent;
        self.revise_queues(touched, |_| {});
    }

    /// Those that have a copy on the node, or are about to.
    pub fn queues_on(&self, node: NodeId) -> impl Iterator<Item = &Arc<QueueDef>> {
        self.queues().filter(move |queue| queue.placement.nodes().any(|other| other == node))
    }

    /// Exclusive queues go with their connections.
    pub fn is_evacuated(&self, node: NodeId) -> bool {
        self.queues_on(node).all(|queue| queue.owner.is_some())
    }

    pub(super) fn remove_member(&mut self, id: NodeId, touched: &mut Touched) {
        let only_there = self.queues_on(id).filter(|queue| queue.placement.nodes().count() == 1);
        let lost: Vec<_> = only_there.map(|queue| queue.id).collect();
        lost.into_iter().for_each(|queue| self.delete_queue(queue, touched));
        self.members.remove(&id);
        self.forget_dispossessed(id);
        touched.members = true;
        self.revise_queues(touched, |_| {});
    }

    fn forget_dispossessed(&mut self, node: NodeId) {
        self.dispossessed = self.dispossessed.iter().copied().filter(|owner| owner.origin.node != node).collect();
    }

    pub(super) fn judge_node_started(&self, origin: Origin, runs: &[u32]) -> Verdict {
        unchanged_if(origin.boot <= self.existing_member(origin.node)?.boot || self.is_rolled_back(origin, runs))
    }

    /// Whether the node has had a boot that it does not remember, so that its numbers and votes are not new.
    pub fn is_rolled_back(&self, origin: Origin, runs: &[u32]) -> bool {
        let Some(member) = self.member(origin.node).filter(|member| member.boot > 0) else { return false };
        origin
            .boot
            .checked_sub(member.boot)
            .is_none_or(|ago| runs.get(ago as usize).is_some_and(|run| *run != member.run))
    }

    pub(super) fn existing_member(&self, id: NodeId) -> Result<&Member, Error> {
        self.member(id).ok_or_else(|| Error::not_found(format!("node {} is not a member of the cluster", id.0)))
    }

    pub(super) fn node_started(
        &mut self,
        origin: Origin,
        run: u32,
        name: String,
        address: String,
        touched: &mut Touched,
    ) {
        if let Some(member) = self.members.get_mut(&origin.node) {
            *member =
                Member { name, address, boot: origin.boot, run, is_leaving: false, is_absent: false, ..member.clone() };
        }
        touched.members = true;

        self.forget_dispossessed(origin.node);
        let alone = self.members.len() == 1;
        let is_lost = |queue: &QueueDef| {
            let home = queue.placement.home;
            let was_only_there = alone || (home.node == origin.node && queue.placement.replicas.is_none());
            !queue.durable && was_only_there && home != origin
        };
        let lost: Vec<_> = self.queues().filter(|queue| is_lost(queue)).map(|queue| queue.id).collect();
        lost.into_iter().for_each(|id| self.delete_queue(id, touched));
        if alone {
            let vhosts: Vec<Name> = self.vhosts.keys().cloned().collect();
            vhosts.iter().for_each(|name| self.vhost_mut(name).delete_transient_exchanges());
        }
        self.revise_queues(touched, |_| {});
    }

    pub fn has_exclusive_queues(&self, origin: Origin) -> bool {
        self.exclusive_queues_at(origin).next().is_some()
    }

    /// The connections of that boot which have lost their exclusive queues to [`super::Change::NodeLost`].
    pub fn dispossessed(&self, origin: Origin) -> impl Iterator<Item = ClientId> {
        let [first, last] = owners_at(origin);
        self.dispossessed.range(first..=last).map(|owner| owner.client)
    }

    pub(super) fn node_lost(&mut self, origin: Origin, touched: &mut Touched) {
        for (owner, id) in self.exclusive_queues_at(origin).collect::<Vec<_>>() {
            self.delete_queue(id, touched);
            self.dispossessed.insert(owner);
        }
    }

    fn exclusive_queues_at(&self, origin: Origin) -> impl Iterator<Item = (Owner, QueueId)> {
        let [first, last] = owners_at(origin);
        self.exclusive_queues.range((first, QueueId(0))..=(last, QueueId(u64::MAX))).copied()
    }
}

/// The least and the greatest.
fn owners_at(origin: Origin) -> [Owner; 2] {
    [0, u64::MAX].map(|client| Owner { origin, client: ClientId(client) })
}
