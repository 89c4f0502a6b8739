//! The index of where each key's newest record is. A lookup brings it up to date, by reading what has been appended.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use leveret_broker::message::{self, Run};
use leveret_broker::meta::QueueDef;
use leveret_broker::ops::Session;
use leveret_broker::stream::{KeySource, Start, StreamRules, StreamStatus, is_tombstone};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::Readable;
use super::scan::{Scan, to_the_end};
use crate::index::{self, ENTRIES_PER_ROUND, Entry, Kind, Shelf, Slot, UPDATING, hash_of, is_worth_indexing};

/// How much is handed to a thread at once.
const HASHED_BYTES: usize = 1 << 20;

static KEYS: Slot<Progress> = Slot::new(Kind::Key);

/// The default tells nothing.
#[derive(Default)]
pub struct Hint {
    /// Of the key's newest record below `end`, unless that is a tombstone. It may have been removed since.
    pub offset: Option<u64>,
    pub end: u64,
}

/// How far a partition is indexed, and what that holds for.
#[derive(Clone, Copy)]
struct Progress {
    end: u64,
    key_source: KeySource,
    /// Records that were indexed in an earlier one may be lost.
    era: u32,
    /// Before any record from `end` on had arrived.
    since: Instant,
    tombstone_retention: Duration,
}

struct Update {
    session: Session,
    queue: Arc<QueueDef>,
    rules: StreamRules,
    status: StreamStatus,
}

pub async fn consult(source: &Readable<'_>, status: StreamStatus, key: &[u8]) -> Hint {
    if !is_worth_indexing(&status, 0) {
        return Hint::default();
    }
    let Some((shelf, mut progress)) = KEYS.shelf(&source.caller.node, source.queue.id).await else {
        return Hint::default();
    };
    let update = Update { session: source.session.clone(), queue: source.queue.clone(), rules: source.rules, status };
    let hash = hash_of(key);
    // A task of its own, so that a client that gives up on a long first lookup finds the work done at its next.
    let consulting = tokio::spawn(async move {
        update.run(&shelf, &mut progress).await?;
        let offset = shelf.find(vec![hash]).await?.pop();
        io::Result::Ok(progress.map(|progress| Hint { offset, end: progress.end }))
    });
    consulting.await.ok().and_then(Result::ok).flatten().unwrap_or_default()
}

impl Update {
    /// Afterwards `progress` holds for the partition as it is, and what lies beyond it is quick to search.
    async fn run(&self, shelf: &Shelf<Progress>, progress: &mut Option<Progress>) -> io::Result<()> {
        progress.take_if(|it| (it.key_source, it.era) != (self.rules.key_source, self.queue.placement.era));
        if progress.is_some_and(|it| !is_worth_indexing(&self.status, it.end)) {
            return Ok(());
        }
        let _turn = UPDATING.acquire().await;
        if let Some(known) = *progress {
            *progress = self.read_on(shelf, Some(known)).await?;
        }
        if progress.is_none() {
            shelf.clear().await?;
            *progress = self.read_on(shelf, None).await?;
        }
        Ok(())
    }

    /// `None` if a tombstone may have come and gone since `known`, so that the index must be made anew.
    async fn read_on(&self, shelf: &Shelf<Progress>, known: Option<Progress>) -> io::Result<Option<Progress>> {
        let (since, tombstone_retention) = (Instant::now(), Duration::from_millis(self.rules.tombstone_retention));
        let minds_gaps =
            || known.is_some_and(|it| it.since.elapsed() >= it.tombstone_retention.min(tombstone_retention));
        let mut end = known.map_or(0, |known| known.end);
        let scan = Scan::open(&self.session, &self.queue.name, to_the_end(Start::Offset(end), None), None).await;
        let mut scan = scan.map_err(io::Error::other)?;
        let (mut entries, mut runs, mut bytes) = (Vec::new(), Vec::new(), 0);
        while let Some(run) = scan.next().await.map_err(io::Error::other)? {
            if run.first > end && minds_gaps() {
                return Ok(None);
            }
            (end, bytes) = (run.end(), bytes + run.bytes.len());
            runs.push(run);
            if bytes >= HASHED_BYTES {
                (entries, bytes) = (self.hash(std::mem::take(&mut runs), entries).await?, 0);
            }
            if entries.len() >= ENTRIES_PER_ROUND {
                shelf.add(std::mem::take(&mut entries), self.status.first_offset).await?;
            }
        }
        if self.status.next_offset > end && minds_gaps() {
            return Ok(None);
        }
        shelf.add(self.hash(runs, entries).await?, self.status.first_offset).await?;
        let (key_source, era) = (self.rules.key_source, self.queue.placement.era);
        Ok(Some(Progress { end: end.max(self.status.next_offset), key_source, era, since, tombstone_retention }))
    }

    async fn hash(&self, runs: Vec<Run>, mut entries: Vec<Entry>) -> io::Result<Vec<Entry>> {
        let keys = self.rules.key_source;
        let hashing = spawn_blocking(move || {
            for (offset, record) in runs.iter().flat_map(|run| run.ids().zip(message::messages(&run.bytes))) {
                let key = keys.key_of(&record.head);
                entries.extend(key.map(|key| index::entry(&hash_of(&key), offset, is_tombstone(&record.head))));
            }
            entries
        });
        Ok(hashing.await?)
    }
}
