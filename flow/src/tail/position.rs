//! What tells a file from all others, and how far it has been read.

use std::fs::{File, Metadata};
use std::io;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use leveret_os::files::{identity, is_deleted};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::lines::Encoding;
use crate::store::read_at;

pub const HEAD_BYTES: usize = 1024;
const LAST_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
    /// Where the file system keeps it. It differs when a number is used again.
    pub born: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub inode: Inode,
    pub size: u64,
    pub modified: SystemTime,
    pub is_deleted: bool,
}

impl From<&Metadata> for Stat {
    fn from(metadata: &Metadata) -> Self {
        let (device, number) = identity(metadata);
        // Times before 1970 cannot be stored.
        let born = metadata.created().ok().filter(|born| *born >= UNIX_EPOCH);
        Self {
            inode: Inode { device, number, born },
            size: metadata.len(),
            modified: metadata.modified().map_or(UNIX_EPOCH, |modified| modified.max(UNIX_EPOCH)),
            is_deleted: is_deleted(metadata),
        }
    }
}

impl Inode {
    /// Devices may be numbered differently after a reboot or another mount.
    pub fn on_any_device(self) -> Self {
        Self { device: 0, ..self }
    }
}

/// The hash of some bytes of a file. An empty one is in every file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub at: u64,
    pub length: usize,
    hash: u64,
}

impl Sample {
    pub fn new(at: u64, bytes: &[u8]) -> Self {
        Self { at, length: bytes.len(), hash: XxHash3_128::oneshot(bytes) as u64 }
    }

    /// The end of `bytes`, which end at `offset` in their file.
    pub fn ending(offset: u64, bytes: &[u8]) -> Self {
        let last = &bytes[bytes.len().saturating_sub(LAST_BYTES)..];
        Self::new(offset - last.len() as u64, last)
    }

    pub fn before(offset: u64, file: &File) -> io::Result<Self> {
        let at = offset.saturating_sub(LAST_BYTES as u64);
        Ok(Self::new(at, &read_at(file, at, (offset - at) as usize)?))
    }

    pub fn begins(self, bytes: &[u8]) -> bool {
        self.length == 0 || bytes.get(..self.length).is_some_and(|bytes| Self::new(self.at, bytes) == self)
    }

    pub fn is_in(self, file: &File) -> io::Result<bool> {
        Ok(self.begins(&read_at(file, self.at, self.length)?))
    }
}

/// What is stored of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The path that matched. Rotation does not change it.
    #[serde(with = "path_bytes")]
    pub name: PathBuf,
    /// Where it was last seen, without symlinks.
    #[serde(with = "path_bytes")]
    pub place: PathBuf,
    pub inode: Inode,
    /// Its first bytes, after any NULs.
    pub head: Sample,
    /// The first line of those.
    pub opening: Sample,
    /// The bytes before `offset`. They tell apart files that have a long header in common.
    pub last: Sample,
    pub offset: u64,
    pub is_skipping: bool,
    pub encoding: Encoding,
    /// With a line's offset, this makes its id. It is final once `has_begun`.
    pub origin: u128,
    pub has_begun: bool,
    /// Its modification time when it was last read to its end. A rotation that is older holds nothing new.
    pub caught_up: SystemTime,
    pub ended: Option<SystemTime>,
}

impl Position {
    /// `seed` tells apart what one inode has held between truncations.
    pub fn start(name: PathBuf, place: PathBuf, stat: Stat, encoding: Encoding, seed: u128) -> Self {
        let born = stat.inode.born.and_then(|born| born.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        Self {
            name,
            place,
            inode: stat.inode,
            head: Sample::default(),
            opening: Sample::default(),
            last: Sample::default(),
            offset: 0,
            is_skipping: false,
            encoding,
            origin: mix(mix(seed, &stat.inode.number.to_le_bytes()), &born.as_nanos().to_le_bytes()),
            has_begun: false,
            caught_up: stat.modified,
            ended: None,
        }
    }

    /// The first line goes into the ids, and not the head, which depends on when the file was first seen.
    pub fn begin(&mut self, first_line: &[u8]) {
        (self.origin, self.has_begun) = (mix(self.origin, &first_line[..first_line.len().min(HEAD_BYTES)]), true);
    }

    /// What a copy of that size must begin with. It may have been made before the head was as long as it is.
    pub fn head_of_copy(&self, size: u64) -> Sample {
        if size < self.head.at + self.head.length as u64 { self.opening } else { self.head }
    }

    pub fn is_in(&self, file: &File) -> io::Result<bool> {
        Ok(self.head.is_in(file)? && self.last.is_in(file)?)
    }
}

pub fn mix(seed: u128, bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(&[&seed.to_le_bytes(), bytes].concat())
}

/// Serde refuses a path that is not UTF-8.
mod path_bytes {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
