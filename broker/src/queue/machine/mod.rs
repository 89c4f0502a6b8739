//! The stored state of a queue: one deterministic machine, whether Raft feeds it or its own node does.
//!
//! The leader makes every decision, and the log holds only the facts. So the machine never looks inside a message, and a
//! replica needs no disk to apply an entry.

mod command;
mod keys;
mod outline;
mod schedule;
mod stamps;

use std::collections::BTreeMap;
use std::ops::Range;

use leveret_cluster::raft::Millis;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::command::{Append, Command, Part, Span, Verdicts};
pub use self::keys::Key;
use self::keys::RecentKeys;
pub use self::outline::{Outline, Segmenting, StreamCommand, Stretch};
use self::schedule::Schedule;
pub use self::schedule::deadline;
use self::stamps::Refusals;
pub use self::stamps::{LastStamps, Stamp};
use super::lane::{ids_of, lane_of};
use crate::engine::api::Reason;
use crate::id_set::{IdList, IdSet};
use crate::message::Run;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lane {
    pub next_id: u64,
    /// The ids below it may have been delivered.
    pub mark: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    /// Up to the last one that has been used.
    pub lanes: SmallVec<[Lane; 1]>,
    /// Where the ids of a lane that is not yet used will begin.
    first_counter: u64,
    pub live: IdSet,
    /// The live messages that are dead letters.
    pub outbox: BTreeMap<Reason, IdSet>,
    /// The live messages that count as redelivered from the start.
    pub repeats: IdSet,
    /// How often a live message has come back, where the queue counts that.
    pub returns: BTreeMap<u64, u32>,
    pub dues: Schedule,
    pub expiries: Schedule,
    pub keys: RecentKeys,
    pub dropped: BTreeMap<Reason, u64>,
    pub is_used: bool,
    pub is_sealed: bool,
    pub stamps: LastStamps,
    pub refusals: Refusals,
    pub stream: Option<Box<Outline>>,
}

/// What applying a command means outside the machine.
pub enum Effect {
    /// For the store.
    Added(Run),
    Removed(IdList),
    /// For the leader.
    News(News),
}

pub enum News {
    Arrived { ids: Range<u64>, span: Span, is_repeat: bool },
    Retried { ids: Range<u64>, due: Millis },
    DeadLetters(Reason, Range<u64>),
}

impl Machine {
    pub fn lane(&self, lane: usize) -> Lane {
        let first = ids_of(lane).start + self.first_counter;
        self.lanes.get(lane).copied().unwrap_or(Lane { next_id: first, mark: first })
    }

    pub fn lane_mut(&mut self, lane: usize) -> &mut Lane {
        while self.lanes.len() <= lane {
            self.lanes.push(self.lane(self.lanes.len()));
        }
        &mut self.lanes[lane]
    }

    /// Moves every counter far past any id that an earlier boot can have given out without its reaching the disk.
    pub fn skip_ids(&mut self, boot: u32) {
        let skip = |counter: u64| (counter + (1 << 32)).max(u64::from(boot % (1 << 19)) << 36);
        self.first_counter = skip(self.first_counter);
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let start = ids_of(index).start;
            lane.next_id = start + skip(lane.next_id - start);
        }
    }

    /// A local queue's marks also tell what may have been dead-lettered before a crash. A group's do not.
    pub fn count_marked_as_repeats(&mut self) {
        for (index, lane) in self.lanes.iter().enumerate() {
            self.live.within(ids_of(index).start..lane.mark).for_each(|ids| self.repeats.insert(ids));
        }
    }

    /// Any message may have been delivered.
    pub fn mark_all(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.mark = lane.next_id);
    }

    pub fn apply(&mut self, command: Command, effect: &mut impl FnMut(&Self, Effect)) {
        match command {
            Command::Append(append) => self.append(append, effect),
            Command::Remove(ids) => self.remove(ids, effect),
            Command::Drop { reason, ids, is_dead_letter } => {
                let live: IdList = ids.ranges().flat_map(|ids| self.live.within(ids)).collect();
                let mut fresh = IdSet::from(live);
                // A rejection is repeated if its answer was lost.
                for earlier in self.outbox.values() {
                    ids.ranges().flat_map(|ids| earlier.within(ids)).for_each(|ids| fresh.remove(ids));
                }
                self.count(reason, fresh.count());
                match is_dead_letter {
                    true => fresh.ranges().for_each(|ids| self.doom(reason, ids, effect)),
                    false => self.remove(fresh.to_list(), effect),
                }
            }
            Command::Unroutable(count) => self.count(Reason::Unroutable, count),
            Command::Returned { ids, due } => {
                for ids in ids.ranges().flat_map(|ids| self.live.within(ids)).collect::<IdList>().ranges() {
                    for id in ids.clone() {
                        self.returns.entry(id).and_modify(|count| *count = count.saturating_add(1)).or_insert(1);
                    }
                    if let Some(due) = due {
                        self.dues.add(due, ids.clone());
                        effect(self, Effect::News(News::Retried { ids, due }));
                    }
                }
            }
            Command::Mark(below) => self.lane_mut(lane_of(below)).mark = below,
            Command::Use(is_used) => self.is_used = is_used,
            Command::Seal => self.is_sealed = true,
            Command::Stream(command) => self.stream.get_or_insert_default().apply(command),
        }
    }

    fn append(&mut self, append: Append, effect: &mut impl FnMut(&Self, Effect)) {
        let Append { stamp, answered_below, time, parts, verdicts, mut bytes, .. } = append;
        if self.is_sealed || !self.stamps.admit(stamp) {
            return;
        }
        let time = self.stream.as_ref().map_or(time, |outline| outline.arrival_time(time));
        self.refusals.forget_before(Stamp { number: answered_below, ..stamp });
        let is_repeat = verdicts.as_ref().is_some_and(|verdicts| verdicts.is_repeat);
        if let Some(verdicts) = verdicts {
            verdicts.accepted.into_iter().for_each(|accepted| self.refusals.add(stamp, accepted));
            self.count(Reason::MaxLength, verdicts.refused.into());
            self.count(Reason::Duplicate, verdicts.duplicates.into());
            self.count(Reason::Keyless, verdicts.keyless.into());
            if !verdicts.keys.is_empty() {
                self.keys.add(verdicts.keys, verdicts.keys_until, verdicts.most_keys, time);
            }
        }
        for part in parts {
            let (lane, count) = (self.lane_mut(part.lane.into()), part.spans.iter().map(|span| span.count).sum());
            let run = Run { first: lane.next_id, count, time, bytes: bytes.split_to(part.len as usize) };
            lane.next_id = run.end();
            self.live.insert(run.ids());
            self.stream.iter_mut().for_each(|outline| outline.add(&run));
            if is_repeat {
                self.repeats.insert(run.ids());
            }
            if part.is_overflow {
                self.count(Reason::MaxLength, count.into());
                self.doom(Reason::MaxLength, run.ids(), effect);
            } else {
                let mut first = run.first;
                for span in part.spans {
                    let ids = first..first + u64::from(span.count);
                    first = ids.end;
                    span.due.into_iter().for_each(|due| self.dues.add(due, ids.clone()));
                    span.expires.into_iter().for_each(|expires| self.expiries.add(expires, ids.clone()));
                    effect(self, Effect::News(News::Arrived { ids, span, is_repeat }));
                }
            }
            effect(self, Effect::Added(run));
        }
    }

    fn count(&mut self, reason: Reason, count: u64) {
        if count > 0 {
            *self.dropped.entry(reason).or_default() += count;
        }
    }

    fn doom(&mut self, reason: Reason, ids: Range<u64>, effect: &mut impl FnMut(&Self, Effect)) {
        self.outbox.entry(reason).or_default().insert(ids.clone());
        effect(self, Effect::News(News::DeadLetters(reason, ids)));
    }

    fn remove(&mut self, ids: IdList, effect: &mut impl FnMut(&Self, Effect)) {
        ids.ranges().for_each(|ids| self.forget(ids));
        if let Some((outline, live)) = self.stream.as_mut().zip(self.live.first()) {
            outline.forget_below(live.start);
        }
        effect(self, Effect::Removed(ids));
    }

    pub fn forget(&mut self, ids: Range<u64>) {
        for set in [&mut self.live, &mut self.repeats].into_iter().chain(self.outbox.values_mut()) {
            set.remove(ids.clone());
        }
        if !self.returns.is_empty() {
            self.returns.extract_if(ids, |_, _| true).for_each(drop);
        }
    }

    pub fn has_deadlines(&self) -> bool {
        self.dues.bytes() + self.expiries.bytes() > 0
    }

    /// Forgets the deadlines of messages that are gone, and the delays that the leader has ended. Replicas may do so at
    /// different times, as nothing depends on them.
    pub fn prune_deadlines(&mut self, fired_through: Millis) {
        self.dues.forget_through(fired_through);
        self.dues.prune(&self.live);
        self.expiries.prune(&self.live);
    }

    /// Changes whenever a message is removed.
    pub fn removals(&self) -> u64 {
        let counted =
            |(index, lane): (usize, &Lane)| (lane.next_id - ids_of(index).start).wrapping_sub(self.first_counter);
        self.lanes.iter().enumerate().map(counted).fold(0, u64::wrapping_add).wrapping_sub(self.live.count())
    }

    /// About its size in a base record.
    pub fn bytes(&self) -> usize {
        16 * (self.live.run_count() + self.returns.len())
            + self.dues.bytes()
            + self.expiries.bytes()
            + self.keys.bytes()
            + self.stream.as_ref().map_or(0, |outline| outline.bytes())
    }

    /// The parts of `ids` whose bytes must be kept. A follower that is catching up holds ids that it has yet to assign.
    pub fn needed(&self, ids: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let ahead = ids.start.max(self.lane(lane_of(ids.start)).next_id)..ids.end;
        self.live.within(ids).chain((!ahead.is_empty()).then_some(ahead))
    }
}
