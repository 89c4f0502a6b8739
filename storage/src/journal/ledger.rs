//! The journal as its users see it: it numbers records, knows what is synced, and says which logs need a new base.

use std::collections::{BTreeMap, VecDeque};

use super::{Geometry, Kind, LogId, Position, Record, Status};
use crate::Parcel;

pub struct Ledger {
    geometry: Geometry,
    next: Position,
    status: Status,
    /// Not yet handed to the writer.
    queued: Vec<Record>,
    is_urgent: bool,
    /// The sizes of the records after `status.synced`, and their sum.
    unsynced: VecDeque<u64>,
    unsynced_bytes: u64,
    /// Who wants to hear of a sync, in the order of the positions.
    waiting: VecDeque<(Position, LogId)>,
    logs: BTreeMap<LogId, Usage>,
    bases: BTreeMap<Position, LogId>,
    /// Entries written since logs were last told to make room. Without new garbage, new bases would gain nothing.
    garbage_bytes: u64,
    needs_witness: bool,
}

struct Usage {
    base: Position,
    entry_bytes: u64,
}

impl Ledger {
    pub(super) fn new(geometry: Geometry, next: Position) -> Self {
        Self {
            geometry,
            next,
            status: Status { synced: Position(next.0 - 1), ring_bytes: 0, spare_bytes: 0, reclaim_before: None },
            queued: Vec::new(),
            is_urgent: false,
            unsynced: VecDeque::new(),
            unsynced_bytes: 0,
            waiting: VecDeque::new(),
            logs: BTreeMap::new(),
            bases: BTreeMap::new(),
            garbage_bytes: geometry.file,
            needs_witness: true,
        }
    }

    /// The newest record's position.
    pub fn last(&self) -> Position {
        Position(self.next.0 - 1)
    }

    /// Replaces all that the log has stored.
    pub fn rebase(&mut self, log: LogId, state: Parcel) -> Position {
        self.push(log, Kind::Base, state)
    }

    /// The log must have a base. Nothing is written until someone asks for a sync, or [`Self::flush`] is called.
    pub fn append(&mut self, log: LogId, entry: Parcel) -> Position {
        debug_assert!(self.has_base(log));
        self.push(log, Kind::Entry, entry)
    }

    /// Has all that was added so far written at once, and `log` named by [`Self::on_synced`] when it is synced.
    pub fn sync_for(&mut self, log: LogId) -> Position {
        let last = self.last();
        if last > self.status.synced && self.waiting.back() != Some(&(last, log)) {
            self.waiting.push_back((last, log));
        }
        self.flush();
        last
    }

    pub fn flush(&mut self) {
        self.is_urgent = !self.queued.is_empty();
    }

    pub fn forget(&mut self, log: LogId) {
        if let Some(usage) = self.logs.remove(&log) {
            self.bases.remove(&usage.base);
        }
    }

    /// Follows the last write with an empty one. Otherwise damage to it would look like a torn write and be cut off.
    pub fn witness(&mut self) {
        if self.needs_witness && self.is_synced() {
            self.push(LogId(0), Kind::Witness, Parcel::default());
            self.flush();
        }
    }

    fn push(&mut self, log: LogId, kind: Kind, parcel: Parcel) -> Position {
        let position = self.next;
        self.next = position.next();
        let mut record = Record { position, keep_from: position, log, kind, parcel };
        let bytes = record.stored_len();
        self.count(log, kind, position, bytes);
        record.keep_from = self.bases.first_key_value().map_or(position, |(&oldest, _)| oldest);
        self.queued.push(record);
        self.unsynced.push_back(bytes);
        self.unsynced_bytes += bytes;
        self.needs_witness = kind != Kind::Witness;
        position
    }

    pub(super) fn count(&mut self, log: LogId, kind: Kind, position: Position, bytes: u64) {
        if kind == Kind::Base {
            self.forget(log);
            self.logs.insert(log, Usage { base: position, entry_bytes: 0 });
            self.bases.insert(position, log);
        } else if kind == Kind::Entry
            && let Some(usage) = self.logs.get_mut(&log)
        {
            usage.entry_bytes += bytes;
            self.garbage_bytes += bytes;
        }
    }

    /// The records that are due to be written.
    pub fn take_records(&mut self) -> Vec<Record> {
        if std::mem::take(&mut self.is_urgent) { std::mem::take(&mut self.queued) } else { Vec::new() }
    }

    pub fn on_synced(&mut self, status: Status, mut wake: impl FnMut(LogId)) {
        let count = (status.synced.0 - self.status.synced.0) as usize;
        self.unsynced_bytes -= self.unsynced.drain(..count).sum::<u64>();
        self.status = status;
        while let Some((_, log)) = self.waiting.pop_front_if(|(position, _)| *position <= status.synced) {
            wake(log);
        }
    }

    pub fn synced(&self) -> Position {
        self.status.synced
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty()
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn unsynced_bytes(&self) -> u64 {
        self.unsynced_bytes
    }

    pub fn has_base(&self, log: LogId) -> bool {
        self.logs.contains_key(&log)
    }

    /// Whether the log's entries have outgrown a new base of about `base_bytes`. Writing one then keeps start-up short
    /// at a cost that is a small share of the traffic.
    pub fn wants_base(&self, log: LogId, base_bytes: u64) -> bool {
        let worthwhile = (16 * base_bytes).clamp(self.geometry.file, 6 * self.geometry.file).max(2 * base_bytes);
        self.logs.get(&log).is_some_and(|usage| usage.entry_bytes > worthwhile)
    }

    /// Whether carrying `live_bytes` forward in bases is too much for a ring that cannot grow.
    pub fn is_crowded_by(&self, live_bytes: u64) -> bool {
        self.status.reclaim_before.is_some() && 4 * live_bytes > self.status.ring_bytes
    }

    /// Only what frees room should be written now: the rest of the ring is what lets a full disk be drained.
    pub fn is_on_reserve(&self) -> bool {
        self.status.reclaim_before.is_some() && self.status.spare_bytes < self.geometry.file + self.unsynced_bytes
    }

    /// The logs that hold the oldest file, if it is time that they let it go. `insist` asks even without new garbage.
    pub fn in_the_way(&mut self, insist: bool) -> Vec<LogId> {
        let Some(before) = self.status.reclaim_before else { return Vec::new() };
        if !insist && self.garbage_bytes < self.geometry.file / 4 {
            return Vec::new();
        }
        let logs: Vec<LogId> = self.bases.range(..before).map(|(_, &log)| log).collect();
        if !logs.is_empty() {
            self.garbage_bytes = 0;
        } else if insist {
            // The holders were forgotten, which the writer learns only from a record.
            self.needs_witness = true;
            self.witness();
        }
        logs
    }
}
