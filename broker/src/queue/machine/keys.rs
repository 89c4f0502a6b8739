//! The deduplication keys of a queue's recent messages.

use std::collections::VecDeque;

use foldhash::HashMap;
use leveret_cluster::raft::Millis;
use serde::{Deserialize, Serialize};

/// The start of the header's SHA-256: long enough that two values never meet by chance or by design.
pub type Key = [u8; 16];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "VecDeque<(Key, Millis)>")]
pub struct RecentKeys {
    /// Oldest first, each with when it is forgotten.
    order: VecDeque<(Key, Millis)>,
    until: HashMap<Key, Millis>,
}

impl RecentKeys {
    pub fn contains(&self, key: &Key, now: Millis) -> bool {
        self.until.get(key).is_some_and(|&until| now < until)
    }

    pub fn add(&mut self, keys: Vec<Key>, until: Millis, most: usize, now: Millis) {
        self.until.extend(keys.iter().map(|&key| (key, until)));
        self.order.extend(keys.into_iter().map(|key| (key, until)));
        while let Some(&(key, until)) = self.order.front().filter(|(_, until)| *until <= now || self.order.len() > most)
        {
            self.order.pop_front();
            // It may have come again after it was due to be forgotten.
            if self.until.get(&key) == Some(&until) {
                self.until.remove(&key);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.order.len() * size_of::<(Key, Millis)>()
    }
}

impl Serialize for RecentKeys {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.order.serialize(serializer)
    }
}

impl From<VecDeque<(Key, Millis)>> for RecentKeys {
    fn from(order: VecDeque<(Key, Millis)>) -> Self {
        Self { until: order.iter().copied().collect(), order }
    }
}
