//! Records with consecutive ids, stored together.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub first: u64,
    pub count: u32,
    /// When the records arrived, in milliseconds since the Unix epoch.
    pub time: u64,
    /// Travels as a blob: see [`crate::Packed`].
    #[serde(skip)]
    pub bytes: Bytes,
}

impl Block {
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.count.into())
    }

    /// It stands for records that compaction has removed.
    pub fn is_gap(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn ids(&self) -> Range<u64> {
        self.first..self.end()
    }
}

/// The fields of a header of `length` bytes that ends in their checksum, if they match it.
pub(crate) fn checked(bytes: &[u8], length: usize) -> Option<&[u8]> {
    let (fields, checksum) = bytes.get(..length)?.split_last_chunk()?;
    (crc32fast::hash(fields) == u32::from_le_bytes(*checksum)).then_some(fields)
}
