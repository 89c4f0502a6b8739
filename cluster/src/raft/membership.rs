//! Moves a group towards the replicas that are wanted, one safe step at a time.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use raft::eraftpb::{ConfChange, ConfChangeType, Entry, EntryType};
use raft::{Progress, ProgressState};
use serde::{Deserialize, Serialize};

use super::{Group, Host};
use crate::{NodeId, ReplicaId};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Step {
    AddLearner(ReplicaId),
    Promote(ReplicaId),
    Remove(ReplicaId),
}

/// The voters as their leader sees them.
pub struct Roster {
    pub members: Vec<NodeId>,
    pub online: Vec<NodeId>,
    pub in_step: Vec<NodeId>,
    /// How many committed entries each other replica lacks, learners too.
    pub lag: Vec<(NodeId, u64)>,
}

impl Group {
    pub(super) fn voters(&self) -> impl Iterator<Item = ReplicaId> + '_ {
        self.node.store().members.voters.iter().map(|&id| ReplicaId(id))
    }

    /// Every member but this one, learners too.
    pub(super) fn followers(&self) -> impl Iterator<Item = (ReplicaId, &Progress)> {
        let all = self.node.raft.prs().iter().map(|(&id, progress)| (ReplicaId(id), progress));
        all.filter(|(replica, _)| *replica != self.replica())
    }

    pub fn is_voter(&self) -> bool {
        self.node.raft.promotable()
    }

    pub fn votes_and_is_up(&self, replica: ReplicaId, host: &Host) -> bool {
        host.reaches(replica.node()) && self.voters().any(|voter| voter == replica)
    }

    pub fn is_sole_voter(&self) -> bool {
        self.voters().eq([self.replica()])
    }

    pub fn has_majority(&self, host: &Host) -> bool {
        is_majority(self.voters(), |voter| host.reaches(voter.node()))
    }

    /// Whether the replica is out of the group for certain, so that its data may go.
    pub fn is_rid_of(&self, replica: ReplicaId, host: &Host) -> bool {
        self.is_settled() && self.is_known_to_lack(replica, host)
    }

    /// As far as this replica has applied, and will remember after a crash.
    pub fn is_known_to_lack(&self, replica: ReplicaId, host: &Host) -> bool {
        self.members_needed <= host.ledger.synced() && self.node.raft.prs().get(replica.0).is_none()
    }

    fn is_settled(&self) -> bool {
        self.is_established() && !self.node.raft.has_pending_conf()
    }

    /// It takes appends as they come, and is only a moment behind.
    fn is_in_step(&self, replica: ReplicaId, host: &Host) -> bool {
        const SLACK: u64 = 256;
        let keeps_up = |it: &Progress| {
            let slack = if it.state == ProgressState::Replicate { SLACK } else { 0 };
            it.matched + slack >= self.applied()
        };
        replica == self.replica()
            || (host.reaches(replica.node()) && self.node.raft.prs().get(replica.0).is_some_and(keeps_up))
    }

    pub fn roster(&self, host: &Host) -> Roster {
        let nodes = |test: &dyn Fn(ReplicaId) -> bool| {
            let mut nodes: Vec<NodeId> = self.voters().filter(|&voter| test(voter)).map(ReplicaId::node).collect();
            nodes.sort_unstable();
            nodes
        };
        let lag = self.followers().map(|(replica, it)| (replica.node(), self.applied().saturating_sub(it.matched)));
        let mut lag: Vec<_> = lag.collect();
        lag.sort_unstable();
        Roster {
            lag,
            members: nodes(&|_| true),
            online: nodes(&|voter| host.reaches(voter.node())),
            in_step: nodes(&|voter| self.is_in_step(voter, host)),
        }
    }

    /// Passes the lead to one of `heirs` if it can, and else takes the next step if this replica leads and the last step
    /// is done. Call it before [`Self::advance`].
    pub fn steer(&mut self, wanted: &[ReplicaId], heirs: &BTreeSet<NodeId>, host: &Host) {
        if !heirs.is_empty() && self.hand_over(|it| wanted.contains(&it) && heirs.contains(&it.node()), host) {
            return;
        }
        let members = &self.node.store().members;
        let is_voter = |replica: &ReplicaId| members.voters.contains(&replica.0);
        let has_all = wanted.iter().all(is_voter);
        let is_there = has_all && members.voters.len() == wanted.len() && members.learners.is_empty();
        if is_there || !self.is_settled() || !self.takes_proposals() {
            return;
        }
        let learners = || members.learners.iter().map(|&id| ReplicaId(id));
        // The removal may be committed by the very voter that it removes, and leave this replica's copy the only one.
        let can_spare =
            |voter: &ReplicaId| is_majority(self.voters().filter(|it| it != voter), |it| self.is_in_step(it, host));
        let step = if let Some(unwanted) = learners().find(|learner| !wanted.contains(learner)) {
            Step::Remove(unwanted)
        } else if let Some(&absent) = wanted.iter().find(|it| !is_voter(it) && !members.learners.contains(&it.0)) {
            Step::AddLearner(absent)
        } else if let Some(ready) = learners().find(|&learner| self.is_in_step(learner, host)) {
            Step::Promote(ready)
        } else if !has_all {
            return;
        } else if !wanted.contains(&self.replica()) {
            // A leader that removes itself goes on leading.
            self.hand_over(|replica| wanted.contains(&replica), host);
            return;
        } else if let Some(extra) = self.voters().filter(|voter| !wanted.contains(voter)).find(can_spare) {
            Step::Remove(extra)
        } else {
            return;
        };
        let context = leveret_storage::encode(&step);
        self.propose_entries(vec![Entry { entry_type: EntryType::EntryConfChange, context, ..Entry::default() }]);
    }

    /// Passes the lead to the eligible voter that is furthest along. False if none is in step.
    pub fn hand_over(&mut self, is_eligible: impl Fn(ReplicaId) -> bool, host: &Host) -> bool {
        if !self.takes_proposals() {
            return self.leads();
        }
        let voters = self.followers().filter(|(replica, _)| self.voters().any(|voter| voter == *replica));
        let able = voters.filter(|(replica, _)| is_eligible(*replica) && self.is_in_step(*replica, host));
        let mut able: Vec<_> = able.map(|(replica, progress)| (Reverse(progress.matched), replica)).collect();
        able.sort_unstable();
        // Among equals, groups take turns, so that a node's leaders do not all go to the same other.
        let Some(best) = able.chunk_by(|a, b| a.0 == b.0).next() else { return false };
        let (_, heir) = best[self.id.0 as usize % best.len()];
        self.pace.wake();
        self.node.transfer_leader(heir.0);
        true
    }

    pub(super) fn apply_change(&mut self, step: Step) {
        let (change_type, ReplicaId(node_id)) = match step {
            Step::AddLearner(replica) => (ConfChangeType::AddLearnerNode, replica),
            Step::Promote(replica) => (ConfChangeType::AddNode, replica),
            Step::Remove(replica) => (ConfChangeType::RemoveNode, replica),
        };
        let change = ConfChange { change_type, node_id, ..ConfChange::default() };
        self.node.mut_store().members = self.node.apply_conf_change(&change).expect("no step removes the last voter");
        // We can inherit our own removal from the leader before us, and Raft would let us go on leading.
        if self.leads() && !self.is_voter() {
            self.node.ping();
            let heir = self.voters().max_by_key(|voter| self.node.raft.prs().get(voter.0).map(|it| it.matched));
            heir.into_iter().for_each(|heir| self.node.raft.send_timeout_now(heir.0));
            self.step_down();
        }
    }
}

pub fn is_majority(voters: impl Iterator<Item = ReplicaId>, counts: impl Fn(ReplicaId) -> bool) -> bool {
    voters.map(|voter| if counts(voter) { 1 } else { -1 }).sum::<i32>() > 0
}
