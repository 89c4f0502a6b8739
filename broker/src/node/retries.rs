//! Paces the attempts at something that needs other nodes, and logs why it waits.

use std::time::{Duration, Instant};

use leveret_cluster::RecentLines;
use tracing::warn;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LAST_PAUSE: Duration = Duration::from_millis(500);
/// Nodes that start together miss each other for a moment, which is not worth a line in the log.
const REPORT_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Retries {
    purpose: &'static str,
    since: Instant,
    pause: Duration,
    reported: RecentLines,
}

impl Retries {
    pub fn new(purpose: &'static str) -> Self {
        Self { purpose, since: Instant::now(), pause: FIRST_PAUSE, reported: RecentLines::default() }
    }

    pub fn report(&self, reason: String) {
        if self.since.elapsed() > REPORT_AFTER && self.reported.admit(&reason) {
            warn!("{}: {reason}", self.purpose);
        }
    }

    pub fn pause(&mut self) -> Duration {
        let next = (self.pause * 2).min(LAST_PAUSE);
        std::mem::replace(&mut self.pause, next)
    }
}
