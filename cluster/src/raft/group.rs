//! One replica of one group: how it begins, and what goes into it.

use std::collections::VecDeque;

use bytes::Bytes;
use leveret_storage::journal::{LogId, Position};
use leveret_storage::{Malformed, Parcel};
use raft::eraftpb::{self, Entry, MessageType};
use raft::{Config, RawNode, StateRole, Storage};

use super::election::Election;
use super::log::Log;
use super::pace::{self, Pace};
use super::ready::Unsynced;
use super::thrift::Thrift;
use super::{Command, Host, Message, Millis, SavedGroup};
use crate::{NodeId, ReplicaId};

pub struct Group {
    pub(super) id: LogId,
    pub(super) node: RawNode<Log>,
    pub(super) election: Election,
    pub(super) pace: Pace,
    pub(super) thrift: Thrift,
    pub(super) unsynced: VecDeque<Unsynced>,
    /// The newest record that Raft relies on, the newest with a new term or vote, and the newest with new members.
    pub(super) needed: Position,
    pub(super) vote_needed: Position,
    pub(super) members_needed: Position,
    /// Nothing of this replica is in the journal yet. A base there would be its predecessor's.
    pub(super) needs_base: bool,
    /// Entries up to this index count as stored without a sync.
    pub(super) volatile_through: u64,
    /// What the leader last said that it has compacted.
    pub(super) leader_compacted: u64,
    /// Whether followers hear of each commit at once, and each is journaled before its effects.
    pub(super) is_prompt: bool,
    pub(super) lagging: Vec<ReplicaId>,
    pub(super) has_forgotten: bool,
}

impl Group {
    /// One of the replicas that a group begins with. All of them must start from the same state of the machine.
    pub fn found(id: LogId, replica: ReplicaId, founders: &[ReplicaId], host: &Host) -> Self {
        let mut log = Log::founded(founders, 1, 1);
        let is_first = founders.first() == Some(&replica);
        // The others never campaign for term 2, so that the first can lead it without an election.
        log.hard_state.term += u64::from(!is_first);
        Self::begin(id, replica, log, is_first, host)
    }

    /// For a first founder that has just been founded, and knows that it has never been before.
    pub fn take_first_term(&mut self, host: &Host) {
        if self.term() == 1 && !self.is_sole_voter() && self.has_majority(host) {
            self.node.raft.become_candidate();
            self.node.raft.become_leader();
            self.node.raft.bcast_append();
        }
    }

    /// A group of one that takes the place of another, and goes on from that index and term.
    pub fn refound(id: LogId, replica: ReplicaId, (index, term): (u64, u64), host: &Host) -> Self {
        Self::begin(id, replica, Log::founded(&[replica], index, term), true, host)
    }

    fn begin(id: LogId, replica: ReplicaId, log: Log, is_first: bool, host: &Host) -> Self {
        Self {
            needs_base: true,
            election: Election::for_founder(is_first, host.now),
            ..Self::new(id, replica, log, host)
        }
    }

    /// A replica that knows nothing yet, and waits for the leader.
    pub fn join(id: LogId, replica: ReplicaId, host: &Host) -> Self {
        Self { needs_base: true, ..Self::new(id, replica, Log::default(), host) }
    }

    /// The machine must be in the state of the same base record. The entries after it are applied by [`Self::advance`].
    pub fn recover(id: LogId, saved: SavedGroup, entries: Vec<Parcel>, host: &Host) -> Result<Self, Malformed> {
        Ok(Self::new(id, saved.replica, saved.replay(entries)?, host))
    }

    fn new(id: LogId, replica: ReplicaId, log: Log, host: &Host) -> Self {
        let config = Config {
            id: replica.0,
            applied: log.applied,
            election_tick: pace::ELECTION_TICKS,
            heartbeat_tick: 1,
            pre_vote: true,
            check_quorum: true,
            // The next append or heartbeat tells followers of a commit soon enough.
            skip_bcast_commit: true,
            max_size_per_msg: 1 << 20,
            max_inflight_msgs: 128,
            ..Config::default()
        };
        Self {
            id,
            node: RawNode::new(&config, log, &host.logger).expect("the settings are valid"),
            election: Election::default(),
            pace: Pace::default(),
            thrift: Thrift::default(),
            unsynced: VecDeque::new(),
            needed: Position::default(),
            vote_needed: Position::default(),
            members_needed: Position::default(),
            needs_base: false,
            volatile_through: 0,
            leader_compacted: 0,
            is_prompt: false,
            lagging: Vec::new(),
            has_forgotten: false,
        }
    }

    /// For a group whose followers act on what is committed.
    pub fn prompt(mut self) -> Self {
        self.is_prompt = true;
        self.node.skip_bcast_commit(false);
        self
    }

    pub fn replica(&self) -> ReplicaId {
        ReplicaId(self.node.raft.id)
    }

    pub fn term(&self) -> u64 {
        self.node.raft.term
    }

    pub fn leader(&self) -> Option<NodeId> {
        let leader = self.node.raft.leader_id;
        (leader != raft::INVALID_ID).then(|| ReplicaId(leader).node())
    }

    pub fn leads(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }

    /// It leads, and its machine holds all that earlier leaders committed.
    pub fn is_established(&self) -> bool {
        self.leads() && self.node.store().applied_term() == self.term()
    }

    pub fn takes_proposals(&self) -> bool {
        self.leads() && self.node.raft.lead_transferee.is_none()
    }

    pub fn applied(&self) -> u64 {
        self.node.store().applied
    }

    pub fn last_index(&self) -> u64 {
        self.node.raft.raft_log.last_index()
    }

    /// The size of the entries that a base record would have to repeat.
    pub fn unapplied_bytes(&self) -> usize {
        self.node.store().unapplied_bytes()
    }

    /// When [`Self::advance`] is next due. `None` while the group sleeps.
    pub fn deadline(&self) -> Option<Millis> {
        [self.pace.next_tick(), self.election.deadline(), self.thrift.deadline()].into_iter().flatten().min()
    }

    /// Returns the index of the last command, or `None` unless [`Self::takes_proposals`].
    pub fn propose(&mut self, commands: Vec<Command>) -> Option<u64> {
        let entry = |command: Command| Entry { context: command.head, data: command.body, ..Entry::default() };
        self.propose_entries(commands.into_iter().map(entry).collect())
    }

    /// For commands whose effect a restart would undo anyway: a group of one commits them without waiting for the disk.
    pub fn propose_volatile(&mut self, commands: Vec<Command>) -> Option<u64> {
        let before = self.last_index();
        let only_volatile_before = before == self.node.store().last().max(self.volatile_through);
        let last = self.propose(commands)?;
        if only_volatile_before && self.node.raft.prs().iter().len() == 1 {
            self.volatile_through = last;
        }
        Some(last)
    }

    pub(super) fn propose_entries(&mut self, entries: Vec<Entry>) -> Option<u64> {
        // A follower would forward the proposal without a word.
        if !self.takes_proposals() || entries.is_empty() {
            return None;
        }
        self.pace.wake();
        let (msg_type, from) = (MessageType::MsgPropose, self.node.raft.id);
        self.node.step(eraftpb::Message { msg_type, from, entries: entries.into(), ..Default::default() }).ok()?;
        Some(self.last_index())
    }

    pub fn step(&mut self, message: Message, host: &Host) {
        let (to, from, compacted, sleep) = (message.to, message.from, message.compacted, message.sleep);
        let Some(message) = message.into_raft().filter(|_| to == self.replica()) else { return };
        let (kind, term) = (message.msg_type, message.term);
        // A heartbeat commits only what we have acknowledged, so the disk has lied or has been rolled back.
        self.has_forgotten |=
            kind == MessageType::MsgHeartbeat && term >= self.term() && message.commit > self.last_index();
        if self.has_forgotten {
            return;
        }
        let candidate = matches!(kind, MessageType::MsgRequestPreVote | MessageType::MsgRequestVote)
            .then(|| self.node.raft.raft_log.is_up_to_date(message.index, message.log_term));
        if kind == MessageType::MsgRequestPreVote && from.0 == self.node.raft.leader_id && term > self.term() {
            // Our leader has stepped down, so its lease protects nobody.
            self.step_down();
        }
        if kind == MessageType::MsgRequestPreVote && candidate == Some(true) && self.yields_to(from, &message) {
            self.step_down();
        }
        let was_leading = self.leads();
        if let Err(error) = self.node.step(message) {
            tracing::debug!(group = self.id.0, %error, "Raft dropped a message");
        }
        if let Some(can_win) = candidate {
            self.election.on_candidate(can_win, host.now);
        }
        let is_from_leader = self.node.raft.leader_id == from.0 && term == self.term();
        if is_from_leader {
            self.leader_compacted = compacted;
        }
        if is_from_leader && sleep {
            self.pace.sleep();
        } else if !(kind == MessageType::MsgHeartbeatResponse && was_leading && self.leads()) {
            self.pace.wake();
        }
    }

    /// Followers that the log cannot bring up to date. Each is named again and again until it has had a snapshot.
    pub fn take_lagging(&mut self) -> Vec<ReplicaId> {
        std::mem::take(&mut self.lagging)
    }

    /// The message that puts a follower where this leader's machine is now. `state` goes to [`super::Machine::restore`].
    pub fn snapshot_for(&self, follower: ReplicaId, state: Bytes) -> Option<Message> {
        let mut snapshot = self.node.store().snapshot(0, follower.0).ok().filter(|_| self.leads())?;
        snapshot.data = state;
        let message = eraftpb::Message {
            msg_type: MessageType::MsgSnapshot,
            from: self.node.raft.id,
            to: follower.0,
            term: self.term(),
            snapshot: Some(snapshot).into(),
            ..Default::default()
        };
        Message::new(message, 0, false)
    }
}
