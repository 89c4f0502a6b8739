//! The wall clock.

use std::time::{Duration, SystemTime};

pub fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn now_in_millis() -> u64 {
    since_1970().as_millis() as u64
}
