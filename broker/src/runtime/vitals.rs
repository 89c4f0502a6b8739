//! What the node measures of its own work, for metrics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The upper bounds of the buckets, in microseconds.
const BOUNDS: [u64; 14] =
    [100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 5_000_000];

/// Since the app was started.
#[derive(Default)]
pub struct Vitals {
    syncs: [AtomicU64; BOUNDS.len() + 1],
    sync_nanos: AtomicU64,
    pub(super) elections_won: AtomicU64,
}

impl Vitals {
    pub(super) fn add_sync(&self, time: Duration) {
        let bucket = BOUNDS.partition_point(|&bound| Duration::from_micros(bound) < time);
        self.syncs[bucket].fetch_add(1, Relaxed);
        self.sync_nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// How long the journal took to write and sync each batch: a bucket's upper bound, which the last lacks, and
    /// the number in that bucket alone.
    pub fn syncs(&self) -> impl Iterator<Item = (Option<Duration>, u64)> {
        let bound = |bucket| BOUNDS.get(bucket).copied().map(Duration::from_micros);
        self.syncs.iter().enumerate().map(move |(bucket, count)| (bound(bucket), count.load(Relaxed)))
    }

    pub fn sync_time(&self) -> Duration {
        Duration::from_nanos(self.sync_nanos.load(Relaxed))
    }

    /// In the groups of the metadata and of all queues. A new group's first leader counts, and so does a hand-over.
    pub fn elections_won(&self) -> u64 {
        self.elections_won.load(Relaxed)
    }
}
