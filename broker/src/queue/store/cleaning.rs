//! Takes a stream's store through a pass of compaction, a few files at a time, while it goes on being written and read.
//!
//! A swept file takes the place of the old ones as any rewritten segment does: they are deleted once a base that names
//! the new one is synced. So a crash leaves the old or the new, and an unfinished pass is simply made again.

use leveret_cluster::raft::Millis;
use serde::{Deserialize, Serialize};

use super::key_map::KeyMap;
use super::segments::Segment;
use super::sweep::{Chore, Outcome, Pass, Task};
use super::{Job, Store};
use crate::engine::Context;
use crate::id_set::IdList;
use crate::ids::QueueId;
use crate::queue::machine::Machine;
use crate::stream::KeySource;

/// The keys of one pass take this many times the size of a segment file.
const KEY_ROOM: usize = 12;
/// After a pass, so that other streams get their turn.
const REST: Millis = 50;
const REST_AFTER_FAILURE: Millis = 2000;

/// How far a replica has cleaned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleaned {
    /// Below this offset no key has two records.
    pub below: u64,
    pub source: KeySource,
    pub first_tombstone: Option<u64>,
    pub at: Option<Millis>,
}

#[derive(Default)]
pub struct Cleaning {
    pub cleaned: Cleaned,
    pub rests_until: Millis,
    under_way: Option<UnderWay>,
}

struct UnderWay {
    task: Task,
    /// The offset from which the task goes on.
    next: u64,
    step: Step,
}

enum Step {
    Ready(Box<Pass>),
    /// With the number of the chore.
    Away(u64),
}

impl Cleaning {
    pub fn new(cleaned: Cleaned) -> Self {
        Self { cleaned, ..Self::default() }
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }

    pub fn give_up(&mut self) {
        self.under_way = None;
    }

    /// For when records from `offset` may have come back, in a copy from a replica that has cleaned less.
    pub(super) fn doubt_from(&mut self, offset: u64) {
        (self.cleaned.below, self.under_way) = (self.cleaned.below.min(offset), None);
    }
}

impl Store {
    /// All below `end` must be in segments.
    pub fn begin_pass(&mut self, end: u64, horizon: u64, context: &Context) {
        let cleaning = self.cleaning.get_or_insert_default();
        let Cleaned { below, source, .. } = cleaning.cleaned;
        let keys = KeyMap::new(KEY_ROOM * context.budget.segment);
        // A tombstone must outlast its key's older records here too, whatever the other replicas have done.
        let pass = Pass { keys, source, end, horizon: horizon.min(below), first_tombstone: None };
        cleaning.under_way = Some(UnderWay { task: Task::Map, next: below, step: Step::Ready(Box::new(pass)) });
    }

    pub fn go_on_cleaning(&mut self, queue: QueueId, machine: &Machine, context: &mut Context) {
        let Some(cleaning) = &mut self.cleaning else { return };
        let Some(UnderWay { task, next, step: Step::Ready(pass) }) = &mut cleaning.under_way else { return };
        let is_left = |next: u64| machine.live.overlaps(next..pass.end.max(next));
        if *task == Task::Map && !is_left(*next) {
            (*task, *next) = (Task::Sweep(self.segments.codec), 0);
        }
        let left =
            self.segments.starting_at(*next).take_while(|segment| segment.ids.start < pass.end && *next < pass.end);
        let room = if *task == Task::Map { 0 } else { context.budget.segment as u64 };
        let files = neighbours(left, room);
        let (Some(first), Some(last)) = (files.first(), files.last()) else {
            // Ids that no file spans are being mended, or written off.
            if *task == Task::Map {
                (cleaning.under_way, cleaning.rests_until) = (None, context.host.now + REST_AFTER_FAILURE);
                return;
            }
            let (now, Pass { end, source, first_tombstone, .. }) = (context.host.now, &**pass);
            cleaning.cleaned =
                Cleaned { below: *end, source: *source, first_tombstone: *first_tombstone, at: Some(now) };
            (cleaning.under_way, cleaning.rests_until) = (None, now + REST);
            return;
        };
        let span = if *task == Task::Map { *next..last.ids.end.min(pass.end) } else { first.ids.start..last.ids.end };
        if *task != Task::Map && !self.segments.leave_alone(&files) {
            return;
        }
        let Some(UnderWay { task, next, step: Step::Ready(pass) }) = cleaning.under_way.take() else { return };
        let (number, ids) = (context.new_segment(), machine.needed(span).collect::<IdList>().into());
        let files = files.iter().map(|segment| (segment.number, segment.size)).collect();
        context.out.jobs.push(Job::Clean(Box::new(Chore { queue, number, pass: *pass, task, files, ids })));
        cleaning.under_way = Some(UnderWay { task, next, step: Step::Away(number) });
    }

    /// `outcome` is `None` if the disk failed.
    pub(super) fn on_cleaned(
        &mut self,
        chore: Chore,
        outcome: Option<Outcome>,
        machine: &Machine,
        context: &mut Context,
    ) {
        let Chore { queue, number, pass, task, files, .. } = chore;
        let cleaning = self.cleaning.get_or_insert_default();
        let Some(UnderWay { mut next, .. }) =
            cleaning.under_way.take_if(|it| matches!(it.step, Step::Away(away) if away == number))
        else {
            return context.delete_when_synced(vec![number]);
        };
        let old: Vec<Segment> = self.segments.starting_at(next).take(files.len()).cloned().collect();
        // Retention or a repair may have got there first, and then the step is taken again. Mapping only reads.
        let is_same =
            |(old, file): (&Segment, &(u64, u64))| old.number == file.0 && (task == Task::Map || old.size == file.1);
        let is_current = old.len() == files.len()
            && old.iter().zip(&files).all(is_same)
            && (task == Task::Map || self.segments.leave_alone(&old));
        match outcome {
            Some(Outcome::Replaced(_)) | None if !is_current => context.delete_when_synced(vec![number]),
            _ if !is_current => {}
            Some(Outcome::Mapped) => next = chore.ids.last_end_through(u64::MAX).unwrap_or(old[0].ids.end),
            Some(Outcome::Unchanged) => next = old[0].ids.end,
            Some(Outcome::Replaced(written)) => {
                next = self.segments.replace(&old, number, chore.ids.count(), written, machine);
                // What was read of the old files must not reach a follower that is catching up.
                self.bookmark.cache = Default::default();
            }
            Some(Outcome::Incomplete) | None => {
                cleaning.rests_until = context.host.now + REST_AFTER_FAILURE;
                context.delete_when_synced(vec![number]);
                return old.iter().for_each(|segment| self.verify(queue, segment.ids.start, context));
            }
        }
        cleaning.under_way = Some(UnderWay { task, next, step: Step::Ready(Box::new(pass)) });
    }
}

/// The first, and as many more as fit into `room` with it.
fn neighbours<'s>(segments: impl Iterator<Item = &'s Segment>, room: u64) -> Vec<Segment> {
    let mut bytes = 0;
    let fits = |(index, segment): &(usize, &Segment)| {
        bytes += segment.bulk();
        *index == 0 || bytes <= room
    };
    segments.enumerate().take_while(fits).map(|(_, segment)| segment.clone()).collect()
}
