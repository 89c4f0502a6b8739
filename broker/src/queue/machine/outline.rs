//! What all replicas of a stream agree on besides its records: where its segments end, and its readers' positions.
//!
//! A segment in the settings' sense is a [`Stretch`] of offsets. Each replica cuts its files as suits it.

use std::collections::BTreeMap;

use leveret_cluster::raft::Millis;
use serde::{Deserialize, Serialize};

use crate::message::Run;
use crate::meta::Name;

/// Beyond these, neighbours are joined, which only ever keeps records longer.
const MOST_STRETCHES: usize = 1024;
const MOST_CLEANINGS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StreamCommand {
    /// The first command of every stream.
    Segmenting(Segmenting),
    Roll,
    Position {
        name: Name,
        offset: Option<u64>,
    },
    /// By this time, every replica had cleaned below the offset and had that on its disk.
    Cleaned {
        below: u64,
        time: Millis,
    },
}

/// When a stretch closes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segmenting {
    pub bytes: u64,
    pub age: Millis,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stretch {
    pub end: u64,
    /// As they arrived.
    pub bytes: u64,
    pub first_time: Millis,
    pub last_time: Millis,
}

impl Stretch {
    fn followed_by(self, next: Self) -> Self {
        Self { bytes: self.bytes + next.bytes, first_time: self.first_time, ..next }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub segmenting: Segmenting,
    pub closed: Vec<Stretch>,
    pub active: Option<Stretch>,
    /// Its first offset.
    pub last_batch: u64,
    pub positions: BTreeMap<Name, u64>,
    cleanings: Vec<(u64, Millis)>,
}

impl Outline {
    pub fn apply(&mut self, command: StreamCommand) {
        match command {
            StreamCommand::Segmenting(segmenting) => self.segmenting = segmenting,
            StreamCommand::Roll => self.roll(),
            StreamCommand::Position { name, offset: Some(offset) } => drop(self.positions.insert(name, offset)),
            StreamCommand::Position { name, offset: None } => drop(self.positions.remove(&name)),
            StreamCommand::Cleaned { below, time } => {
                self.cleanings.push((below, time));
                if self.cleanings.len() > MOST_CLEANINGS {
                    let gap = |&index: &usize| self.cleanings[index + 1].1.saturating_sub(self.cleanings[index].1);
                    // The oldest is the next to come due, and must not be put off again and again.
                    self.cleanings.remove((1..MOST_CLEANINGS).min_by_key(gap).unwrap_or(1));
                }
            }
        }
    }

    /// Times never go back, whatever the leaders' clocks do, so that a time can be sought.
    pub fn arrival_time(&self, now: Millis) -> Millis {
        self.active.as_ref().or(self.closed.last()).map_or(now, |newest| now.max(newest.last_time))
    }

    pub fn add(&mut self, run: &Run) {
        if self.active.is_some_and(|active| run.time > active.first_time.saturating_add(self.segmenting.age)) {
            self.roll();
        }
        let new = Stretch { end: run.end(), bytes: run.bytes.len() as u64, first_time: run.time, last_time: run.time };
        let active = self.active.map_or(new, |active| active.followed_by(new));
        (self.active, self.last_batch) = (Some(active), run.first);
        if active.bytes >= self.segmenting.bytes {
            self.roll();
        }
    }

    fn roll(&mut self) {
        self.closed.extend(self.active.take());
        if self.closed.len() > MOST_STRETCHES {
            let joined = |index: usize| self.closed[index].followed_by(self.closed[index + 1]);
            // The newer half stays as it is, since the cleaner counts what is dirty by it.
            let smallest = (0..MOST_STRETCHES / 2).min_by_key(|&index| joined(index).bytes).unwrap_or(0);
            self.closed[smallest] = joined(smallest);
            self.closed.remove(smallest + 1);
        }
    }

    pub fn forget_below(&mut self, first: u64) {
        self.closed.retain(|stretch| stretch.end > first);
    }

    /// The closed stretches that are not wholly below the offset.
    pub fn closed_from(&self, offset: u64) -> &[Stretch] {
        &self.closed[self.closed.partition_point(|stretch| stretch.end <= offset)..]
    }

    /// The last end of a stretch after which at least `bytes` have arrived, or else 0.
    pub fn start_of_newest(&self, bytes: u64) -> u64 {
        let mut later = self.active.map_or(0, |active| active.bytes);
        let is_followed_by_enough = |stretch: &&Stretch| {
            later += stretch.bytes;
            later - stretch.bytes >= bytes
        };
        self.closed.iter().rev().find(is_followed_by_enough).map_or(0, |stretch| stretch.end)
    }

    pub fn cleaned_everywhere_below(&self) -> u64 {
        self.cleanings.last().map_or(0, |&(below, _)| below)
    }

    /// The offset below which tombstones have stayed for long enough by now, and when that next moves on.
    pub fn tombstone_horizon(&self, retention: Millis, now: Millis) -> (u64, Option<Millis>) {
        let due = |&(_, time): &(u64, Millis)| time.saturating_add(retention);
        let (past, coming) = self.cleanings.split_at(self.cleanings.iter().take_while(|it| due(it) <= now).count());
        (past.last().map_or(0, |&(below, _)| below), coming.first().map(due))
    }

    /// About its size in a base record.
    pub fn bytes(&self) -> usize {
        24 * self.closed.len() + 48 * self.positions.len() + 12 * self.cleanings.len()
    }
}
