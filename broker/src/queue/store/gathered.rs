//! Single messages picked out of whole segments, for when the next ones to deliver are scattered over the backlog.
//!
//! That is so for delays and expiries in random order. One pass over a segment for all that is wanted from it costs far
//! less than a search for each.

use std::collections::BTreeMap;
use std::ops::Range;

use leveret_cluster::raft::Millis;

use super::segments::Segments;
use super::{Job, RUN_OVERHEAD};
use crate::engine::Context;
use crate::id_set::{IdList, IdSet};
use crate::ids::QueueId;
use crate::message::Run;

/// Longer runs, and fewer, are read in order well enough.
pub const LONGEST_RUN: u64 = 64;
pub const FEWEST_RUNS: usize = 32;
const KEPT_FOR: Millis = 3000;

#[derive(Default)]
pub struct Gathered {
    /// Keyed by the id after each.
    runs: BTreeMap<u64, Run>,
    bytes: usize,
    /// What the jobs that are under way were asked for.
    awaited: IdSet,
    used_at: Millis,
}

impl Gathered {
    pub fn get(&self, id: u64) -> Option<&Run> {
        self.runs.range(id + 1..).next().map(|(_, run)| run).filter(|run| run.first <= id)
    }

    pub fn awaits(&self, id: u64) -> bool {
        self.awaited.overlaps(id..id + 1)
    }

    /// Lets go of the runs that end within `ids`.
    pub fn release(&mut self, ids: Range<u64>) {
        if !self.runs.is_empty() {
            let released = self.runs.extract_if(ids.start + 1..=ids.end, |_, _| true);
            self.bytes -= released.map(|(_, run)| RUN_OVERHEAD + run.bytes.len()).sum::<usize>();
        }
    }

    /// Asks for the short and light runs among the first of `wanted`, which must be of one lane.
    pub fn ask(
        &mut self,
        queue: QueueId,
        wanted: impl Iterator<Item = Range<u64>>,
        segments: &Segments,
        context: &mut Context,
    ) {
        let mut room = (2 * context.budget.segment).saturating_sub(self.bytes);
        let mut by_segment = BTreeMap::<_, (IdList, usize)>::new();
        for ids in wanted.take(room / RUN_OVERHEAD).filter(|ids| ids.end - ids.start <= LONGEST_RUN) {
            let Some(segment) = segments.at_or_after(ids.start) else { break };
            let bytes = (ids.end - ids.start) as usize * segment.mean_message_bytes();
            let is_light = bytes <= context.budget.chunk / 4;
            let Some(left) = room.checked_sub(RUN_OVERHEAD + bytes).filter(|_| is_light) else { break };
            if segment.ids.start <= ids.start && self.get(ids.start).is_none() && !self.awaited.overlaps(ids.clone()) {
                let (asked, expected) = by_segment.entry((segment.number, segment.size)).or_default();
                asked.push(ids.start..ids.end.min(segment.ids.end));
                (*expected, room) = (*expected + bytes, left);
            }
        }
        for (segment, (ids, expected)) in by_segment {
            self.awaited.insert_all(&ids);
            context.out.jobs.push(Job::Gather { queue, segment, ids, max_bytes: 2 * expected });
        }
    }

    pub fn on_gathered(&mut self, asked: &IdList, runs: Vec<Run>, now: Millis) {
        self.awaited.remove_all(asked);
        self.used_at = now;
        for run in runs {
            self.release(run.ids());
            self.bytes += RUN_OVERHEAD + run.bytes.len();
            self.runs.insert(run.end(), run);
        }
    }

    pub fn expire(&mut self, now: Millis) -> Option<Millis> {
        if self.used_at + KEPT_FOR <= now {
            (self.runs, self.bytes) = (BTreeMap::new(), 0);
        }
        (!self.runs.is_empty()).then_some(self.used_at + KEPT_FOR)
    }
}
