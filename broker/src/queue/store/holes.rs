//! The messages that a store should have and cannot read, and putting copies in their place.

use std::ops::Range;

use super::{Job, Store};
use crate::engine::Context;
use crate::id_set::{IdList, IdSet};
use crate::ids::QueueId;
use crate::message::{self, Run};
use crate::queue::machine::Machine;

#[derive(Default)]
pub struct Holes {
    ids: IdSet,
    /// Those that the write under way will fill.
    patched: IdList,
}

impl Store {
    pub(super) fn note_hole(&mut self, ids: Range<u64>) {
        self.holes.get_or_insert_default().ids.insert(ids);
    }

    /// Has the segment with this id read, if it is still there.
    pub fn verify(&self, queue: QueueId, id: u64, context: &mut Context) {
        if let Some(segment) = self.segments.at_or_after(id).filter(|segment| segment.ids.start <= id) {
            context.out.jobs.push(Job::Verify {
                queue,
                segment: (segment.number, segment.size),
                ids: segment.ids.clone(),
            });
        }
    }

    pub(super) fn on_verified(&mut self, segment: u64, ids: Range<u64>, found: &IdList, machine: &Machine) {
        if self.segments.at_or_after(ids.start).is_some_and(|now| now.number == segment) {
            let mut missing = IdSet::from(machine.live.within(ids).collect::<IdList>());
            missing.remove_all(found);
            missing.ranges().for_each(|ids| self.note_hole(ids));
        }
    }

    /// Those of the first segment that has any.
    pub fn first_holes(&mut self, machine: &Machine) -> Option<IdList> {
        let holes = self.holes.as_mut()?;
        holes.ids = holes.ids.ranges().flat_map(|ids| machine.live.within(ids)).collect::<IdList>().into();
        let Some(first) = holes.ids.first() else {
            self.holes = None;
            return None;
        };
        let end = self.segments.at_or_after(first.start).map_or(first.end, |segment| segment.ids.end);
        Some(holes.ids.within(first.start..end).collect())
    }

    pub(super) fn take_holes(&mut self) -> IdList {
        self.holes.take().map(|holes| holes.ids.to_list()).unwrap_or_default()
    }

    pub fn is_writing(&self) -> bool {
        self.segments.is_writing()
    }

    pub fn is_patching(&self) -> bool {
        self.holes.as_ref().is_some_and(|holes| !holes.patched.is_empty())
    }

    /// Takes what it lacks of `runs`. No write may be under way.
    pub fn patch(&mut self, queue: QueueId, runs: Vec<Run>, machine: &Machine, context: &mut Context) {
        let old = runs.first().and_then(|run| self.segments.at_or_after(run.first)).cloned();
        let (Some(holes), Some(old)) = (&mut self.holes, old) else { return };
        let lacking = |run: &Run| holes.ids.within(run.first.max(old.ids.start)..run.end().min(old.ids.end));
        let patch: Vec<Run> = runs.iter().flat_map(|run| message::parts(run, lacking(run))).collect();
        if !patch.is_empty() {
            holes.patched = patch.iter().map(Run::ids).collect();
            self.segments.rewrite(queue, old, patch, machine, context);
        }
    }

    pub(super) fn on_patched(&mut self, is_written: bool) {
        let Some(holes) = &mut self.holes else { return };
        let patched = std::mem::take(&mut holes.patched);
        if is_written && !patched.is_empty() {
            holes.ids.remove_all(&patched);
            // They remember which ids the old file lacked.
            self.caches().for_each(|cache| *cache = Default::default());
            if let Some((cleaning, first)) = self.cleaning.as_mut().zip(patched.ranges().next()) {
                cleaning.doubt_from(first.start);
            }
        }
    }
}
