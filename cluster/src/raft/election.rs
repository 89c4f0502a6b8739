//! Elections follow the links: a replica campaigns when its leader's node is gone, not when its heartbeats are late.
//!
//! Raft's own timeout is long, and covers only a leader that has gone quiet on a link that works.

use raft::{StateRole, eraftpb};

use super::{Group, Host, Millis};
use crate::{NodeId, ReplicaId};

/// Survivors campaign this far apart, so that they do not split the vote.
const STAGGER: Millis = 8;
/// How long a campaign gets at first. It doubles with each failure, so that slow disks and links finish one in the end.
const FIRST_PATIENCE: Millis = 40;
const MOST_DOUBLINGS: u32 = 5;
/// The first founder is meant to lead, and the others give it time.
const FOUNDERS_WAIT: Millis = 500;

/// About what one election takes of a node's time, in microseconds.
const ELECTION_COST: u64 = 200;

/// When thousands of groups elect at once, each waits for the others' work. Without that allowance they would all time
/// out and begin again, for ever.
#[derive(Default)]
pub(super) struct Crowd {
    /// In microseconds.
    through_at: u64,
}

impl Crowd {
    /// Returns how long the elections before this one will take.
    fn join(&mut self, now: Millis) -> Millis {
        self.through_at = self.through_at.max(now * 1000) + ELECTION_COST;
        self.through_at / 1000 - now
    }
}

#[derive(Default)]
pub(super) struct Election {
    due: Option<Millis>,
    /// What the [`Crowd`] adds to each wait.
    slack: Millis,
    /// Our place among the voters that may campaign.
    turn: u64,
    /// A founder that is not the first.
    defers: bool,
    attempts: u32,
    /// The leader's node has just gone, so there is no point in waiting to hear from it.
    is_urgent: bool,
    /// When we last turned a candidate away because we still had a leader.
    refused_at: Option<Millis>,
}

impl Election {
    pub fn for_founder(is_first: bool, now: Millis) -> Self {
        Self { due: is_first.then_some(now), defers: !is_first, ..Self::default() }
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.due
    }

    fn patience(&self) -> Millis {
        (FIRST_PATIENCE + self.slack) << self.attempts.min(MOST_DOUBLINGS)
    }

    /// It differs among the voters by more after each failure, since on a slow link they would go on splitting the vote.
    fn retry_after(&self) -> Millis {
        self.patience() + self.turn * self.patience() / 2
    }

    /// Makes way for a candidate whose log is as good as ours, and steps in at once for one whose log is not. That only
    /// the first time: the others hear it at the same moment, and would split the vote with us again and again.
    pub fn on_candidate(&mut self, can_win: bool, now: Millis) {
        match self.due {
            Some(_) if can_win => self.due = Some(now + self.patience() + self.retry_after()),
            Some(_) if self.attempts == 0 => self.due = Some(now),
            Some(_) => {}
            None => self.refused_at = Some(now),
        }
    }
}

impl Group {
    /// To be called when a link goes up or down, after `host.peers` has changed.
    pub fn on_liveness(&mut self, node: NodeId, host: &Host) {
        let replica = self.followers().map(|(replica, _)| replica).find(|replica| replica.node() == node);
        if replica.is_none() && self.leader() != Some(node) {
            return;
        }
        self.pace.wake();
        self.election.attempts = 0;
        if host.reaches(node) {
            self.node.ping();
            return;
        }
        if let Some(replica) = replica {
            self.node.report_unreachable(replica.0);
            self.node.raft.lead_transferee.take_if(|heir| *heir == replica.0);
        }
        if self.leader() == Some(node) || (self.leads() && !self.has_majority(host)) {
            self.step_down();
            self.election.is_urgent = true;
            // Another survivor heard of it before us, and has had its turn.
            if self.election.refused_at.is_some_and(|at| at + FIRST_PATIENCE > host.now) {
                self.election.due = Some(host.now);
            }
        }
    }

    /// On a follower this ends the leader's lease, during which votes are refused.
    pub(super) fn step_down(&mut self) {
        let term = self.term();
        self.node.raft.become_follower(term, raft::INVALID_ID);
    }

    /// Two that sound the others out at once are both told yes, and then split the vote. So the one with the shorter log
    /// gives up, or else the later replica. The rival's log must be at least as good as ours.
    pub(super) fn yields_to(&self, rival: ReplicaId, request: &eraftpb::Message) -> bool {
        let is_tie = (request.log_term, request.index) == (self.node.raft.raft_log.last_term(), self.last_index());
        let is_contest = self.node.raft.state == StateRole::PreCandidate && request.term > self.term();
        is_contest && (!is_tie || rival < self.replica())
    }

    pub(super) fn hold_election(&mut self, host: &mut Host) {
        // Raft would let a learner campaign, and win.
        if self.leader().is_some() || !self.node.raft.promotable() || !self.has_majority(host) {
            self.election = Election { refused_at: self.election.refused_at, ..Election::default() };
            return;
        }
        if self.election.due.is_none() {
            self.election.slack = host.crowd.join(host.now);
        }
        self.election.turn = self.turn(host);
        let turn = self.election.turn * (STAGGER + self.election.slack);
        let wait = match self.election {
            Election { defers: true, slack, .. } => FOUNDERS_WAIT + 2 * slack + turn,
            Election { is_urgent, .. } if is_urgent || self.is_sole_voter() => turn,
            Election { slack, .. } => FIRST_PATIENCE + slack + turn,
        };
        let due = *self.election.due.get_or_insert(host.now + wait);
        if due > host.now {
            return;
        }
        if self.is_stored() && self.applied() == self.node.raft.raft_log.committed {
            self.election.slack = self.election.slack.max(host.crowd.join(host.now));
            self.election.due = Some(host.now + self.election.retry_after());
            self.election.attempts += 1;
            self.pace.wake();
            // It fails only for a message that does not fit the state, which a campaign always does.
            let _ = self.node.campaign();
        } else {
            // Our vote is still on its way to the disk, or entries are not yet stored and applied, as a leader's must be.
            let is_campaigning = self.node.raft.state == StateRole::Candidate;
            self.election.due = Some(host.now + if is_campaigning { self.election.patience() } else { 1 });
        }
    }

    /// Our place among the reachable voters. It differs from group to group, which spreads the new leaders.
    fn turn(&self, host: &Host) -> u64 {
        let reachable = || self.voters().filter(|voter| host.reaches(voter.node()));
        let before_us = reachable().filter(|voter: &ReplicaId| *voter < self.replica()).count() as u64;
        let count = reachable().count() as u64;
        (before_us + self.id.0) % count + if host.is_reluctant { count } else { 0 }
    }

    pub(super) fn is_stored(&self) -> bool {
        self.unsynced.is_empty() && self.node.raft.raft_log.persisted == self.last_index()
    }
}
