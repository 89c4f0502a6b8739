//! The stores of all of a queue's lanes.

use leveret_cluster::raft::Millis;
use smallvec::SmallVec;

use super::gathered::{FEWEST_RUNS, LONGEST_RUN};
use super::{Done, SavedStore, Store};
use crate::engine::Context;
use crate::id_set::{IdList, IdSet};
use crate::ids::QueueId;
use crate::queue::lane::{ids_of, lane_of};
use crate::queue::machine::Machine;

#[derive(Default)]
pub struct Stores(SmallVec<[Store; 1]>);

impl From<Vec<SavedStore>> for Stores {
    fn from(saved: Vec<SavedStore>) -> Self {
        Self(saved.into_iter().map(Store::from).collect())
    }
}

impl Stores {
    /// The store of the id's lane.
    pub fn of(&mut self, id: u64) -> &mut Store {
        let lane = lane_of(id);
        if self.0.len() <= lane {
            self.0.resize_with(lane + 1, Store::default);
        }
        &mut self.0[lane]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Store> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Store> {
        self.0.iter_mut()
    }

    pub fn collect_all(&mut self, machine: &Machine) {
        self.iter_mut().enumerate().for_each(|(lane, store)| store.collect(ids_of(lane), machine));
    }

    pub fn files(&self) -> impl Iterator<Item = u64> + '_ {
        self.iter().flat_map(|store| store.segments.files())
    }

    pub fn segment_ids(&self) -> impl Iterator<Item = u64> + '_ {
        self.iter().flat_map(|store| store.segments.first_ids())
    }

    /// The files that a base would name now, each with its size.
    pub fn live_files(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        self.iter().flat_map(|store| store.segments.live()).map(|segment| (segment.number, segment.size))
    }

    /// For a new base, which names only the live files.
    pub fn release_dead(&mut self) {
        self.iter_mut().for_each(|store| store.segments.release());
    }

    pub fn take_holes(&mut self) -> IdList {
        let mut all = IdList::default();
        self.iter_mut().for_each(|store| all.extend(store.take_holes().ranges()));
        all
    }

    pub fn resident_bytes(&self) -> usize {
        self.iter().map(|store| store.resident_bytes).sum()
    }

    pub fn listing_bytes(&self) -> usize {
        self.iter().map(|store| store.segments.listing_bytes()).sum()
    }

    pub fn body_bytes(&self, machine: &Machine) -> u64 {
        self.iter().map(|store| store.body_bytes(machine)).sum()
    }

    /// Has `wanted` read ahead if it is scattered.
    pub fn gather(&mut self, queue: QueueId, wanted: &IdSet, context: &mut Context) {
        for (lane, store) in self.iter_mut().enumerate().filter(|_| wanted.run_count() >= FEWEST_RUNS) {
            store.gathered.ask(queue, wanted.within(ids_of(lane)), &store.segments, context);
        }
    }

    /// To be called before the first of `wanted` is read, which then finds the next ones there too.
    pub fn gather_if_scattered(&mut self, queue: QueueId, wanted: &IdSet, context: &mut Context) {
        if wanted.run_count() >= FEWEST_RUNS
            && let Some(first) = wanted.first().filter(|ids| ids.end - ids.start <= LONGEST_RUN)
            && self.of(first.start).should_gather(first.start)
        {
            self.gather(queue, wanted, context);
        }
    }

    pub fn on_done(&mut self, done: Done, machine: &Machine, context: &mut Context) {
        let now = context.host.now;
        match done {
            Done::Loaded { wanted, found, .. } => self.of(wanted.from_id).on_loaded(wanted, found, now),
            Done::Gathered { asked, runs, .. } => {
                if let Some(first) = asked.ranges().next() {
                    self.of(first.start).gathered.on_gathered(&asked, runs, now);
                }
            }
            Done::Written { segment, result, .. } => match self.iter_mut().find(|store| store.segments.writes(segment))
            {
                Some(store) => store.on_written(result, machine),
                // The work of an earlier replica of this queue.
                None => context.delete_when_synced(vec![segment]),
            },
            Done::Verified { segment, ids, found, .. } => self.of(ids.start).on_verified(segment, ids, &found, machine),
            Done::Sought { wanted, found, .. } => self.of(0).on_sought(wanted, found),
            Done::Cleaned { chore, outcome, .. } => self.of(0).on_cleaned(*chore, outcome, machine, context),
            Done::Measured { .. } => {}
        }
    }

    /// Gives back what reading and acknowledging have left behind. Returns when to call again.
    pub fn tidy(&mut self, queue: QueueId, machine: &Machine, context: &mut Context) -> Option<Millis> {
        let now = context.host.now;
        let tidy = |store: &mut Store| {
            [store.expire_bookmarks(now), store.gathered.expire(now), store.segments.tidy(queue, machine, context)]
        };
        self.iter_mut().flat_map(tidy).flatten().min()
    }

    /// Whether a new base would free enough files to be worth its `base_bytes`.
    pub fn wants_base(&self, base_bytes: usize) -> bool {
        self.iter().any(|store| store.segments.wants_base(base_bytes))
    }

    /// The files that the newest base no longer names. With `all`, no base names any.
    pub fn take_released(&mut self, all: bool) -> Vec<u64> {
        self.iter_mut().flat_map(|store| store.segments.take_released(all)).collect()
    }
}
