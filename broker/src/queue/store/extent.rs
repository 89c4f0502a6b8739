//! What a stream's store holds: how much, and where a time or a size is reached.

use std::collections::btree_map::Entry;

use leveret_cluster::raft::Millis;
use leveret_storage::segment::Wanted;

use super::{Job, Store};
use crate::engine::Context;
use crate::ids::QueueId;
use crate::queue::machine::Machine;

/// A seek only needs the first block that is late enough.
const SEEK_BYTES: usize = 32 << 10;

/// A file that retention has cut into is reckoned pro rata.
#[derive(Default)]
pub struct Extent {
    pub records: u64,
    pub stored_bytes: u64,
    pub raw_bytes: u64,
}

pub(super) fn share(whole: u64, part: u64, of: u64) -> u64 {
    (u128::from(whole) * u128::from(part) / u128::from(of.max(1))) as u64
}

impl Store {
    pub fn extent(&self, machine: &Machine) -> Extent {
        let filed = self
            .segments
            .live()
            .map(|it| (it.ids.clone(), it.count, [it.weight.records, it.size, it.weight.raw_bytes]));
        let resident = self.resident.values().filter(|run| !run.is_gap()).map(|run| {
            let (count, bytes) = (run.count.into(), run.bytes.len() as u64);
            (run.ids(), count, [count, bytes, bytes])
        });
        filed.chain(resident).fold(Extent::default(), |sum, (ids, count, figures)| {
            let live = machine.live.count_within(ids);
            let [records, stored, raw] = figures.map(|whole| share(whole, live, count));
            Extent {
                records: sum.records + records,
                stored_bytes: sum.stored_bytes + stored,
                raw_bytes: sum.raw_bytes + raw,
            }
        })
    }

    /// About the last offset from which the store takes at least `bytes`, or else 0.
    pub fn start_of_newest(&self, mut bytes: u64) -> u64 {
        let resident = self.resident.values().rev().map(|run| (run.ids(), run.count.into(), run.bytes.len() as u64));
        let filed = self.segments.live().rev().map(|it| (it.ids.clone(), it.weight.records, it.size));
        for (ids, records, size) in resident.chain(filed) {
            match bytes.checked_sub(size) {
                Some(left @ 1..) => bytes = left,
                // With gaps, the records may all be at its start.
                _ if records < ids.end - ids.start => return ids.start,
                _ => return ids.start + share(records, size - bytes, size),
            }
        }
        0
    }

    /// The first offset that is not in a segment.
    pub fn filed_below(&self) -> u64 {
        self.resident.values().next().map_or(self.end, |run| run.first)
    }

    pub fn oldest_resident(&self) -> Option<Millis> {
        self.resident.values().next().map(|run| run.time)
    }

    /// The first offset that arrived at `time` or later, or else the end. `None` while the disk is being asked.
    pub fn seek(&mut self, queue: QueueId, time: Millis, context: &mut Context) -> Option<u64> {
        let place = match self.seeks.entry(time) {
            Entry::Occupied(asked) => return *asked.get(),
            Entry::Vacant(place) => place,
        };
        let Some(segment) = self.segments.live().find(|segment| segment.weight.last_time >= time) else {
            return Some(self.resident.values().find(|run| run.time >= time).map_or(self.end, |run| run.first));
        };
        let offset = segment.offset_while(|mark| mark.time < time);
        let wanted = Wanted { offset, from_time: time, ..Wanted::start_of((segment.number, segment.size), SEEK_BYTES) };
        context.out.jobs.push(Job::Seek { queue, wanted });
        *place.insert(None)
    }

    pub(super) fn on_sought(&mut self, wanted: Wanted, found: Option<u64>) {
        match self.segments.live().find(|segment| segment.number == wanted.number) {
            // With a damaged file, starting too early is the lesser evil.
            Some(segment) => self.seeks.insert(wanted.from_time, found.or(Some(segment.ids.start))),
            None => self.seeks.remove(&wanted.from_time),
        };
    }

    /// For when all who waited have had their answers.
    pub fn forget_seeks(&mut self) {
        self.seeks.retain(|_, found| found.is_none());
    }
}
