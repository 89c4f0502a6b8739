//! What lets a node repeat a request without its taking effect twice.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::ids::{NodeId, Origin};

/// Identifies a request that its node repeats until it is answered. A node numbers its requests upwards and sends them
/// in order, so one that is not above the last has been seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub origin: Origin,
    pub number: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LastStamps(BTreeMap<NodeId, Stamp>);

impl LastStamps {
    pub fn has_seen(&self, stamp: Stamp) -> bool {
        self.0.get(&stamp.origin.node).is_some_and(|&last| last >= stamp)
    }

    /// False for a repeat.
    pub fn admit(&mut self, stamp: Stamp) -> bool {
        let is_new = !self.has_seen(stamp);
        if is_new {
            self.0.insert(stamp.origin.node, stamp);
        }
        is_new
    }
}

/// The batches that a full queue took only the start of, so that a repeat gets the same answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Refusals(BTreeMap<NodeId, VecDeque<(Stamp, u32)>>);

impl Refusals {
    pub fn add(&mut self, stamp: Stamp, accepted: u32) {
        self.0.entry(stamp.origin.node).or_default().push_back((stamp, accepted));
    }

    pub fn forget_before(&mut self, stamp: Stamp) {
        if let Some(refusals) = self.0.get_mut(&stamp.origin.node) {
            refusals.drain(..refusals.partition_point(|(refused, _)| *refused < stamp));
        }
    }

    /// Each as the batch's number and how many of its messages were accepted.
    pub fn among(&self, origin: Origin, numbers: RangeInclusive<u64>) -> Vec<(u64, u32)> {
        let Some(refusals) = self.0.get(&origin.node) else { return Vec::new() };
        let [first, last] = [*numbers.start(), *numbers.end()].map(|number| Stamp { origin, number });
        let from_first = refusals.range(refusals.partition_point(|(stamp, _)| *stamp < first)..);
        from_first.take_while(|(stamp, _)| *stamp <= last).map(|&(stamp, accepted)| (stamp.number, accepted)).collect()
    }
}
