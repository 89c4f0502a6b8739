//! Raft's messages and entries in our own encoding, so that protobuf parses no bytes from outside.

use bytes::Bytes;
use leveret_storage::Packed;
use raft::eraftpb::{self, ConfState, Entry, EntryType, MessageType, Snapshot};
use serde::{Deserialize, Serialize};

use crate::{NodeId, ReplicaId};

/// Entries with consecutive indexes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Entries {
    first: u64,
    items: Vec<Item>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Item {
    term: u64,
    changes_members: bool,
    head: Bytes,
    #[serde(skip)]
    body: Bytes,
}

impl Entries {
    pub fn new(entries: impl Iterator<Item = Entry>) -> Self {
        let mut entries = entries.peekable();
        let first = entries.peek().map_or(0, |entry| entry.index);
        let item = |entry: Entry| Item {
            term: entry.term,
            changes_members: entry.entry_type == EntryType::EntryConfChange,
            head: entry.context,
            body: entry.data,
        };
        Self { first, items: entries.map(item).collect() }
    }

    pub fn into_raft(self) -> impl Iterator<Item = Entry> {
        self.items.into_iter().zip(self.first..=u64::MAX).map(|(item, index)| Entry {
            entry_type: if item.changes_members { EntryType::EntryConfChange } else { EntryType::EntryNormal },
            term: item.term,
            index,
            context: item.head,
            data: item.body,
            ..Entry::default()
        })
    }

    pub fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        self.items.iter_mut().for_each(|item| visit(&mut item.body));
    }
}

/// A place in the log, and the group's members there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Point {
    pub index: u64,
    pub term: u64,
    voters: Vec<u64>,
    learners: Vec<u64>,
}

impl Point {
    pub fn new(index: u64, term: u64, members: &ConfState) -> Self {
        Self { index, term, voters: members.voters.clone(), learners: members.learners.clone() }
    }

    pub fn members(&self) -> ConfState {
        ConfState::from((self.voters.clone(), self.learners.clone()))
    }
}

/// The types that pass between nodes. The wire carries the position in this list, so add only at its end.
const TYPES: [MessageType; 10] = [
    MessageType::MsgAppend,
    MessageType::MsgAppendResponse,
    MessageType::MsgHeartbeat,
    MessageType::MsgHeartbeatResponse,
    MessageType::MsgRequestPreVote,
    MessageType::MsgRequestPreVoteResponse,
    MessageType::MsgRequestVote,
    MessageType::MsgRequestVoteResponse,
    MessageType::MsgSnapshot,
    MessageType::MsgTimeoutNow,
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    kind: u8,
    pub(super) from: ReplicaId,
    pub(super) to: ReplicaId,
    term: u64,
    log_term: u64,
    index: u64,
    commit: u64,
    commit_term: u64,
    reject_hint: Option<u64>,
    context: Bytes,
    entries: Entries,
    snapshot: Option<Box<(Point, Bytes)>>,
    /// The sender no longer has the entries up to here. If it leads, nobody needs them any more.
    pub(super) compacted: u64,
    /// The leader's last heartbeat before it sleeps.
    pub(super) sleep: bool,
}

impl Message {
    pub fn recipient(&self) -> NodeId {
        self.to.node()
    }

    pub fn addressee(&self) -> ReplicaId {
        self.to
    }

    pub fn message_bytes(&self) -> usize {
        self.entries.items.iter().map(|item| item.body.len()).sum()
    }

    pub(super) fn is_append(&self) -> bool {
        TYPES.get(usize::from(self.kind)) == Some(&MessageType::MsgAppend)
    }

    pub(super) fn new(mut message: eraftpb::Message, compacted: u64, sleep: bool) -> Option<Self> {
        let snapshot = message.snapshot.take().map(|snapshot| {
            let at = snapshot.get_metadata();
            Box::new((Point::new(at.index, at.term, at.get_conf_state()), snapshot.data))
        });
        Some(Self {
            kind: TYPES.iter().position(|&kind| kind == message.msg_type)? as u8,
            from: ReplicaId(message.from),
            to: ReplicaId(message.to),
            term: message.term,
            log_term: message.log_term,
            index: message.index,
            commit: message.commit,
            commit_term: message.commit_term,
            reject_hint: message.reject.then_some(message.reject_hint),
            context: message.context,
            entries: Entries::new(message.entries.into_iter()),
            snapshot,
            compacted,
            sleep,
        })
    }

    pub(super) fn into_raft(self) -> Option<eraftpb::Message> {
        let snapshot = self.snapshot.map(|boxed| {
            let (point, data) = *boxed;
            let mut snapshot = Snapshot { data, ..Snapshot::default() };
            let at = snapshot.mut_metadata();
            (at.index, at.term) = (point.index, point.term);
            at.set_conf_state(point.members());
            snapshot
        });
        Some(eraftpb::Message {
            msg_type: *TYPES.get(usize::from(self.kind))?,
            from: self.from.0,
            to: self.to.0,
            term: self.term,
            log_term: self.log_term,
            index: self.index,
            commit: self.commit,
            commit_term: self.commit_term,
            reject: self.reject_hint.is_some(),
            reject_hint: self.reject_hint.unwrap_or(0),
            context: self.context,
            entries: self.entries.into_raft().collect(),
            snapshot: snapshot.into(),
            ..eraftpb::Message::default()
        })
    }
}

impl Packed for Message {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        self.entries.blobs(visit);
    }
}
