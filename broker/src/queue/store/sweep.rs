//! The work of compaction, on a thread of its own: finding each key's newest record, and copying files without the rest.
//!
//! A removed record leaves a gap, a run without bytes. So every id stays accounted for, and a missing one is damage.

use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use leveret_storage::{Codec, Disk, Error};

use super::job::{Written, append, scan};
use super::key_map::{KeyMap, Keyed};
use crate::id_set::IdSet;
use crate::ids::QueueId;
use crate::message::{self, Message, Run};
use crate::stream::{KeySource, is_tombstone};

/// One round of cleaning, which goes back and forth between the store and the thread.
pub struct Pass {
    pub keys: KeyMap,
    pub source: KeySource,
    /// Where `keys` ends, or is to end. What follows is left alone.
    pub end: u64,
    /// Tombstones below this offset go.
    pub horizon: u64,
    /// The oldest that has been kept.
    pub first_tombstone: Option<u64>,
}

pub struct Chore {
    pub queue: QueueId,
    /// Also the number of the file that a sweep writes.
    pub number: u64,
    pub pass: Pass,
    pub task: Task,
    /// The numbers and sizes of neighbouring segments.
    pub files: Vec<(u64, u64)>,
    /// What is wanted of them.
    pub ids: IdSet,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Map,
    Sweep(Option<Codec>),
}

pub enum Outcome {
    /// If the keys have no more room, the pass's `end` has been lowered.
    Mapped,
    Unchanged,
    Replaced(Written),
    /// The files lack some of the ids.
    Incomplete,
}

impl Chore {
    pub(super) fn run(&mut self, disk: &dyn Disk) -> Result<Outcome, Error> {
        let (mut seen, mut survivors, mut is_full) = (0, Survivors::default(), false);
        for &file in &self.files {
            scan(disk, file, &self.ids, |run| {
                seen += u64::from(run.count);
                match self.task {
                    Task::Map => is_full = !self.pass.map(&run),
                    Task::Sweep(_) => self.pass.sift(&run, &mut survivors),
                }
                if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        let wanted = if is_full { self.ids.count_within(0..self.pass.end) } else { self.ids.count() };
        Ok(match self.task {
            _ if seen < wanted => Outcome::Incomplete,
            Task::Map => Outcome::Mapped,
            Task::Sweep(_) if !survivors.has_lost && self.files.len() == 1 => Outcome::Unchanged,
            Task::Sweep(codec) => {
                Outcome::Replaced(append(disk, self.queue, (self.number, 0), &survivors.runs, codec)?)
            }
        })
    }
}

impl Pass {
    fn keys_of<'r>(&self, run: &'r Run, is_wanted: impl Fn(u64) -> bool) -> Vec<Keyed<'r>> {
        let records = (run.first..).zip(message::messages(&run.bytes)).take_while(|(offset, _)| is_wanted(*offset));
        records.filter_map(|(offset, it)| Some(self.keys.hashed(offset, self.source.key_of(&it.head)?))).collect()
    }

    /// False once there is no more room.
    fn map(&mut self, run: &Run) -> bool {
        let refused = self.keys_of(run, |_| true).into_iter().find(|keyed| !self.keys.insert(keyed));
        refused.inspect(|keyed| self.end = keyed.offset).is_none()
    }

    /// Of a record that is the newest of its key.
    fn keeps(&mut self, offset: u64, Message { head, .. }: &Message) -> bool {
        // Once one is known to stay, so do all that follow.
        if self.first_tombstone.is_none()
            && offset < self.end
            && is_tombstone(head)
            && self.source.key_of(head).is_some()
        {
            self.first_tombstone = (offset >= self.horizon).then_some(offset);
            return offset >= self.horizon;
        }
        true
    }

    fn sift(&mut self, run: &Run, survivors: &mut Survivors) {
        let mut outdated = self.keys_of(run, |offset| self.keys.is_before(offset));
        outdated.retain(|keyed| self.keys.contains(keyed));
        let mut outdated = outdated.into_iter().peekable();
        // The stretch of records with one fate that is being passed: where it begins, and whether it stays.
        let (mut first, mut start, mut is_kept) = (run.first, 0, true);
        let (mut offset, mut rest) = (run.first, &run.bytes[..]);
        while let Some((message, following)) = Message::split(rest) {
            let at = run.bytes.len() - rest.len();
            let is_outdated =
                outdated.next_if(|keyed| keyed.offset == offset).is_some() || self.keys.is_outdated(offset);
            if (!is_outdated && self.keeps(offset, &message)) != is_kept {
                survivors.add(run, first..offset, is_kept.then_some(start..at));
                (first, start, is_kept) = (offset, at, !is_kept);
            }
            (offset, rest) = (offset + 1, following);
        }
        survivors.add(run, first..run.end(), is_kept.then_some(start..run.bytes.len()));
    }
}

#[derive(Default)]
struct Survivors {
    runs: Vec<Run>,
    has_lost: bool,
}

impl Survivors {
    /// Some ids of `run`, and which of its bytes they are if they stay.
    fn add(&mut self, run: &Run, ids: Range<u64>, kept: Option<Range<usize>>) {
        self.has_lost |= kept.is_none();
        let bytes = kept.map_or(Bytes::new(), |kept| run.bytes.slice(kept));
        let count = (ids.end - ids.start) as u32;
        match self.runs.last_mut() {
            _ if count == 0 => {}
            Some(last)
                if last.is_gap()
                    && bytes.is_empty()
                    && last.end() == ids.start
                    && last.count.checked_add(count).is_some() =>
            {
                (last.count, last.time) = (last.count + count, run.time);
            }
            _ => self.runs.push(Run { first: ids.start, count, time: run.time, bytes }),
        }
    }
}
