//! Records with consecutive ids, stored together.

use std::ops::Range;

use bytes::Bytes;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub first: u64,
    pub count: u32,
    /// When the records arrived, in milliseconds since the Unix epoch.
    pub time: u64,
    pub bytes: Bytes,
}

impl Block {
    pub fn end(&self) -> u64 {
        self.first + u64::from(self.count)
    }

    pub fn ids(&self) -> Range<u64> {
        self.first..self.end()
    }
}
