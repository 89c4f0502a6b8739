//! Time as whole milliseconds.

use std::time::SystemTime;

use leveret_cluster::raft::Millis;

/// RabbitMQ's limit on a TTL, an expiry or a delay: ten years.
pub const MAX_MILLIS: i64 = 315_360_000_000;

/// Not for the engine, which is told the time so that a simulation can replay it.
pub fn unix_millis() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}

#[inline]
pub fn earliest(times: impl IntoIterator<Item = Option<Millis>>) -> Option<Millis> {
    times.into_iter().flatten().min()
}
