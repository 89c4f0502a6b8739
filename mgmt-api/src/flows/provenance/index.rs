//! Which packs to read for a search. sled has those about each message, and memory an outline of the rest.
//!
//! A lookup brings it up to date. What it has yet to take in is always read, and without an index that is all.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use leveret_flow::Id;
use leveret_flow::provenance::{EventKind, Pack, Snapshot};

use super::chronicle::{Chronicle, Reader};
use crate::index::{ENTRIES_PER_ROUND, Entry, Hash, Kind, Shelf, Slot, UPDATING, entry, is_worth_indexing};

const LEAST_CHAPTER_BYTES: u64 = 512 << 10;
/// A larger stream has longer chapters.
const MOST_CHAPTERS: u64 = 2048;
const COMPONENT_SLOTS: usize = 256;

static EVENTS: Slot<Outline> = Slot::new(Kind::Event);

/// What an event must have, apart from its message.
#[derive(Clone, Default)]
pub struct Traits {
    pub component: Option<String>,
    pub kind: Option<EventKind>,
    pub since: Option<u64>,
    pub until: Option<u64>,
}

/// How far a stream is indexed.
pub struct Outline {
    end: u64,
    /// Packs that were indexed in an earlier one may be lost.
    era: u32,
    chapters: VecDeque<Chapter>,
}

/// What some neighbouring packs have.
struct Chapter {
    offsets: Range<u64>,
    bytes: u64,
    earliest: u64,
    latest: u64,
    /// A bit for each kind of event. Components that share a slot only cause needless reads.
    kinds: [u16; COMPONENT_SLOTS],
}

struct Indexer {
    outline: Outline,
    entries: Vec<Entry>,
    chapter_bytes: u64,
}

/// For one request.
pub struct Guide<'a> {
    chronicle: &'a Chronicle,
    /// With the offset up to which it is filled.
    shelf: Option<(Shelf<Outline>, u64)>,
    /// Of the indexed packs, those that may have an event with the traits.
    chapters: Vec<Range<u64>>,
}

/// Under which the packs with a message's events are noted. The members of a family share the high bits of their ids.
pub fn own(id: Id) -> Hash {
    id.0.to_le_bytes()
}

/// The same for the events that made its children.
pub fn offspring(id: Id) -> Hash {
    own(Id(!id.0))
}

impl Traits {
    pub fn suit(&self, pack: &Pack) -> bool {
        self.component.as_ref().is_none_or(|name| name == pack.component) && self.overlap(pack.at, pack.at)
    }

    fn overlap(&self, earliest: u64, latest: u64) -> bool {
        self.since.is_none_or(|since| since <= latest) && self.until.is_none_or(|until| earliest <= until)
    }

    fn may_be_in(&self, chapter: &Chapter) -> bool {
        let slots = self.component.as_deref().map(slot_of).map_or(0..COMPONENT_SLOTS, |slot| slot..slot + 1);
        let wanted = self.kind.map_or(u16::MAX, bit_of);
        self.overlap(chapter.earliest, chapter.latest) && chapter.kinds[slots].iter().any(|kinds| kinds & wanted != 0)
    }
}

fn slot_of(component: &str) -> usize {
    FixedState::default().hash_one(component) as usize % COMPONENT_SLOTS
}

fn bit_of(kind: EventKind) -> u16 {
    1u16.rotate_left(kind as u32)
}

fn size_of_kept(snapshot: &Snapshot) -> u64 {
    (snapshot.properties.len() + snapshot.body.len()) as u64
}

impl Reader for Indexer {
    fn read(&mut self, offset: u64, pack: &Pack) {
        let Outline { chapters, end, .. } = &mut self.outline;
        let mut chapter = chapters.pop_back_if(|last| last.bytes < self.chapter_bytes).unwrap_or(Chapter {
            offsets: offset..offset,
            bytes: 0,
            earliest: u64::MAX,
            latest: 0,
            kinds: [0; COMPONENT_SLOTS],
        });
        let kinds = &mut chapter.kinds[slot_of(pack.component)];
        for event in pack.events() {
            *kinds |= bit_of(event.kind);
            chapter.bytes += event.before.iter().chain([&event.after]).map(size_of_kept).sum::<u64>();
            let hashes = [own(event.id)].into_iter().chain(event.parent.map(offspring));
            self.entries.extend(hashes.map(|hash| entry(&hash, offset, false)));
        }
        (chapter.earliest, chapter.latest) = (chapter.earliest.min(pack.at), chapter.latest.max(pack.at));
        (chapter.offsets.end, *end) = (offset + 1, offset + 1);
        chapters.push_back(chapter);
    }

    fn has_enough(&self) -> bool {
        self.entries.len() >= ENTRIES_PER_ROUND
    }
}

/// `None` if the stream or the store has failed.
async fn updated(chronicle: &Chronicle, shelf: &Shelf<Outline>, known: Option<Outline>) -> Option<Outline> {
    let (Range { start, end }, era) = (chronicle.offsets(), chronicle.queue.placement.era);
    let mut outline = match known.filter(|known| known.era == era && known.end > start) {
        Some(known) => known,
        None => shelf.clear().await.map(|()| Outline { end: start, era, chapters: VecDeque::new() }).ok()?,
    };
    outline.chapters.retain(|chapter| chapter.offsets.end > start);
    let chapter_bytes = LEAST_CHAPTER_BYTES.max(chronicle.status.raw_bytes / MOST_CHAPTERS);
    while is_worth_indexing(&chronicle.status, outline.end) {
        let (_turn, rest) = (UPDATING.acquire().await, outline.end..end);
        let indexer = chronicle.feed([rest], Indexer { outline, entries: Vec::new(), chapter_bytes }).await.ok()?;
        let end = if indexer.has_enough() { indexer.outline.end } else { end };
        shelf.add(indexer.entries, start).await.ok()?;
        outline = Outline { end, ..indexer.outline };
    }
    Some(outline)
}

impl<'a> Guide<'a> {
    pub async fn consult(chronicle: &'a Chronicle, traits: &Traits) -> Self {
        let (source, traits) = (chronicle.clone(), traits.clone());
        // A task of its own, so that a client that gives up on a long first lookup finds the work done at its next.
        let consulting = tokio::spawn(async move {
            is_worth_indexing(&source.status, 0).then_some(())?;
            let (shelf, mut turn) = EVENTS.shelf(&source.node, source.queue.id).await?;
            *turn = updated(&source, &shelf, turn.take()).await;
            let Outline { end, chapters, .. } = turn.as_ref()?;
            let likely = chapters.iter().filter(|chapter| traits.may_be_in(chapter));
            Some(((shelf, *end), likely.map(|chapter| chapter.offsets.clone()).collect()))
        });
        let (shelf, chapters) = consulting.await.ok().flatten().unzip();
        Self { chronicle, shelf, chapters: chapters.unwrap_or_default() }
    }

    /// For the traits that it was consulted about.
    pub fn likely(&self) -> Vec<Range<u64>> {
        self.with_the_rest(self.chapters.iter().cloned(), self.shelf.as_ref().map_or(0, |(_, end)| *end))
    }

    pub async fn noted_under(&self, hashes: Vec<Hash>) -> Vec<Range<u64>> {
        if let Some((shelf, end)) = &self.shelf
            && let Ok(mut offsets) = shelf.find(hashes).await
        {
            offsets.sort_unstable();
            return self.with_the_rest(offsets.into_iter().map(|offset| offset..offset + 1), *end);
        }
        vec![self.chronicle.offsets()]
    }

    fn with_the_rest(&self, found: impl Iterator<Item = Range<u64>>, indexed_end: u64) -> Vec<Range<u64>> {
        let found = found.filter(|range| range.start < indexed_end);
        joined(found.chain(std::iter::once(indexed_end..u64::MAX)), self.chronicle.offsets())
    }
}

/// Cuts ascending ranges to the bounds, and makes one of those that touch.
fn joined(ranges: impl Iterator<Item = Range<u64>>, bounds: Range<u64>) -> Vec<Range<u64>> {
    let mut all = Vec::<Range<u64>>::new();
    for range in ranges.map(|it| it.start.max(bounds.start)..it.end.min(bounds.end)).filter(|it| !it.is_empty()) {
        match all.last_mut().filter(|last| last.end >= range.start) {
            Some(last) => last.end = range.end,
            None => all.push(range),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_cut_to_the_stream_and_no_pack_is_read_twice() {
        let found = [0..2, 2..6, 7..8, 7..8, 8..9, 12..u64::MAX];
        assert_eq!(joined(found.into_iter(), 4..20), [4..6, 7..9, 12..20]);
    }
}
