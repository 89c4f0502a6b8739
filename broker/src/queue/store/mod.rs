//! Where a queue's message bytes are: the newest in memory, the rest in segment files.
//!
//! What is in memory is durable through the journal: in its own entry, or carried forward in a base. So a message that
//! is consumed promptly is written once, and spilling to a segment is only ever a matter of room.

mod bookmark;
mod cache;
mod cleaning;
mod extent;
mod gathered;
mod holes;
mod job;
mod key_map;
mod lanes;
mod offline;
mod segments;
mod sweep;

use std::collections::BTreeMap;
use std::ops::Range;

use leveret_cluster::raft::Millis;
use leveret_storage::Codec;
use leveret_storage::segment::{Found, Wanted};
use serde::{Deserialize, Serialize};

use self::bookmark::{Bookmark, Cursor};
pub use self::cleaning::Cleaned;
use self::cleaning::Cleaning;
use self::gathered::Gathered;
use self::holes::Holes;
use self::job::Written;
pub use self::job::{Done, Job};
pub use self::lanes::Stores;
pub use self::offline::adopt_files;
use self::segments::{Segment, Segments};
use super::machine::Machine;
use crate::engine::Context;
use crate::ids::{ConsumerId, NodeId, QueueId};
use crate::message::{self, Run};

/// What a run in memory is taken to cost besides its bytes.
const RUN_OVERHEAD: usize = 128;
/// Smaller runs are mostly overhead. Those of one millisecond are joined, up to the second size.
const TINY_RUN: usize = 2 * RUN_OVERHEAD;
const JOINED_RUN: usize = 2048;

type Reader = (NodeId, ConsumerId);

/// One lane's messages.
#[derive(Default)]
pub struct Store {
    /// Keyed by the id after each run. All of them are newer than what the segments hold.
    resident: BTreeMap<u64, Run>,
    resident_bytes: usize,
    /// Every needed id below this one is in the store.
    end: u64,
    /// The runs below this id have been handed to a segment, and must stay as they are.
    spilled_below: u64,
    segments: Segments,
    bookmark: Bookmark,
    /// Of a stream's readers, each of whom is at a place of its own.
    bookmarks: BTreeMap<Reader, Bookmark>,
    gathered: Gathered,
    /// The last id whose absence made us gather. If that did not bring it, an ordinary read must tell why.
    gathered_for: Option<u64>,
    holes: Option<Box<Holes>>,
    /// The times that are being sought, and the offsets that were found.
    seeks: BTreeMap<Millis, Option<u64>>,
    pub cleaning: Option<Box<Cleaning>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SavedStore {
    end: u64,
    segments: Vec<Segment>,
    pub runs: Vec<Run>,
    cleaned: Option<Cleaned>,
}

impl From<SavedStore> for Store {
    fn from(saved: SavedStore) -> Self {
        let end = saved.segments.last().map_or(0, |segment| segment.ids.end);
        let mut store = Self { end, segments: Segments::from(saved.segments), ..Self::default() };
        saved.runs.into_iter().for_each(|run| store.insert(run));
        store.end = saved.end;
        store.cleaning = saved.cleaned.map(|cleaned| Box::new(Cleaning::new(cleaned)));
        store
    }
}

pub enum Fetched {
    Run(Run),
    /// The disk has been asked, and the queue will run again when it answers.
    Later,
    /// These ids were in a part of a file that is damaged.
    Lost(Range<u64>),
}

impl Store {
    pub fn end(&self) -> u64 {
        self.end
    }

    /// For a follower that is told that nothing more below `end` is needed.
    pub fn skip_to(&mut self, end: u64) {
        self.end = self.end.max(end);
    }

    /// Leaves out what it already has.
    pub fn insert(&mut self, mut run: Run) {
        if run.end() <= self.end {
            return;
        }
        if run.first < self.end {
            run = Cursor::default().cut(&run, self.end..run.end(), (u64::MAX, usize::MAX));
        }
        self.end = run.end();
        if run.bytes.len() < TINY_RUN
            && let Some(last) = self.resident.get(&run.first)
            && (last.time == run.time && last.first >= self.spilled_below && last.bytes.len() < JOINED_RUN)
            && !(last.is_gap() || run.is_gap())
        {
            let bytes = [&last.bytes[..], &run.bytes].concat().into();
            let joined = Run { count: last.count + run.count, bytes, ..*last };
            self.evict(std::mem::replace(&mut run, joined).first);
        }
        self.resident_bytes += RUN_OVERHEAD + run.bytes.len();
        self.resident.insert(run.end(), run);
    }

    /// Lets go of the runs and segments around `ids` of which nothing is needed any more.
    pub fn collect(&mut self, ids: Range<u64>, machine: &Machine) {
        let mut after = ids.start;
        while let Some((&end, run)) = self.resident.range(after + 1..).next().filter(|(_, run)| run.first < ids.end) {
            if machine.needed(run.ids()).next().is_none() {
                self.evict(end);
            }
            after = end;
        }
        self.gathered.release(ids.clone());
        self.segments.collect(ids, machine);
    }

    fn evict(&mut self, end: u64) {
        if let Some(run) = self.resident.remove(&end) {
            self.resident_bytes -= RUN_OVERHEAD + run.bytes.len();
        }
    }

    /// The first messages of `ids`: at least one, and no more once `max_bytes` are reached.
    pub fn read(&mut self, queue: QueueId, ids: Range<u64>, max_bytes: usize, context: &mut Context) -> Fetched {
        self.read_for(None, queue, ids, (u64::MAX, max_bytes), context)
    }

    /// `most` is a count and bytes. A gap comes whole, whatever its count.
    pub fn read_for(
        &mut self,
        reader: Option<Reader>,
        queue: QueueId,
        ids: Range<u64>,
        most: (u64, usize),
        context: &mut Context,
    ) -> Fetched {
        let shared_by = reader.map(|_| self.bookmarks.len());
        let Bookmark { cache, cursor } = reader.map_or(&mut self.bookmark, |it| self.bookmarks.entry(it).or_default());
        if reader.is_some() {
            (cache.shared_by, cache.used_at) = (shared_by, context.host.now);
        }
        let next_resident = self.resident.range(ids.start + 1..).next().map(|(_, run)| run);
        if let Some(run) = next_resident.filter(|run| run.first <= ids.start) {
            return Fetched::Run(cursor.cut(run, ids, most));
        }
        if let Some(run) = self.gathered.get(ids.start) {
            let run = cursor.cut(run, ids, most);
            self.gathered.release(run.ids());
            return Fetched::Run(run);
        }
        let next_known = match self.segments.at_or_after(ids.start) {
            Some(segment) if segment.ids.start > ids.start => segment.ids.start,
            None => next_resident.map_or(ids.end, |run| run.first),
            Some(_) if self.gathered.awaits(ids.start) => return Fetched::Later,
            Some(_) => match cache.find(queue, ids.start, &self.segments, context) {
                None => return Fetched::Later,
                Some(Ok(run)) => return Fetched::Run(cursor.cut(run, ids, most)),
                Some(Err(next_known)) => next_known,
            },
        };
        let lost = ids.start..next_known.min(ids.end);
        self.note_hole(lost.clone());
        Fetched::Lost(lost)
    }

    pub fn save(&self, machine: &Machine) -> SavedStore {
        let runs = self.resident.values().flat_map(|run| message::parts(run, machine.needed(run.ids())));
        let cleaned = self.cleaning.as_ref().map(|cleaning| cleaning.cleaned);
        SavedStore { end: self.end, cleaned, runs: runs.collect(), segments: self.segments.live().cloned().collect() }
    }

    pub fn resident_bytes(&self) -> usize {
        self.resident_bytes
    }

    /// For what is written from now on.
    pub fn set_codec(&mut self, codec: Codec) {
        self.segments.codec = Some(codec);
    }

    /// How much [`Self::spill`] would take out of memory.
    pub fn spillable_bytes(&self, arrived_before: Millis) -> usize {
        if self.segments.is_writing() {
            return 0;
        }
        let old = self.resident.values().take_while(|run| run.time < arrived_before);
        old.map(|run| RUN_OVERHEAD + run.bytes.len()).sum()
    }

    /// Starts to move the oldest messages to a segment, as many as it has room for.
    pub fn spill(&mut self, queue: QueueId, arrived_before: Millis, machine: &Machine, context: &mut Context) {
        let mut room = context.budget.segment;
        let oldest = self.resident.values().take_while(|run| {
            // A large message gets a file of its own, which no small one can then keep alive.
            let is_large = run.bytes.len() >= context.budget.segment;
            let fits = room > 0 && run.time < arrived_before && (!is_large || room == context.budget.segment);
            room = room.saturating_sub(run.bytes.len().max(1));
            fits
        });
        let runs: Vec<Run> = oldest.flat_map(|run| message::parts(run, machine.needed(run.ids()))).collect();
        self.spilled_below = runs.last().map_or(0, Run::end).max(self.spilled_below);
        self.segments.append(queue, runs, context);
    }

    fn on_loaded(&mut self, wanted: Wanted, found: Option<Found>, now: Millis) {
        // If the file was replaced and deleted meanwhile, finding nothing in it does not mean a loss.
        let is_current = self.segments.at_or_after(wanted.from_id).is_some_and(|it| it.number == wanted.number);
        // Each that asked gets one answer, even if several asked for the same.
        match self.caches().find(|cache| cache.awaits(wanted)) {
            Some(cache) if is_current => cache.on_loaded(wanted, found, now),
            Some(cache) => cache.on_superseded(),
            None => {}
        }
    }

    fn on_written(&mut self, result: Option<Written>, machine: &Machine) {
        self.on_patched(result.is_some());
        let spilled_below = self.segments.on_written(result, machine);
        while let Some((&end, _)) = self.resident.first_key_value().filter(|(_, run)| run.first < spilled_below) {
            self.evict(end);
        }
    }

    fn should_gather(&mut self, id: u64) -> bool {
        let is_on_disk = self.segments.at_or_after(id).is_some_and(|segment| segment.ids.start <= id);
        is_on_disk
            && self.gathered.get(id).is_none()
            && !self.gathered.awaits(id)
            && !self.bookmark.cache.covers(id)
            && self.gathered_for.replace(id) != Some(id)
    }

    fn body_bytes(&self, machine: &Machine) -> u64 {
        let resident = self.resident.values().flat_map(|run| message::parts(run, machine.needed(run.ids())));
        resident.map(|run| message::body_bytes(&run.bytes)).sum::<u64>() + self.segments.body_bytes(machine)
    }
}
