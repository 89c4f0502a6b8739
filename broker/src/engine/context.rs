//! What every part of the engine shares, and where each leaves its effects.

use std::collections::{BTreeSet, VecDeque};

use leveret_cluster::raft::{Host, Millis};
use leveret_storage::journal::{Position, Record};
use leveret_storage::{Packed, Parcel};

use super::api::{Event, Query, QueryKind, QueueError, QueueStatus};
use super::courier::{COURIER, Receipt};
use super::envelope::Envelope;
use super::liveness::{Liveness, Report};
use super::throttle::Throttle;
use super::{Budget, Conditions, Job, Metadata};
use crate::ids::{ClientId, NodeId, Origin, QueueId};
use crate::meta::{Change, Outcome, Topology};
use crate::queue::{DeadLetters, Note};

/// A gap between turns that is nearly as long as the silence after which a link is closed.
const STALL: Millis = 750;

/// The driver's name for a query or a change, which its reply carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no majority of the cluster's nodes can be reached")]
pub struct NoMajority;

#[derive(Debug)]
pub enum Reply {
    Query(Result<Box<QueueStatus>, QueueError>),
    Change(Result<Outcome, NoMajority>),
}

/// What a turn wants done. The topology must be published before the events and replies that refer to it.
#[derive(Default)]
pub struct Output {
    pub topology: Option<Topology>,
    pub conditions: Option<Conditions>,
    pub events: Vec<(ClientId, Event)>,
    pub replies: Vec<(Token, Reply)>,
    pub parcels: Vec<(NodeId, Parcel)>,
    pub records: Vec<Record>,
    /// Goes with `records`: about how much new bases for all logs would take.
    pub live_bytes: u64,
    pub jobs: Vec<Job>,
    /// The cluster knows that this node has started, and counts its vote.
    pub is_ready: bool,
    /// Until when the topology can be trusted to be current, if no other turn comes.
    pub current_until: Millis,
    pub free_bytes: Option<u64>,
    /// A queue counts on the node that declared it, and later on the one that leads it. Hidden ones do not count.
    pub queues_created: u64,
    pub queues_deleted: u64,
    /// Set once a stop is complete, to the number of messages stored here.
    pub stopped_with: Option<u64>,
}

pub struct Context {
    pub origin: Origin,
    pub runs: Vec<u32>,
    pub budget: Budget,
    pub host: Host,
    pub liveness: Liveness,
    /// How many more bytes of messages the node takes in. The last batch may overdraw it.
    pub allowance: usize,
    pub can_catch_up: bool,
    pub throttle: Throttle,
    /// How much of a segment to read at once.
    pub chunk_bytes: usize,
    /// Consumers leave because the node stops, not because they are done.
    pub is_closing: bool,
    /// The nodes to which this one passes the lead of any group that it can.
    pub better_leaders: BTreeSet<NodeId>,
    /// The stream that is being compacted. One at a time bounds the memory for keys.
    pub cleaner: Option<QueueId>,
    pub out: Output,
    /// For the metadata, to be kept until applied.
    pub changes: Vec<Change>,
    /// For the courier.
    pub dead_letters: Vec<DeadLetters>,
    pub(super) receipts: Vec<Receipt>,
    /// Sealed queues, with who is waiting for them to be gone.
    pub(super) deletions: Vec<(Token, QueueId, QueueStatus)>,
    pub(super) loopback: VecDeque<(QueueId, Note)>,
    doomed: VecDeque<(Position, Vec<u64>)>,
    conditions: Conditions,
    /// Segment writes that have been asked for and not answered.
    pub(super) writes: usize,
    pub(super) last_segment: u64,
    last_session: u64,
    doubt_until: Millis,
}

impl Context {
    pub(super) fn new(origin: Origin, runs: Vec<u32>, budget: Budget, host: Host) -> Self {
        let mut liveness = Liveness::default();
        liveness.set(origin.node, true, host.now);
        Self {
            origin,
            runs,
            budget,
            host,
            liveness,
            allowance: 0,
            can_catch_up: false,
            throttle: Throttle::new(&budget),
            chunk_bytes: budget.chunk,
            is_closing: false,
            better_leaders: BTreeSet::new(),
            cleaner: None,
            out: Output::default(),
            changes: Vec::new(),
            dead_letters: Vec::new(),
            receipts: Vec::new(),
            deletions: Vec::new(),
            loopback: VecDeque::new(),
            doomed: VecDeque::new(),
            conditions: Conditions::default(),
            writes: 0,
            doubt_until: 0,
            last_segment: 0,
            last_session: u64::from(origin.boot) << 32,
        }
    }

    /// Returns whether the node has stood still since it was last told the time.
    pub(super) fn set_time(&mut self, now: Millis) -> bool {
        let has_stalled = now > self.noticed_until();
        if has_stalled {
            self.doubt_until = now + 2 * STALL;
        }
        self.host.now = self.host.now.max(now);
        has_stalled
    }

    /// Up to when no other node can have given up on this one without its knowing.
    fn noticed_until(&self) -> Millis {
        if self.host.peers.is_empty() { Millis::MAX } else { self.host.now + STALL }
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        let pulse = (!self.host.peers.is_empty()).then_some(self.host.now + STALL / 3);
        self.liveness.deadline().into_iter().chain(pulse).min()
    }

    /// The node has just stood still for so long that the others may have given up on it, and delivered its messages.
    pub fn may_have_been_replaced(&self) -> bool {
        self.host.now < self.doubt_until
    }

    pub fn has_room(&self) -> bool {
        self.allowance > 0
    }

    pub fn can_spare_base(&self) -> bool {
        self.host.ledger.can_spare_base(self.out.live_bytes)
    }

    pub fn new_segment(&mut self) -> u64 {
        self.last_segment += 1;
        self.last_segment
    }

    pub fn write_segment(&mut self, job: Job) {
        self.writes += 1;
        self.out.jobs.push(job);
    }

    pub fn new_session(&mut self) -> u64 {
        self.last_session += 1;
        self.last_session
    }

    pub fn post(&mut self, to: NodeId, queue: QueueId, note: Note) {
        if to == self.origin.node {
            self.loopback.push_back((queue, note));
        } else {
            self.send(to, Envelope::Queue(queue, note));
        }
    }

    pub(super) fn send(&mut self, to: NodeId, envelope: Envelope) {
        if self.host.peers.contains(&to) {
            self.out.parcels.push((to, envelope.pack()));
        }
    }

    pub fn tell(&mut self, client: ClientId, event: Event) {
        self.out.events.push((client, event));
    }

    /// `stored` is `None` if the queue has not judged the batch.
    pub fn answer_publish(&mut self, client: ClientId, ticket: u64, stored: Option<u32>) {
        let (is_judged, stored) = (stored.is_some(), stored.unwrap_or(0));
        match client {
            COURIER => self.receipts.push(Receipt { ticket, stored, is_judged }),
            _ => self.tell(client, Event::Published { ticket, stored }),
        }
    }

    pub fn answer_query(&mut self, token: Token, query: Query, result: Result<QueueStatus, QueueError>) {
        match (&query.kind, result) {
            (QueryKind::Delete { .. }, Ok(status)) => self.deletions.push((token, query.queue, status)),
            (_, result) => self.out.replies.push((token, Reply::Query(result.map(Box::new)))),
        }
    }

    /// Deletes segments once the journal holds whatever has made them needless.
    pub fn delete_when_synced(&mut self, segments: Vec<u64>) {
        if !segments.is_empty() {
            self.host.ledger.flush();
            self.doomed.push_back((self.host.ledger.last(), segments));
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !(self.changes.is_empty()
            && self.deletions.is_empty()
            && self.dead_letters.is_empty()
            && self.receipts.is_empty())
    }

    pub(super) fn set_link(&mut self, node: NodeId, is_up: bool) {
        self.liveness.set(node, is_up, self.host.now);
        self.host.congested.remove(&node);
        if is_up {
            self.host.peers.insert(node);
            self.send(node, Envelope::Report(self.liveness.report_of(self.origin.node)));
        } else {
            self.host.peers.remove(&node);
            // They must not go out on the next connection, behind those that this one has lost.
            self.out.parcels.retain(|(to, _)| *to != node);
        }
    }

    /// Changes what this node says of itself.
    pub(super) fn report(&mut self, change: impl FnOnce(&mut Report)) {
        let mut report = self.liveness.report_of(self.origin.node);
        change(&mut report);
        if self.liveness.on_report(self.origin.node, report) {
            self.out.parcels.extend(self.host.peers.iter().map(|&peer| (peer, Envelope::Report(report).pack())));
        }
    }

    pub(super) fn finish_turn(&mut self, metadata: &Metadata) {
        let raft = self.host.outbox.drain(..).filter(|(_, message)| self.host.peers.contains(&message.recipient()));
        self.out.parcels.extend(raft.map(|(log, message)| (message.recipient(), Envelope::Raft(log, message).pack())));
        self.out.records.append(&mut self.host.ledger.take_records());
        let synced = self.host.ledger.synced();
        while let Some((_, segments)) = self.doomed.pop_front_if(|(needs, _)| *needs <= synced) {
            self.out.jobs.push(Job::Delete(segments));
        }
        self.out.current_until = if metadata.is_current() { self.noticed_until() } else { 0 };
        if self.liveness.take_changed()
            || self.host.has_forgotten
            || metadata.is_current() != self.conditions.has_majority
        {
            let conditions = Conditions {
                peers_up: self.host.peers.clone(),
                has_majority: metadata.is_current(),
                disk_alarms: self.liveness.nodes_with(|report| report.has_disk_alarm),
                memory_alarms: self.liveness.nodes_with(|report| report.has_memory_alarm),
                drained: self.liveness.nodes_with(|report| report.is_drained),
                is_dismissed: self.liveness.is_dismissed,
                has_forgotten: self.host.has_forgotten,
            };
            if conditions != self.conditions {
                self.conditions = conditions.clone();
                self.out.conditions = Some(conditions);
            }
        }
    }
}
