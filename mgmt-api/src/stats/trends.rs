//! What has lately happened to the queues that this node leads. Nothing here does I/O or reads a clock.
//!
//! A sum of the nodes' histories would not do: when a leader dies, its queues would seem to have grown from nothing.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use leveret_broker::engine::api::{QueueStatus, Reason};
use leveret_broker::ids::QueueId;
use serde::{Deserialize, Serialize};

use super::series::Second;

const SPAN: Second = 60;

#[derive(Default)]
pub struct Trends {
    /// The oldest first: the last reading from before the span, and those since that differ from the one before.
    readings: HashMap<QueueId, VecDeque<Reading>>,
    /// The highest id that existed at the last round. A queue above it was empty then.
    newest_queue: Option<QueueId>,
}

#[derive(Default)]
struct Reading {
    at: Second,
    ready: u64,
    dropped: BTreeMap<Reason, u64>,
}

/// Over the last minute, or for as long as the queue has had this leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    /// Of its ready messages.
    pub growth: u64,
    pub dropped: BTreeMap<Reason, u64>,
}

impl Trends {
    /// `census` has the queues that this node leads, and `newest_queue` the highest id from before it was taken.
    pub fn note(&mut self, now: Second, census: &[(QueueId, QueueStatus)], newest_queue: QueueId) {
        let mut earlier = std::mem::take(&mut self.readings);
        for (id, QueueStatus { ready, dropped, .. }) in census {
            let is_new = self.newest_queue.is_some_and(|newest| *id > newest);
            let mut readings = earlier.remove(id).unwrap_or_else(|| VecDeque::with_capacity(1));
            if readings.is_empty() && is_new {
                readings.push_back(Reading::default());
            }
            if readings.back().is_none_or(|last| (last.ready, &last.dropped) != (*ready, dropped)) {
                readings.push_back(Reading { at: now, ready: *ready, dropped: dropped.clone() });
            }
            while readings.get(1).is_some_and(|next| now.abs_diff(next.at) >= SPAN) {
                readings.pop_front();
            }
            self.readings.insert(*id, readings);
        }
        self.newest_queue = self.newest_queue.max(Some(newest_queue));
    }

    /// Of the queues that have grown, or dropped anything.
    pub fn all(&self) -> impl Iterator<Item = (QueueId, Trend)> {
        self.readings.iter().filter_map(|(id, readings)| {
            let (first, last) = readings.front().zip(readings.back())?;
            let since = |(reason, count): (&Reason, &u64)| {
                let count = count.saturating_sub(first.dropped.get(reason).copied().unwrap_or(0));
                (count > 0).then_some((*reason, count))
            };
            let dropped = last.dropped.iter().filter_map(since).collect();
            let trend = Trend { growth: last.ready.saturating_sub(first.ready), dropped };
            (trend != Trend::default()).then_some((*id, trend))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::survey::tests::status;

    /// Each round is a time, and the ready and expired messages of queue 5. Returns its growth and drops.
    fn after(newest_at_first: u64, rounds: &[(Second, u64, u64)]) -> Option<(u64, u64)> {
        let mut trends = Trends::default();
        trends.note(1000, &[], QueueId(newest_at_first));
        for &(at, ready, expired) in rounds {
            let status = QueueStatus { ready, dropped: [(Reason::Expired, expired)].into(), ..status() };
            trends.note(1000 + at, &[(QueueId(5), status)], QueueId(5));
        }
        trends.all().next().map(|(_, trend)| (trend.growth, trend.dropped.values().sum()))
    }

    #[test]
    fn a_new_queue_counts_from_nothing_and_an_inherited_one_from_what_it_had() {
        assert_eq!(after(4, &[(5, 70, 3)]), Some((70, 3)));
        assert_eq!(after(5, &[(5, 70, 3)]), None);
        assert_eq!(after(5, &[(5, 70, 3), (10, 72, 4)]), Some((2, 1)));
    }

    #[test]
    fn a_change_is_forgotten_after_a_minute() {
        assert_eq!(after(4, &[(5, 70, 3), (60, 70, 3)]), Some((70, 3)));
        assert_eq!(after(4, &[(5, 70, 3), (65, 70, 3)]), None);
        assert_eq!(after(4, &[(5, 70, 3), (30, 60, 9), (65, 60, 9)]), Some((0, 6)));
    }
}
