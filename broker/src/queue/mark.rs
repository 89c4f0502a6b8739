//! Keeps `redelivered` honest on a replicated queue without logging each delivery.
//!
//! The leader delivers only ids below a mark that is already committed, and its successor flags all of those. The mark
//! moves in strides that follow the consumers' appetite, so that few messages are flagged for nothing.

use super::lane::lane_of;
use super::machine::{Command, Machine};

const FIRST_STRIDE: u64 = 64;
const LONGEST_STRIDE: u64 = 1 << 17;

struct Mark {
    proposed: u64,
    stride: u64,
    wanted: Option<u64>,
}

/// One for each lane.
#[derive(Default)]
pub struct Marks {
    lanes: Vec<Mark>,
    /// Somebody is waiting for one to be proposed.
    is_urgent: bool,
}

impl Marks {
    fn of(&mut self, id: u64, machine: &Machine) -> &mut Mark {
        let missing = self.lanes.len()..=lane_of(id);
        self.lanes.extend(missing.map(|lane| Mark {
            proposed: machine.lane(lane).mark,
            stride: FIRST_STRIDE,
            wanted: None,
        }));
        &mut self.lanes[lane_of(id)]
    }

    /// The committed mark holds back `waiting` messages, from `id` on.
    pub fn on_stall(&mut self, id: u64, waiting: u64, machine: &Machine) {
        let mark = self.of(id, machine);
        if id + waiting.min(LONGEST_STRIDE / 2) > mark.proposed {
            mark.stride = (2 * mark.stride).max(2 * waiting).min(LONGEST_STRIDE);
            mark.wanted = Some(id + mark.stride);
            self.is_urgent = true;
        }
    }

    pub fn on_delivered(&mut self, below: u64, machine: &Machine) {
        let mark = self.of(below, machine);
        if mark.wanted.is_none() && below + mark.stride / 2 > mark.proposed {
            mark.wanted = Some(below + mark.stride);
        }
    }

    /// For a leader that will deliver no more.
    pub fn settle_at(&mut self, below: u64, machine: &Machine) {
        let mark = self.of(below, machine);
        mark.wanted = (below < mark.proposed).then_some(below);
        self.is_urgent |= mark.wanted.is_some();
    }

    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub fn take_proposals(&mut self) -> impl Iterator<Item = Command> + '_ {
        self.is_urgent = false;
        self.lanes.iter_mut().filter_map(|mark| {
            mark.proposed = mark.wanted.take()?;
            Some(Command::Mark(mark.proposed))
        })
    }
}
