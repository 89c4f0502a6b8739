//! What every replica of a stream does by itself, whether it leads or not: it serves readers, compresses and cleans.

mod reads;
mod upkeep;

pub use self::reads::Reads;
pub use self::upkeep::Upkeep;
use super::contents::Contents;
use super::machine::{Machine, Stretch};
use crate::stream::{Position, StreamRules, StreamStatus};

impl Machine {
    /// Of a stream, which has one lane.
    pub fn next_offset(&self) -> u64 {
        self.lane(0).next_id
    }

    pub fn first_offset(&self) -> u64 {
        self.live.first().map_or(self.next_offset(), |ids| ids.start)
    }
}

fn bytes_of<'s>(stretches: impl IntoIterator<Item = &'s Stretch>) -> u64 {
    stretches.into_iter().map(|stretch| stretch.bytes).sum()
}

/// `readers` counts those that have a name.
pub fn status(
    Contents { machine, stores, .. }: &Contents,
    rules: &StreamRules,
    readers: impl Fn(&str) -> u32,
) -> StreamStatus {
    let (store, outline) = (stores.iter().next(), machine.stream.as_deref());
    let extent = store.map(|store| store.extent(machine)).unwrap_or_default();
    let cleaning = store.and_then(|store| store.cleaning.as_deref());
    let cleaned = cleaning.map(|cleaning| cleaning.cleaned).unwrap_or_default();
    let positions = outline.into_iter().flat_map(|outline| &outline.positions).map(|(name, &offset)| Position {
        name: name.clone(),
        offset,
        lag: machine.live.count_within(offset..u64::MAX),
        readers: readers(name),
    });
    StreamStatus {
        first_offset: machine.first_offset(),
        next_offset: machine.next_offset(),
        records: extent.records,
        stored_bytes: extent.stored_bytes,
        raw_bytes: extent.raw_bytes,
        segments: outline.map_or(0, |outline| outline.closed.len() as u64 + u64::from(outline.active.is_some())),
        dirty_bytes: outline
            .filter(|_| rules.compacts)
            .map_or(0, |outline| bytes_of(outline.closed_from(cleaned.below))),
        cleaned_below: cleaned.below,
        last_cleaned_at: cleaned.at,
        is_cleaning: cleaning.is_some_and(|cleaning| cleaning.is_under_way()),
        positions: positions.collect(),
    }
}
