//! The newest offset of each key in a part of a stream, within a bound on memory. Keys are compared whole.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// An offset above the first, and the key's length.
const ENTRY_HEADER: usize = 8;
/// What a key takes of the table at most, just after that has grown.
const SLOT_BYTES: usize = 12;

pub struct KeyMap {
    first: u64,
    room: usize,
    entries: Vec<u8>,
    /// Where each entry begins.
    table: HashTable<u32>,
    hasher: RandomState,
}

fn number_at(entries: &[u8], at: usize) -> u32 {
    entries[at..].first_chunk().copied().map_or(0, u32::from_le_bytes)
}

fn key_at(entries: &[u8], at: u32) -> &[u8] {
    let at = at as usize;
    &entries[at + ENTRY_HEADER..][..number_at(entries, at + 4) as usize]
}

impl KeyMap {
    /// For offsets from `first`, in about `room` bytes.
    pub fn new(first: u64, room: usize) -> Self {
        Self { first, room, entries: Vec::new(), table: HashTable::new(), hasher: RandomState::default() }
    }

    /// False if it has no room. The first key always has.
    #[inline]
    pub fn insert(&mut self, key: &[u8], offset: u64) -> bool {
        if self.table.is_empty() {
            self.first = offset;
        }
        let Ok(above) = u32::try_from(offset - self.first) else { return false };
        let Self { entries, table, hasher, room, .. } = self;
        let is_full = entries.len() + SLOT_BYTES * table.len() > *room;
        let hash_at = |&at: &u32| hasher.hash_one(key_at(entries, at));
        match table.entry(hasher.hash_one(key), |&at| key_at(entries, at) == key, hash_at) {
            Entry::Occupied(known) => entries[*known.get() as usize..][..4].copy_from_slice(&above.to_le_bytes()),
            Entry::Vacant(_) if is_full => return false,
            Entry::Vacant(slot) => {
                slot.insert(entries.len() as u32);
                entries.extend_from_slice(&above.to_le_bytes());
                entries.extend_from_slice(&(key.len() as u32).to_le_bytes());
                entries.extend_from_slice(key);
            }
        }
        true
    }

    #[inline]
    pub fn has_newer(&self, key: &[u8], offset: u64) -> bool {
        let found = self.table.find(self.hasher.hash_one(key), |&at| key_at(&self.entries, at) == key);
        found.is_some_and(|&at| self.first + u64::from(number_at(&self.entries, at as usize)) > offset)
    }
}
