//! Paces the attempts at something that needs other nodes, and logs why it waits.

use std::time::{Duration, Instant};

use tracing::warn;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LAST_PAUSE: Duration = Duration::from_millis(500);
/// Nodes that start together miss each other for a moment, which is not worth a line in the log.
const REPORT_AFTER: Duration = Duration::from_secs(1);
const REPEAT_A_REPORT_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Retries {
    purpose: &'static str,
    since: Instant,
    pause: Duration,
    reported: Vec<(String, Instant)>,
}

impl Retries {
    pub fn new(purpose: &'static str) -> Self {
        Self { purpose, since: Instant::now(), pause: FIRST_PAUSE, reported: Vec::new() }
    }

    pub fn report(&mut self, reason: String) {
        self.reported.retain(|(_, at)| at.elapsed() < REPEAT_A_REPORT_AFTER);
        if self.since.elapsed() > REPORT_AFTER && self.reported.iter().all(|(said, _)| *said != reason) {
            warn!("{}: {reason}", self.purpose);
            self.reported.push((reason, Instant::now()));
        }
    }

    pub fn pause(&mut self) -> Duration {
        let next = (self.pause * 2).min(LAST_PAUSE);
        std::mem::replace(&mut self.pause, next)
    }
}
