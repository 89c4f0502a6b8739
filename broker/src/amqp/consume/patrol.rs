//! How long deliveries have gone unacknowledged, found by looking now and then, so that none needs a time of its own.
//!
//! A timeout is therefore never early, and late by two intervals at most.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::amqp::limits::{PATROL_INTERVAL_MAX, PATROL_INTERVAL_MIN};

const LOOKS_PER_TIMEOUT: u32 = 10;

/// When a connection next looks at its channels.
pub struct Patrol {
    pub due: Option<Instant>,
    interval: Duration,
}

impl Default for Patrol {
    fn default() -> Self {
        Self { due: None, interval: PATROL_INTERVAL_MAX }
    }
}

impl Patrol {
    #[inline]
    pub fn schedule(&mut self, now: Instant) {
        self.due.get_or_insert_with(|| now + self.interval);
    }

    /// Looks often enough for this timeout from now on.
    pub fn suit(&mut self, timeout: Duration) {
        let interval = (timeout / LOOKS_PER_TIMEOUT).clamp(PATROL_INTERVAL_MIN, self.interval);
        self.due = self.due.and_then(|due| due.checked_sub(self.interval - interval));
        self.interval = interval;
    }
}

/// For each look at a channel, the last delivery tag that it had used by then.
#[derive(Default)]
pub struct Ages(Vec<(u64, Instant)>);

impl Ages {
    /// Adds a look, and forgets those whose deliveries are all settled.
    pub fn note(&mut self, last_tag: u64, now: Instant, holds_any: impl Fn(Range<u64>) -> bool) {
        self.0.push((last_tag, now));
        let mut first = 0;
        self.0.retain(|&(last, _)| holds_any(std::mem::replace(&mut first, last + 1)..last + 1));
    }

    pub fn at_least(&self, tag: u64, now: Instant) -> Duration {
        let first_look = self.0.get(self.0.partition_point(|&(last, _)| last < tag));
        first_look.map_or(Duration::ZERO, |&(_, time)| now.saturating_duration_since(time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delivery_is_as_old_as_the_first_look_that_saw_it_and_idle_looks_are_not_kept() {
        let (mut ages, start) = (Ages::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        for second in 0..100 {
            ages.note(10 * second.min(50), at(second), |tags| tags.contains(&15) || tags.contains(&30));
        }
        assert_eq!([15, 30, 501].map(|tag| ages.at_least(tag, at(100)).as_secs()), [98, 97, 0]);
        assert_eq!(ages.0.len(), 2);
    }
}
