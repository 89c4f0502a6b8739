//! The newest offset of each key in a part of a stream, within a bound on memory. Keys are compared whole.
//!
//! Nearly all its time goes into waiting for memory. So keys are hashed a run at a time and then looked up in a tight
//! loop, in which the processor overlaps the waits, and the records that it was made from need no lookup at all.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// An offset above the first, and the key's length.
const ENTRY_HEADER: usize = 8;
/// What a key takes of the table at most, just after that has grown.
const SLOT_BYTES: usize = 12;

pub struct Keyed<'k> {
    pub offset: u64,
    key: Cow<'k, [u8]>,
    hash: u64,
}

pub struct KeyMap {
    /// The offset of the first record that was put in.
    first: Option<u64>,
    room: usize,
    entries: Vec<u8>,
    /// Where each entry begins.
    table: HashTable<u32>,
    hasher: RandomState,
    /// A bit for each offset from the first whose key has come again.
    outdated: Vec<u8>,
}

fn number_at(entries: &[u8], at: usize) -> u32 {
    entries[at..].first_chunk().copied().map_or(0, u32::from_le_bytes)
}

fn key_at(entries: &[u8], at: u32) -> &[u8] {
    let at = at as usize;
    &entries[at + ENTRY_HEADER..][..number_at(entries, at + 4) as usize]
}

impl KeyMap {
    /// In about `room` bytes.
    pub fn new(room: usize) -> Self {
        let (entries, table, hasher, outdated) = Default::default();
        Self { first: None, room, entries, table, hasher, outdated }
    }

    #[inline]
    pub fn hashed<'k>(&self, offset: u64, key: Cow<'k, [u8]>) -> Keyed<'k> {
        Keyed { offset, hash: self.hasher.hash_one(&*key), key }
    }

    /// Takes records in order. False if it has no room, which it always has for the first.
    #[inline]
    pub fn insert(&mut self, Keyed { offset, key, hash }: &Keyed) -> bool {
        let Self { first, entries, table, hasher, room, outdated } = self;
        let Ok(above) = u32::try_from(offset - *first.get_or_insert(*offset)) else { return false };
        if entries.len() + SLOT_BYTES * table.len() + above as usize / 8 > *room {
            return false;
        }
        let hash_at = |&at: &u32| hasher.hash_one(key_at(entries, at));
        match table.entry(*hash, |&at| key_at(entries, at) == &**key, hash_at) {
            Entry::Occupied(known) => {
                let at = *known.get() as usize;
                let older = number_at(entries, at) as usize;
                outdated.resize(outdated.len().max(older / 8 + 1), 0);
                outdated[older / 8] |= 1 << (older % 8);
                entries[at..][..4].copy_from_slice(&above.to_le_bytes());
            }
            Entry::Vacant(slot) => {
                slot.insert(entries.len() as u32);
                entries.extend_from_slice(&above.to_le_bytes());
                entries.extend_from_slice(&(key.len() as u32).to_le_bytes());
                entries.extend_from_slice(key);
            }
        }
        true
    }

    /// Whether a record is older than all that were put in, so that only its key can tell if it is outdated.
    pub fn is_before(&self, offset: u64) -> bool {
        self.first.is_some_and(|first| offset < first)
    }

    #[inline]
    pub fn contains(&self, Keyed { key, hash, .. }: &Keyed) -> bool {
        self.table.find(*hash, |&at| key_at(&self.entries, at) == &**key).is_some()
    }

    /// Of a record that was put in.
    #[inline]
    pub fn is_outdated(&self, offset: u64) -> bool {
        let above = self.first.and_then(|first| usize::try_from(offset.checked_sub(first)?).ok());
        above.is_some_and(|above| self.outdated.get(above / 8).is_some_and(|bits| bits >> (above % 8) & 1 == 1))
    }
}
