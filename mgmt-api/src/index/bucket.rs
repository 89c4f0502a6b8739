//! The index's entries. Those whose hashes begin alike share one value in sled, which is slow with millions of keys.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const BUCKET_BYTES: usize = 2;
const HASH_BYTES: usize = 16;
pub const ENTRY_BYTES: usize = HASH_BYTES + 8;

/// Long enough that no two keys have the same, even if a publisher tries.
pub type Hash = [u8; HASH_BYTES];

/// A key's hash, and then a record's offset with one more bit for a tombstone. So a key's entries sort oldest first.
pub type Entry = [u8; ENTRY_BYTES];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// Has the newest record of each key.
    Key,
    /// Has every pack of provenance events that is about a message.
    Event,
}

pub fn hash_of(key: &[u8]) -> Hash {
    let digest = Sha256::digest(key);
    std::array::from_fn(|index| digest[index])
}

pub fn entry(hash: &Hash, offset: u64, is_tombstone: bool) -> Entry {
    let mut entry = [0; ENTRY_BYTES];
    entry[..HASH_BYTES].copy_from_slice(hash);
    entry[HASH_BYTES..].copy_from_slice(&(offset << 1 | u64::from(is_tombstone)).to_be_bytes());
    entry
}

/// Of a hash or an entry.
pub fn bucket_of(bytes: &[u8]) -> &[u8] {
    &bytes[..BUCKET_BYTES]
}

/// `None` for a tombstone.
fn offset_of(entry: &Entry) -> Option<u64> {
    let place = u64::from_be_bytes(*entry.last_chunk()?);
    (place & 1 == 0).then_some(place >> 1)
}

impl Kind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Event => "event",
        }
    }

    /// Drops the entries that others make needless.
    pub(super) fn sort(self, entries: &mut Vec<Entry>) {
        let telling = if self == Self::Key { HASH_BYTES } else { ENTRY_BYTES };
        entries.sort_unstable();
        entries.dedup_by(|newer, kept| {
            let is_alike = newer[..telling] == kept[..telling];
            if is_alike {
                *kept = *newer;
            }
            is_alike
        });
    }

    /// The bucket with the news in it, and without the keys that are deleted or lie below the stream's first offset.
    pub(super) fn merged(self, bucket: &[u8], news: &[Entry], first_offset: u64) -> Vec<u8> {
        let mut entries = [bucket.as_chunks().0, news].concat();
        self.sort(&mut entries);
        entries.retain(|entry| offset_of(entry) >= Some(first_offset));
        entries.into_flattened()
    }
}

pub fn find(bucket: &[u8], hash: &Hash) -> impl Iterator<Item = u64> {
    bucket.as_chunks().0.iter().filter(|entry| entry.starts_with(hash)).filter_map(offset_of)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bucket(kind: Kind, rounds: [&[(&str, u64, bool)]; 2], first_offset: u64) -> Vec<u8> {
        let [old, news] = rounds.map(|round| {
            Vec::from_iter(round.iter().map(|&(key, offset, is_gone)| entry(&hash_of(key.as_bytes()), offset, is_gone)))
        });
        kind.merged(&kind.merged(&[], &old, 0), &news, first_offset)
    }

    fn offsets(bucket: &[u8], key: &str) -> Vec<u64> {
        find(bucket, &hash_of(key.as_bytes())).collect()
    }

    #[test]
    fn a_bucket_has_the_newest_offset_of_each_key_that_is_still_there() {
        let old = [("expired", 1, false), ("deleted", 2, false), ("kept", 3, false)];
        let news = [("twice", 300, false), ("deleted", 4, true), ("twice", 5, true)];
        let bucket = bucket(Kind::Key, [&old, &news], 2);
        let found = ["expired", "deleted", "kept", "twice"].map(|key| offsets(&bucket, key));
        assert_eq!((found, bucket.len()), ([vec![], vec![], vec![3], vec![300]], 2 * ENTRY_BYTES));
    }

    #[test]
    fn a_bucket_has_each_pack_about_a_message_once() {
        let (old, news) = ([("a", 1, false), ("a", 2, false)], [("a", 300, false), ("b", 3, false), ("a", 2, false)]);
        assert_eq!(offsets(&bucket(Kind::Event, [&old, &news], 2), "a"), [2, 300]);
    }
}
