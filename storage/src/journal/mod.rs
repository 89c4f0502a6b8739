//! One journal for all the logs of a node, so that they share each sync.
//!
//! A log is a *base*, which holds its whole state, and the *entries* after it. A new base makes all of the log's earlier
//! records garbage, and a file is written over once it holds nothing else. That is the only checkpoint there is.
//!
//! The [`Ledger`] numbers records and decides without I/O; the [`Writer`] owns the files; [`recover`] makes both.

mod format;
mod ledger;
mod recovery;
mod salvage;
mod writer;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use ledger::Ledger;
pub use recovery::{Recovered, StoredLog, inspect, recover};
pub use salvage::{Remains, aside_prefix, salvage, set_aside};
pub use writer::Writer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogId(pub u64);

/// A record's number. Numbers start at 1 and have no gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Position {
    fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Base = 1,
    Entry = 2,
    /// Belongs to no log. Its header proves that the write before it was synced.
    Witness = 3,
}

/// A parcel, or a piece of one that is too large to be sure of room in a file.
#[derive(Debug)]
pub struct Record {
    position: Position,
    /// The oldest record that is still needed once this one is stored.
    keep_from: Position,
    log: LogId,
    kind: Kind,
    piece: Piece,
    payload: Vec<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Piece {
    is_first: bool,
    is_last: bool,
}

/// Sizes in bytes, which tests make small.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub file: u64,
    /// How many files a new journal has. It never has fewer, so they are there when the disk is full.
    pub least_files: usize,
    /// Up to how many files it grows in order to rewrite bases less often.
    pub most_files: usize,
}

impl Geometry {
    /// The most that one record holds, and so about the most that is left unused at the end of a file.
    fn piece(&self) -> usize {
        self.file as usize / 16
    }

    /// Below this much spare room, old files are reclaimed. `live_bytes` is what new bases for all logs would take.
    fn wanted_spare(&self, live_bytes: u64) -> u64 {
        2 * self.file + live_bytes
    }
}

impl Default for Geometry {
    fn default() -> Self {
        Self { file: 8 << 20, least_files: 6, most_files: 24 }
    }
}

/// What the writer reports after a sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub synced: Position,
    /// The size of the ring.
    pub ring_bytes: u64,
    /// What can be written without asking the file system for more.
    pub spare_bytes: u64,
    /// Where the second oldest file begins, if there is one. Logs with a base before it hold the oldest.
    pub oldest_file_end: Option<Position>,
}
