//! Takes and leaves the leader's role as Raft says, and steers the group while it has it.

use leveret_cluster::raft::Group;

use super::Replica;
use crate::engine::Context;
use crate::ids::{NodeId, ReplicaId};
use crate::meta::Change;
use crate::queue::leader::Leader;
use crate::queue::log::Log;
use crate::queue::rules::Rules;

impl Replica {
    /// Makes a local queue the only voter of a new group, in place: its clients notice nothing.
    pub fn replicate(&mut self, me: ReplicaId, context: &mut Context) {
        let mut group = Group::found(self.def.id.log(), me, &[me], &context.host);
        if let Some((term, leader)) = &mut self.leader {
            leader.on_replicated(group.last_index() + 1, &mut self.contents.machine);
            group.advance(&mut self.contents, &mut context.host);
            *term = group.term();
        }
        self.log = Log::Raft(Box::new(group));
    }

    /// Lets Raft work, and takes or leaves the leader's role as it says.
    pub(super) fn advance_group(&mut self, context: &mut Context) {
        let Some(group) = self.log.group() else { return };

        group.advance(&mut self.contents, &mut context.host);
        if let Some((_, leader)) = self.leader.take_if(|(term, _)| !group.leads() || *term != group.term()) {
            leader.resign(context);
        }
        self.has_followed |= group.leader().is_some_and(|leader| leader != context.origin.node);
        if self.leader.is_none() && group.is_established() {
            let mut leader =
                Leader::new(self.def.id, group.term(), Rules::of(&self.def), &mut self.contents, context.host.now);
            tracing::debug!(queue = ?self.def.name, term = group.term(), "this node leads");
            leader.announce(context);
            if !self.has_followed {
                leader.forget_use();
            }
            if self.is_stopping {
                leader.retire(&self.contents.machine);
            }
            self.leader = Some((group.term(), Box::new(leader)));
        }
    }

    /// Moves the group towards the replicas that the metadata wants.
    pub(super) fn steer(&mut self, context: &mut Context) {
        let (Some(group), Some(replicas), Some(_)) = (self.log.group(), &self.def.placement.replicas, &self.leader)
        else {
            return;
        };
        if self.is_stopping {
            group.hand_over(|_| true, &context.host);
        } else if self.repair.is_under_way() {
            // A replica that is to leave may have the last good copy.
            let useful = |it: &ReplicaId| replicas.wanted.contains(it) || group.votes_and_is_up(*it, &context.host);
            group.steer(&replicas.all().filter(useful).collect::<Vec<_>>(), &context.better_leaders, &context.host);
        } else {
            group.steer(&replicas.wanted, &context.better_leaders, &context.host);
        }
        group.advance(&mut self.contents, &mut context.host);
        let version = replicas.version;
        self.retired.retain(|(replica, asked_at)| *asked_at == version && replicas.leaving.contains(replica));
        for &replica in &replicas.leaving {
            if group.is_rid_of(replica, &context.host) && !self.retired.contains(&(replica, version)) {
                self.retired.push((replica, version));
                context.changes.push(Change::RetireReplica { queue: self.def.id, replica, version });
            }
        }
    }

    /// The other nodes that could take the lead from this one at once.
    pub fn heirs(&self, context: &Context) -> Vec<NodeId> {
        let mut nodes = if self.leads() { self.log.roster(&context.host).in_step } else { Vec::new() };
        nodes.retain(|&node| node != context.origin.node && self.def.placement.wanted_nodes().any(|it| it == node));
        nodes
    }

    pub fn hand_over_to(&mut self, heir: NodeId, context: &Context) {
        if let Some(group) = self.log.group() {
            group.hand_over(|replica| replica.node() == heir, &context.host);
        }
    }

    /// Delivers no more, notes what was never delivered, and passes the lead on if it can.
    pub fn stop(&mut self, context: &mut Context) {
        self.is_stopping = true;
        let Some((_, leader)) = &mut self.leader else { return };
        let marks = leader.retire(&self.contents.machine);
        if let Log::Local(log) = &self.log {
            log.stop(context.origin.boot, marks, &mut context.host.ledger);
        }
    }

    pub fn is_handing_over(&self) -> bool {
        matches!(&self.log, Log::Raft(group) if group.leads() && !group.takes_proposals())
    }
}
