//! Rates, measured between two readings of a queue's counters. Requests take the readings: nothing runs between them.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use leveret_broker::engine::api::{QueueStatus, Traffic};
use leveret_broker::ids::{Origin, QueueId};
use leveret_broker::meta::Topology;
use serde_json::json;

use crate::tables::Object;

/// However often a queue is asked about, its rate spans at least this, once it has been watched for so long.
const SHORTEST_SPAN: Duration = Duration::from_secs(1);
/// With fewer queues remembered, the deleted ones are not worth looking for.
const FIRST_SWEEP: usize = 1024;

/// As RabbitMQ names the counters in `message_stats`.
const NAMES: [&str; 4] = ["publish", "deliver_get", "redeliver", "ack"];
type Counts = [u64; NAMES.len()];
type Rates = [f64; NAMES.len()];

static MEMORY: Mutex<Memory> = Mutex::new(Memory { queues: BTreeMap::new(), sweep_at: FIRST_SWEEP });

/// Two readings for each queue, and for at most as many deleted ones again.
struct Memory {
    queues: BTreeMap<QueueId, History>,
    sweep_at: usize,
}

struct History {
    older: Reading,
    newer: Reading,
}

#[derive(Clone, Copy)]
struct Reading {
    /// The runs of this node and of the queue's leader. Counts from different ones cannot be compared.
    source: [Option<Origin>; 2],
    at: Instant,
    counts: Counts,
}

#[derive(Clone, Copy, Default)]
pub struct MessageStats {
    counts: Counts,
    /// `None` at the first reading.
    rates: Option<Rates>,
}

impl MessageStats {
    pub fn measure(asker: Origin, topology: &Topology, queue: QueueId, status: &QueueStatus) -> Self {
        let Traffic { published, delivered, redelivered, acknowledged } = status.traffic;
        let counts = [published, delivered, redelivered, acknowledged];
        let leader = topology.member(status.leader).map(|member| Origin { node: member.id, boot: member.boot });
        let mut memory = MEMORY.lock().unwrap_or_else(PoisonError::into_inner);
        let rates = memory.record(queue, Reading { source: [Some(asker), leader], at: Instant::now(), counts });
        memory.forget(|queue| topology.was_deleted(queue));
        Self { counts, rates }
    }

    /// The rate of a sum covers the queues that have one.
    pub fn plus(self, other: Self) -> Self {
        let both = self.rates.zip(other.rates).map(|(a, b)| std::array::from_fn(|at| a[at] + b[at]));
        let counts = std::array::from_fn(|at| self.counts[at] + other.counts[at]);
        Self { counts, rates: both.or(self.rates).or(other.rates) }
    }

    pub fn to_json(self) -> Object {
        let mut fields = Object::new();
        for (at, name) in NAMES.into_iter().enumerate() {
            fields.insert(name.into(), self.counts[at].into());
            if let Some(rates) = self.rates {
                fields.insert(format!("{name}_details"), json!({ "rate": (rates[at] * 10.0).round() / 10.0 }));
            }
        }
        fields
    }
}

impl Memory {
    fn record(&mut self, queue: QueueId, reading: Reading) -> Option<Rates> {
        let Some(history) = self.queues.get_mut(&queue).filter(|history| reading.continues(&history.newer)) else {
            self.queues.insert(queue, History { older: reading, newer: reading });
            return None;
        };
        if reading.at - history.newer.at >= SHORTEST_SPAN {
            *history = History { older: history.newer, newer: reading };
        }
        let (base, seconds) = (history.older.counts, (reading.at - history.older.at).as_secs_f64());
        (seconds > 0.0).then(|| std::array::from_fn(|at| (reading.counts[at] - base[at]) as f64 / seconds))
    }

    fn forget(&mut self, is_deleted: impl Fn(QueueId) -> bool) {
        if self.queues.len() >= self.sweep_at {
            self.queues.retain(|queue, _| !is_deleted(*queue));
            self.sweep_at = FIRST_SWEEP.max(2 * self.queues.len());
        }
    }
}

impl Reading {
    fn continues(&self, earlier: &Self) -> bool {
        self.source == earlier.source && self.counts.iter().zip(earlier.counts).all(|(now, then)| *now >= then)
    }
}

#[cfg(test)]
mod tests {
    use leveret_broker::ids::NodeId;

    use super::*;

    fn memory() -> Memory {
        Memory { queues: BTreeMap::new(), sweep_at: FIRST_SWEEP }
    }

    #[test]
    fn a_rate_needs_two_readings_of_one_counter() {
        let (mut memory, start) = (memory(), Instant::now());
        for (milliseconds, boot, published, expected) in [
            (0, 1, 100, None),
            (500, 1, 110, Some(20.0)),
            (2000, 1, 300, Some(100.0)),
            // Too soon after the last to be measured against it.
            (2500, 1, 300, Some(80.0)),
            (4000, 1, 300, Some(0.0)),
            (5000, 1, 7, None),
            (6000, 2, 900, None),
            (7000, 2, 905, Some(5.0)),
        ] {
            let (source, at) =
                ([Some(Origin { node: NodeId(1), boot }); 2], start + Duration::from_millis(milliseconds));
            let rates = memory.record(QueueId(1), Reading { source, at, counts: [published, 0, 0, 0] });
            assert_eq!(rates.map(|rates| rates[0]), expected, "at {milliseconds} ms");
        }
    }

    #[test]
    fn deleted_queues_do_not_pile_up() {
        let (mut memory, reading) = (memory(), Reading { source: [None; 2], at: Instant::now(), counts: [0; 4] });
        for id in 0..10_000 {
            memory.record(QueueId(id), reading);
            memory.forget(|queue| queue.0 > 0);
        }
        assert!(memory.queues.len() < FIRST_SWEEP && memory.queues.contains_key(&QueueId(0)));
    }
}
