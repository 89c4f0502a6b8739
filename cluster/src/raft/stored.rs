//! A group's records in the journal.

use bytes::Bytes;
use leveret_storage::{Malformed, Packed, Parcel};
use raft::eraftpb::HardState;
use serde::{Deserialize, Serialize};

use super::log::Log;
use super::wire::{Entries, Point};
use crate::ReplicaId;

/// A log entry of the journal: new Raft entries, if any, and the vote and commit index as they then stood.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    term: u64,
    vote: u64,
    commit: u64,
    entries: Entries,
}

impl Progress {
    pub fn new(state: &HardState, entries: Entries) -> Self {
        Self { term: state.term, vote: state.vote, commit: state.commit, entries }
    }

    fn replay(self, log: &mut Log) -> Result<(), Malformed> {
        let fits = self.entries.into_raft().all(|entry| log.append(entry));
        log.hard_state.term = self.term;
        log.hard_state.vote = self.vote;
        log.hard_state.commit = self.commit.max(log.applied);
        if fits && log.hard_state.commit <= log.last() { Ok(()) } else { Err(Malformed) }
    }
}

impl Packed for Progress {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        self.entries.blobs(visit);
    }
}

/// A group's part of a base record: where its machine stands, and the entries after that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedGroup {
    pub(super) replica: ReplicaId,
    applied: Point,
    progress: Progress,
}

impl SavedGroup {
    pub(super) fn new(replica: ReplicaId, log: &Log) -> Self {
        let applied = Point::new(log.applied, log.applied_term(), &log.members);
        Self { replica, applied, progress: Progress::new(&log.hard_state, Entries::new(log.unapplied().cloned())) }
    }

    pub(super) fn replay(self, entries: Vec<Parcel>) -> Result<Log, Malformed> {
        let mut log = Log::default();
        log.restart_at(self.applied.index, self.applied.term, self.applied.members());
        self.progress.replay(&mut log)?;
        entries.into_iter().try_for_each(|entry| Progress::unpack(entry)?.replay(&mut log))?;
        Ok(log)
    }
}

impl Packed for SavedGroup {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        self.progress.blobs(visit);
    }
}
