//! The journal as its users see it: it numbers records, knows what is synced, and says which logs need a new base.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use super::{Geometry, Kind, LogId, Piece, Position, Record, Status};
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
            status: Status { synced: Position(next.0 - 1), ring_bytes: 0, spare_bytes: 0, oldest_file_end: None },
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
    pub fn rebase(&mut self, log: LogId, state: Parcel) {
        self.push(log, Kind::Base, state);
    }

    /// The log must have a base. Nothing is written until someone asks for a sync, or [`Self::flush`] is called.
    pub fn append(&mut self, log: LogId, entry: Parcel) {
        debug_assert!(self.has_base(log));
        self.push(log, Kind::Entry, entry);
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

    /// Has the next [`Self::witness`] written in any case. The ring grows only after a write.
    pub fn ask_for_room(&mut self) {
        self.needs_witness = true;
    }

    fn push(&mut self, log: LogId, kind: Kind, parcel: Parcel) {
        let (first, length) = (self.next, parcel.flat_len());
        let mut prefix = Vec::with_capacity(64);
        parcel.write_prefix(&mut prefix);
        let (mut payload, mut room) = (Vec::with_capacity(1 + parcel.blobs.len()), self.geometry.piece());
        for mut part in [prefix.into()].into_iter().chain::<Vec<Bytes>>(parcel.blobs) {
            while part.len() > room {
                payload.push(part.split_to(room));
                let piece = Piece { is_first: self.next == first, is_last: false };
                self.push_record(log, kind, piece, std::mem::take(&mut payload), first);
                room = self.geometry.piece();
            }
            room -= part.len();
            payload.push(part);
        }
        // Only the last piece of a base may declare the records before it garbage.
        self.count(log, kind, first, length as u64);
        self.push_record(log, kind, Piece { is_first: self.next == first, is_last: true }, payload, first);
        self.needs_witness = kind != Kind::Witness;
    }

    fn push_record(&mut self, log: LogId, kind: Kind, piece: Piece, payload: Vec<Bytes>, first_piece: Position) {
        let keep_from = self.bases.first_key_value().map_or(first_piece, |(&oldest, _)| oldest);
        let record = Record { position: self.next, keep_from, log, kind, piece, payload };
        self.next = self.next.next();
        self.unsynced.push_back(record.stored_len());
        self.unsynced_bytes += record.stored_len();
        self.queued.push(record);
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

    pub fn is_writing(&self) -> bool {
        self.unsynced.len() > self.queued.len()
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

    fn spare_bytes(&self) -> u64 {
        self.status.spare_bytes.saturating_sub(self.unsynced_bytes)
    }

    /// Whether carrying `live_bytes` forward in bases is too much for the ring, so that they should go to segments.
    pub fn is_crowded_by(&self, live_bytes: u64) -> bool {
        6 * live_bytes > self.status.ring_bytes
    }

    /// How many more live bytes may be written. The rest of the ring is kept for new bases for all logs, and for small
    /// records such as acknowledgements and votes. So the ring can always turn, even on a disk that is full.
    pub fn allowance(&self, live_bytes: u64) -> u64 {
        let beyond_reserve = self.spare_bytes().saturating_sub(live_bytes + self.geometry.file / 2);
        (beyond_reserve / 2).min((self.status.ring_bytes / 4).saturating_sub(live_bytes))
    }

    /// Whether a base that frees no file still leaves room for the bases that do.
    pub fn can_spare_base(&self, live_bytes: u64) -> bool {
        self.spare_bytes() >= live_bytes + self.geometry.file / 4
    }

    /// The logs that hold the oldest file, if it is time that they let it go. `insist` asks even without new garbage.
    pub fn in_the_way(&mut self, live_bytes: u64, insist: bool) -> Vec<LogId> {
        let is_short = self.spare_bytes() < self.geometry.wanted_spare(live_bytes);
        let Some(end) = self.status.oldest_file_end.filter(|_| is_short) else { return Vec::new() };
        let is_needed = self.spare_bytes() < live_bytes + self.geometry.file;
        if self.garbage_bytes < self.geometry.file / 4 && !(insist && is_needed) {
            return Vec::new();
        }
        let logs: Vec<LogId> = self.bases.range(..end).map(|(_, &log)| log).collect();
        if logs.is_empty() {
            // If the holders were forgotten, the writer learns that only from a record.
            self.needs_witness |= insist;
        } else {
            // One round may free only one file, so each uses up only that much of the garbage.
            self.garbage_bytes = self.garbage_bytes.min(self.status.ring_bytes).saturating_sub(self.geometry.file);
        }
        logs
    }
}
