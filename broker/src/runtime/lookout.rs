//! Stays awake for a moment when the next input is likely to come sooner than falling asleep is worth.
//!
//! Waking a sleeping core takes several microseconds, more in a virtual machine. That is a large part of a round trip to
//! a fast disk or to a client on the same host. Elsewhere this costs nothing: one gap that is too long switches it off.

use std::time::{Duration, Instant};

use crate::engine::Awaited;

const LONGEST_FOR_A_CLIENT: Duration = Duration::from_micros(50);
const LONGEST_FOR_A_SYNC: Duration = Duration::from_micros(200);

pub struct Lookout {
    awaited: Awaited,
    since: Instant,
    client_was_quick: bool,
    sync_was_quick: bool,
}

impl Lookout {
    pub fn new() -> Self {
        Self { awaited: Awaited::Other, since: Instant::now(), client_was_quick: false, sync_was_quick: false }
    }

    pub fn begin(&mut self, awaited: Awaited) {
        (self.awaited, self.since) = (awaited, Instant::now());
    }

    pub fn keeps_watch(&self) -> bool {
        match self.awaited {
            Awaited::Client => self.client_was_quick && self.since.elapsed() < LONGEST_FOR_A_CLIENT,
            Awaited::SmallSync => self.sync_was_quick && self.since.elapsed() < LONGEST_FOR_A_SYNC,
            Awaited::Other => false,
        }
    }

    pub fn end(&mut self, now: Instant) {
        match self.awaited {
            Awaited::Client => self.client_was_quick = now - self.since < LONGEST_FOR_A_CLIENT,
            Awaited::SmallSync => self.sync_was_quick = now - self.since < LONGEST_FOR_A_SYNC,
            Awaited::Other => {}
        }
    }
}
