//! A group's records in the journal.

use bytes::Bytes;
use leveret_storage::{Malformed, Packed, Parcel};
use raft::eraftpb::{Entry, HardState};
use serde::{Deserialize, Serialize};

use super::Command;
use super::log::Log;
use super::wire::{Entries, Point};
use crate::ReplicaId;

const MARK: u8 = 0x7f;

/// A log entry of the journal: new Raft entries, if any, and the vote and commit index as they then stood.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Progress {
    /// [`MARK`], by which a salvage tells it from other kinds of entry.
    mark: u8,
    term: u64,
    vote: u64,
    commit: u64,
    entries: Entries,
}

impl Progress {
    pub fn new(state: &HardState, entries: Entries) -> Self {
        Self { mark: MARK, term: state.term, vote: state.vote, commit: state.commit, entries }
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

    /// A group of one that has yet to elect its leader.
    pub fn alone(replica: ReplicaId) -> Self {
        Self::new(replica, &Log::founded(&[replica], 1, 1))
    }

    pub fn is_entry(entry: &Parcel) -> bool {
        entry.head.first() == Some(&MARK)
    }

    /// The commands after the base, committed or not, from a log that may lack records. `None` stands for a gap.
    pub fn salvage(base: Option<Self>, entries: Vec<Parcel>) -> Vec<Option<Command>> {
        let mut next = base.as_ref().map_or(0, |base| base.applied.index.saturating_add(1));
        // Those from `start` on have consecutive indexes, up to `next`.
        let (mut log, mut start, mut commit) = (Vec::<Option<Entry>>::new(), next, 0);
        let later = entries.into_iter().filter_map(|entry| Progress::unpack(entry).ok());
        for progress in base.map(|base| base.progress).into_iter().chain(later) {
            commit = progress.commit;
            for entry in progress.entries.into_raft() {
                if (start..=next).contains(&entry.index) {
                    log.truncate(log.len() - (next - entry.index) as usize);
                } else {
                    log.push(None);
                    start = entry.index;
                }
                next = entry.index.saturating_add(1);
                log.push(Some(entry));
            }
        }
        log.extend((commit >= next.max(1)).then_some(None));
        log.into_iter().filter_map(|entry| entry.map_or(Some(None), |entry| Command::of(entry).map(Some))).collect()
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
