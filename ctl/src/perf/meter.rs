//! The run's clock and its measures of time. Times are nanoseconds since the clock was made.

use std::time::Instant;

use hdrhistogram::Histogram;
use serde::Serialize;

const HOUR: u64 = 3_600_000_000_000;

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }
}

/// Nothing that began before [`Meter::measure_from`] counts. What ends after the measured time still does, or a
/// stall near the end would be missed.
pub struct Meter {
    pub latency: Delays,
    /// The generator's own share of the latency, and any wait for room to send.
    pub send_delay: Delays,
    pub confirm_pauses: Pauses,
    pub delivery_pauses: Pauses,
}

impl Meter {
    pub fn new() -> Self {
        Self {
            latency: Delays::new(),
            send_delay: Delays::new(),
            confirm_pauses: Pauses::new(),
            delivery_pauses: Pauses::new(),
        }
    }

    pub fn measure_from(&mut self, start: u64) {
        (self.latency.from, self.send_delay.from) = (start, start);
        (self.confirm_pauses.from, self.delivery_pauses.from) = (start, start);
    }
}

/// How long after they were due things happened.
pub struct Delays {
    from: u64,
    histogram: Histogram<u64>,
    /// Messages that were written together and read together share a delay, and are recorded together.
    last_delay: u64,
    repeats: u64,
}

/// In microseconds.
#[derive(Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Delays {
    fn new() -> Self {
        let histogram = Histogram::new_with_max(HOUR, 3).expect("the bounds are valid");
        Self { from: u64::MAX, histogram, last_delay: 0, repeats: 0 }
    }

    #[inline]
    pub fn record(&mut self, due: u64, now: u64) {
        if due >= self.from {
            let delay = now.saturating_sub(due);
            if delay != self.last_delay {
                self.flush();
                self.last_delay = delay;
            }
            self.repeats += 1;
        }
    }

    fn flush(&mut self) {
        if self.repeats > 0 {
            self.histogram.saturating_record_n(self.last_delay, std::mem::take(&mut self.repeats));
        }
    }

    pub fn percentiles(mut self) -> Option<Percentiles> {
        self.flush();
        let at = |quantile| (self.histogram.value_at_quantile(quantile) as f64 / 100.0).round() / 10.0;
        (!self.histogram.is_empty()).then(|| Percentiles {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
        })
    }
}

/// The longest that any one client went without something.
pub struct Pauses {
    from: u64,
    longest: Option<u64>,
}

impl Pauses {
    fn new() -> Self {
        Self { from: u64::MAX, longest: None }
    }

    /// `previous` is when it last happened to this client, and is moved on.
    pub fn record(&mut self, previous: &mut u64, now: u64) {
        self.longest = self.longest.max(now.checked_sub(self.from.max(*previous)));
        *previous = now;
    }

    pub fn longest_ms(&self) -> Option<f64> {
        self.longest.map(|pause| (pause / 1_000) as f64 / 1e3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_counts_every_message_that_was_due_after_the_warm_up() {
        let mut meter = Meter::new();
        meter.measure_from(10_000);
        meter.latency.record(9_999, 900_000);
        (0..98).for_each(|_| meter.latency.record(10_000, 11_000));
        (0..2).for_each(|_| meter.latency.record(10_000, 12_000));
        assert_eq!(
            meter.latency.percentiles(),
            Some(Percentiles { p50: 1.0, p90: 1.0, p99: 2.0, p999: 2.0, max: 2.0 })
        );
        assert_eq!(meter.send_delay.percentiles(), None);
    }

    #[test]
    fn one_client_s_pause_is_not_hidden_by_another_s_progress() {
        const MS: u64 = 1_000_000;
        let (mut meter, mut previous) = (Meter::new(), [0, 0]);
        meter.measure_from(100 * MS);
        for (client, now) in [(0, 90), (0, 101), (1, 102), (0, 104), (0, 107), (1, 109)] {
            meter.confirm_pauses.record(&mut previous[client], now * MS);
        }
        assert_eq!(meter.confirm_pauses.longest_ms(), Some(7.0));
    }
}
