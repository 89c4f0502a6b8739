//! The entries of one group that are still in memory. The journal is only read at start-up.

use std::collections::VecDeque;

use raft::eraftpb::{ConfState, Entry, HardState, Snapshot};
use raft::{Error, GetEntriesContext, RaftState, StorageError};

use crate::ReplicaId;

/// What an entry is taken to cost besides its bytes.
const ENTRY_OVERHEAD: usize = 256;

#[derive(Default)]
pub(super) struct Log {
    pub hard_state: HardState,
    /// As of `applied`.
    pub members: ConfState,
    pub applied: u64,
    /// The index and term of the entry before the first one kept.
    start: (u64, u64),
    entries: VecDeque<Entry>,
    applied_bytes: usize,
    unapplied_bytes: usize,
}

fn cost(entry: &Entry) -> usize {
    ENTRY_OVERHEAD + entry.data.len() + entry.context.len()
}

impl Log {
    /// `index` stands for the state that the founders begin with, so whoever joins later is sent a snapshot.
    pub fn founded(founders: &[ReplicaId], index: u64, term: u64) -> Self {
        let mut log = Self::default();
        log.restart_at(index, term, ConfState::from((founders.iter().map(|founder| founder.0), [])));
        log.hard_state.term = term;
        log
    }

    /// Drops all entries, for a state that includes everything up to `index`.
    pub fn restart_at(&mut self, index: u64, term: u64, members: ConfState) {
        let hard_state = std::mem::take(&mut self.hard_state);
        *self = Self { hard_state, members, applied: index, start: (index, term), ..Self::default() };
        self.hard_state.commit = self.hard_state.commit.max(index);
    }

    pub fn start(&self) -> u64 {
        self.start.0
    }

    pub fn last(&self) -> u64 {
        self.start.0 + self.entries.len() as u64
    }

    pub fn term_at(&self, index: u64) -> Option<u64> {
        match index.checked_sub(self.start.0)? {
            0 => Some(self.start.1),
            offset => self.entries.get(offset as usize - 1).map(|entry| entry.term),
        }
    }

    pub fn applied_term(&self) -> u64 {
        self.term_at(self.applied).expect("only applied entries are dropped")
    }

    pub fn unapplied(&self) -> impl Iterator<Item = &Entry> {
        self.entries.range((self.applied - self.start.0) as usize..)
    }

    pub fn unapplied_bytes(&self) -> usize {
        self.unapplied_bytes
    }

    /// Replaces any entries from its index on. False if that would leave a gap or undo what is applied.
    #[must_use]
    pub fn append(&mut self, entry: Entry) -> bool {
        if entry.index <= self.applied || entry.index > self.last() + 1 {
            return false;
        }
        while let Some(replaced) = self.entries.pop_back_if(|last| last.index >= entry.index) {
            self.unapplied_bytes -= cost(&replaced);
        }
        self.unapplied_bytes += cost(&entry);
        self.entries.push_back(entry);
        true
    }

    pub fn mark_applied(&mut self, entry: &Entry) {
        self.applied = entry.index;
        self.unapplied_bytes -= cost(entry);
        self.applied_bytes += cost(entry);
    }

    /// Drops applied entries, at most up to `index`, until no more than `keep_bytes` of them are left.
    pub fn compact(&mut self, index: u64, keep_bytes: usize) {
        while self.start.0 < index
            && self.applied_bytes > keep_bytes
            && let Some(entry) = self.entries.pop_front()
        {
            self.applied_bytes -= cost(&entry);
            self.start = (entry.index, entry.term);
        }
    }

    pub fn shrink(&mut self) {
        self.entries.shrink_to_fit();
    }
}

impl raft::Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), self.members.clone()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let first = self.start.0 + 1;
        if low < first {
            return Err(Error::Store(StorageError::Compacted));
        }
        let mut room = max_size.into().unwrap_or(u64::MAX);
        let fitting = self.entries.range((low - first) as usize..(high - first) as usize).take_while(|entry| {
            let fits = room > 0 || entry.index == low;
            room = room.saturating_sub(cost(entry) as u64);
            fits
        });
        Ok(fitting.cloned().collect())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        let missing = if index < self.start.0 { StorageError::Compacted } else { StorageError::Unavailable };
        self.term_at(index).ok_or(Error::Store(missing))
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.start.0 + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    /// Without the machine's state, which the group's owner adds.
    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.applied, self.applied_term());
        metadata.set_conf_state(self.members.clone());
        Ok(snapshot)
    }
}
