//! Which segment files a queue has, and when each may go.
//!
//! A file passes from *live* to *dead* when nothing in it is needed, and is *released* by the next base, which no longer
//! names it. It is deleted once that base is synced.

use std::collections::BTreeMap;
use std::ops::Range;

use leveret_cluster::raft::Millis;
use leveret_storage::Codec;
use leveret_storage::segment::Mark;
use serde::{Deserialize, Serialize};

use super::Job;
use super::extent::share;
use super::job::{Weight, Written};
use crate::engine::Context;
use crate::id_set::{IdList, IdSet};
use crate::ids::QueueId;
use crate::message::Run;
use crate::queue::machine::Machine;

const REVIEW_EVERY: Millis = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub number: u64,
    pub size: u64,
    pub ids: Range<u64>,
    /// With the ids of its gaps.
    pub count: u64,
    pub weight: Weight,
    marks: Vec<Mark>,
    /// How many were needed at the last review. A segment that is being drained is not worth rewriting.
    #[serde(skip)]
    needed_before: u64,
}

impl Segment {
    /// `None` without runs.
    pub fn holding(number: u64, size: u64, runs: &[Run]) -> Option<Self> {
        let (ids, count) = (runs.first()?.first..runs.last()?.end(), runs.iter().map(|run| u64::from(run.count)).sum());
        Some(Self { number, size, ids, count, weight: Weight::of(runs), marks: Vec::new(), needed_before: 0 })
    }

    /// What it takes to read all of it, which compression does not lessen.
    pub fn bulk(&self) -> u64 {
        self.size.max(self.weight.raw_bytes)
    }

    /// The offset of the last mark that `is_early`, or else 0.
    pub fn offset_while(&self, is_early: impl Fn(&Mark) -> bool) -> u64 {
        self.marks.iter().take_while(|mark| is_early(mark)).last().map_or(0, |mark| mark.offset)
    }

    pub fn mean_message_bytes(&self) -> usize {
        (self.size / self.count.max(1)) as usize
    }

    fn needed(&self, machine: &Machine) -> u64 {
        machine.needed(self.ids.clone()).map(|ids| ids.end - ids.start).sum()
    }
}

struct Writing {
    /// As it will be, but for its size and the bodies being added.
    segment: Segment,
    /// The key of the segment that it extends or replaces, which must stay until then.
    supersedes: Option<u64>,
}

#[derive(Default)]
pub struct Segments {
    /// Keyed by the end of their ids.
    live: BTreeMap<u64, Segment>,
    /// The file that takes more. None from before a restart does, since its end may be torn.
    open: Option<u64>,
    writing: Option<Box<Writing>>,
    dead: Vec<u64>,
    dead_bytes: u64,
    released: Vec<u64>,
    is_changed: bool,
    review_at: Option<Millis>,
    /// Of a stream.
    pub codec: Option<Codec>,
}

impl From<Vec<Segment>> for Segments {
    fn from(segments: Vec<Segment>) -> Self {
        Self { live: segments.into_iter().map(|segment| (segment.ids.end, segment)).collect(), ..Self::default() }
    }
}

impl Segments {
    pub fn at_or_after(&self, id: u64) -> Option<&Segment> {
        self.starting_at(id).next()
    }

    pub fn starting_at(&self, id: u64) -> impl Iterator<Item = &Segment> {
        self.live.range(id + 1..).map(|(_, segment)| segment)
    }

    pub fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    pub fn files(&self) -> impl Iterator<Item = u64> + '_ {
        let live = self.live.values().map(|segment| segment.number);
        live.chain(self.dead.iter().chain(&self.released).copied())
    }

    pub fn first_ids(&self) -> impl Iterator<Item = u64> + '_ {
        self.live.values().map(|segment| segment.ids.start)
    }

    pub fn body_bytes(&self, machine: &Machine) -> u64 {
        self.live.values().map(|segment| share(segment.weight.body_bytes, segment.needed(machine), segment.count)).sum()
    }

    pub fn collect(&mut self, ids: Range<u64>, machine: &Machine) {
        let mut after = ids.start;
        while let Some(segment) = self.at_or_after(after).filter(|segment| segment.ids.start < ids.end) {
            after = segment.ids.end;
            let is_in_use = self.writing.as_ref().is_some_and(|writing| writing.supersedes == Some(after));
            if !is_in_use && machine.needed(segment.ids.clone()).next().is_none() {
                self.bury(after);
            }
            self.is_changed = true;
        }
    }

    fn bury(&mut self, key: u64) {
        if let Some(segment) = self.live.remove(&key) {
            self.dead.push(segment.number);
            self.dead_bytes += segment.size;
        }
    }

    /// About what a stream's files add to a base record. It keeps them for long, and may have very many.
    pub fn listing_bytes(&self) -> usize {
        self.codec.map_or(0, |_| 160 * self.live.len())
    }

    pub fn wants_base(&self, base_bytes: usize) -> bool {
        !self.dead.is_empty() && self.dead_bytes >= base_bytes as u64
    }

    pub fn live(&self) -> impl DoubleEndedIterator<Item = &Segment> {
        self.live.values()
    }

    pub fn release(&mut self) {
        self.released.append(&mut self.dead);
        self.dead_bytes = 0;
    }

    pub fn take_released(&mut self, all: bool) -> Vec<u64> {
        if all {
            self.release();
        }
        std::mem::take(&mut self.released)
    }

    pub fn append(&mut self, queue: QueueId, runs: Vec<Run>, context: &mut Context) {
        let (Some(first), Some(last), None) = (runs.first(), runs.last(), &self.writing) else { return };
        let has_room =
            |segment: &&Segment| Some(segment.number) == self.open && segment.bulk() < context.budget.segment as u64;
        let extended =
            self.live.values().next_back().filter(|it| has_room(it) && first.bytes.len() < context.budget.segment);
        let mut segment = extended.cloned().unwrap_or_else(|| Segment {
            number: context.new_segment(),
            size: 0,
            ids: first.ids(),
            count: 0,
            weight: Weight::default(),
            marks: Vec::new(),
            needed_before: 0,
        });
        segment.ids.end = last.end();
        segment.count += runs.iter().map(|run| u64::from(run.count)).sum::<u64>();
        self.open = Some(segment.number);
        context.write_segment(Job::Append {
            queue,
            segment: segment.number,
            size: segment.size,
            runs,
            codec: self.codec,
        });
        self.writing = Some(Box::new(Writing { supersedes: extended.map(|old| old.ids.end), segment }));
    }

    pub fn writes(&self, number: u64) -> bool {
        self.writing.as_ref().is_some_and(|writing| writing.segment.number == number)
    }

    /// `result` is `None` if the write failed. Returns the id below which all is now in segments.
    pub fn on_written(&mut self, result: Option<Written>, machine: &Machine) -> u64 {
        let Some(Writing { segment, supersedes }) = self.writing.take().map(|writing| *writing) else { return 0 };
        let (number, is_written) = (segment.number, result.is_some());
        let old = supersedes.and_then(|key| self.live.get(&key)).cloned();
        let is_extension = old.as_ref().is_some_and(|old| old.number == number);
        let around = old.as_ref().map_or(segment.ids.clone(), |old| old.ids.start..old.ids.end.max(segment.ids.end));
        match (result, old) {
            (None, _) if is_extension => {}
            (None, _) => self.released.push(number),
            (Some(Written { size, weight, marks }), old) => {
                match old {
                    Some(old) if is_extension => drop(self.live.remove(&old.ids.end)),
                    Some(old) => {
                        self.bury(old.ids.end);
                        // There may be more to rewrite.
                        self.review_at = Some(0);
                    }
                    None => {}
                }
                self.live.insert(
                    segment.ids.end,
                    Segment {
                        size,
                        weight: segment.weight.plus(weight),
                        marks: [&segment.marks[..], &marks].concat(),
                        ..segment.clone()
                    },
                );
            }
        }
        self.collect(around, machine);
        if is_written { segment.ids.end } else { 0 }
    }

    /// Starts to copy what is needed of a segment to a new file, but for the messages in `patch`, which come from there.
    pub fn rewrite(&mut self, queue: QueueId, old: Segment, patch: Vec<Run>, machine: &Machine, context: &mut Context) {
        let (number, count) = (context.new_segment(), old.needed(machine));
        let mut keep = IdSet::from(machine.needed(old.ids.clone()).collect::<IdList>());
        patch.iter().for_each(|run| keep.remove(run.ids()));
        context.write_segment(Job::Rewrite {
            queue,
            segment: number,
            old: (old.number, old.size),
            keep,
            patch,
            codec: self.codec,
        });
        let supersedes = Some(old.ids.end);
        self.writing = Some(Box::new(Writing {
            segment: Segment { number, size: 0, count, weight: Weight::default(), marks: Vec::new(), ..old },
            supersedes,
        }));
    }

    /// Adds no more to these. False while one of them is being written to or rewritten.
    pub fn leave_alone(&mut self, segments: &[Segment]) -> bool {
        self.open.take_if(|open| segments.iter().any(|segment| segment.number == *open));
        let busy = self.writing.as_ref().and_then(|writing| writing.supersedes);
        segments.iter().all(|segment| Some(segment.ids.end) != busy)
    }

    /// Puts a new file with `count` ids in the place of neighbours. Returns where their ids end.
    pub fn replace(&mut self, old: &[Segment], number: u64, count: u64, written: Written, machine: &Machine) -> u64 {
        let (ids, Written { size, weight, marks }) = (old[0].ids.start..old[old.len() - 1].ids.end, written);
        old.iter().for_each(|segment| self.bury(segment.ids.end));
        self.live.insert(ids.end, Segment { number, size, ids: ids.clone(), count, weight, marks, needed_before: 0 });
        self.collect(ids.clone(), machine);
        ids.end
    }

    /// Rewrites a segment that is mostly dead and no longer being drained.
    pub fn tidy(&mut self, queue: QueueId, machine: &Machine, context: &mut Context) -> Option<Millis> {
        // The end of the write runs the queue again.
        if self.writing.is_some() {
            return None;
        }
        let now = context.host.now;
        if self.review_at.take_if(|due| *due <= now).is_some() {
            self.is_changed = false;
            let mut sparse = None;
            for segment in self.live.values_mut().filter(|segment| segment.size > context.budget.segment as u64 / 32) {
                let needed = segment.needed(machine);
                if needed > 0 && needed * 4 < segment.count {
                    self.is_changed = true;
                    if needed * 10 >= std::mem::replace(&mut segment.needed_before, needed) * 9 {
                        sparse.get_or_insert(segment.clone());
                    }
                } else {
                    segment.needed_before = needed;
                }
            }
            if let Some(old) = sparse {
                self.rewrite(queue, old, Vec::new(), machine, context);
            }
            // However small they are, dead files have now waited long enough for a base.
            if !self.dead.is_empty() {
                (self.dead_bytes, self.is_changed) = (u64::MAX / 2, true);
            }
        }
        if self.is_changed {
            self.review_at.get_or_insert(now + REVIEW_EVERY);
        }
        self.review_at
    }
}
