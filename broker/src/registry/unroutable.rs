//! How many of the messages that were published through this node reached no queue.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Unroutable {
    dropped: AtomicU64,
    returned: AtomicU64,
}

impl Unroutable {
    pub fn add(&self, is_returned: bool) {
        if is_returned { &self.returned } else { &self.dropped }.fetch_add(1, Ordering::Relaxed);
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub fn returned(&self) -> u64 {
        self.returned.load(Ordering::Relaxed)
    }
}
