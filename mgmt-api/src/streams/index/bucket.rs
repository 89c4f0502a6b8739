//! The index's entries. Those whose hashes begin alike share one value in sled, which is slow with millions of keys.

use sha2::{Digest, Sha256};

const BUCKET_BYTES: usize = 2;
const HASH_BYTES: usize = 16;
pub const ENTRY_BYTES: usize = HASH_BYTES + 8;

/// Long enough that no two keys have the same, even if a publisher tries.
pub type Hash = [u8; HASH_BYTES];

/// A key's hash, and then a record's offset with one more bit for a tombstone. So a key's entries sort oldest first.
pub type Entry = [u8; ENTRY_BYTES];

pub fn hash_of(key: &[u8]) -> Hash {
    let digest = Sha256::digest(key);
    std::array::from_fn(|index| digest[index])
}

pub fn entry(key: &[u8], offset: u64, is_tombstone: bool) -> Entry {
    let mut entry = [0; ENTRY_BYTES];
    entry[..HASH_BYTES].copy_from_slice(&hash_of(key));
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

/// Sorts them too.
pub fn keep_newest(entries: &mut Vec<Entry>) {
    entries.sort_unstable();
    entries.dedup_by(|newer, kept| {
        let is_same_key = newer[..HASH_BYTES] == kept[..HASH_BYTES];
        if is_same_key {
            *kept = *newer;
        }
        is_same_key
    });
}

/// The bucket with the news in it, and without the keys that are deleted or lie below the stream's first offset.
pub fn merged(bucket: &[u8], news: &[Entry], first_offset: u64) -> Vec<u8> {
    let mut entries = [bucket.as_chunks().0, news].concat();
    keep_newest(&mut entries);
    entries.retain(|entry| offset_of(entry) >= Some(first_offset));
    entries.into_flattened()
}

pub fn find(bucket: &[u8], hash: &Hash) -> Option<u64> {
    bucket.as_chunks().0.iter().find(|entry| entry.starts_with(hash)).and_then(offset_of)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_has_the_newest_offset_of_each_key_that_is_still_there() {
        let old = [entry(b"expired", 1, false), entry(b"deleted", 2, false), entry(b"kept", 3, false)];
        let news = [entry(b"twice", 300, false), entry(b"deleted", 4, true), entry(b"twice", 5, true)];
        let bucket = merged(&merged(&[], &old, 0), &news, 2);
        let found = ["expired", "deleted", "kept", "twice"].map(|key| find(&bucket, &hash_of(key.as_bytes())));
        assert_eq!((found, bucket.len()), ([None, None, Some(3), Some(300)], 2 * ENTRY_BYTES));
    }
}
