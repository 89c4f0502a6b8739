//! What streams add to queues, as their users see it: settings, ways of reading, keys, and what a stream reports.
//!
//! A stream is a replicated queue from which reading removes nothing. An offset is a message's id.

mod reading;
mod record;
mod rules;

pub use leveret_storage::Codec;
use serde::{Deserialize, Serialize};

pub use self::reading::{Filter, Reading, Start};
pub use self::record::{FILTER_VALUE, KEY, KeySource, OFFSET, TOMBSTONE, is_tombstone};
pub(crate) use self::record::{OffsetStamp, key_among};
pub use self::rules::{StreamRules, suits_streams};
pub(crate) use self::rules::{age_in_millis, is_only_for_streams, ratio_of};
use crate::meta::Name;

/// Every base record of a stream holds all its positions.
pub const MOST_POSITIONS: usize = 1000;

/// As its leader has it. Each replica compresses and cleans by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamStatus {
    /// Where retention has left off. Compaction may have removed the record there.
    pub first_offset: u64,
    pub next_offset: u64,
    /// Those that are still there.
    pub records: u64,
    /// In segment files and in memory.
    pub stored_bytes: u64,
    /// The same without compression.
    pub raw_bytes: u64,
    pub segments: u64,
    /// Of a compacted stream: what is closed and not yet cleaned.
    pub dirty_bytes: u64,
    pub cleaned_below: u64,
    pub last_cleaned_at: Option<u64>,
    pub is_cleaning: bool,
    pub positions: Vec<Position>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub name: Name,
    /// The next to read.
    pub offset: u64,
    /// The offsets from there to the end, with those that compaction has emptied.
    pub lag: u64,
    pub readers: u32,
}
