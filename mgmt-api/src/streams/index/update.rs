//! Bringing one partition's index up to date, by reading what has been appended since.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use leveret_broker::message::{self, Run};
use leveret_broker::meta::QueueDef;
use leveret_broker::ops::Session;
use leveret_broker::stream::{KeySource, Start, StreamRules, StreamStatus, is_tombstone};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::Index;
use super::bucket::{self, ENTRY_BYTES, Entry};
use super::keeper::Task;
use crate::streams::scan::{Scan, to_the_end};

/// So little is searched in less time than it takes to index it.
const SEARCHED_BYTES: u128 = 256 << 10;
/// How much is handed to a thread at once.
const HASHED_BYTES: usize = 1 << 20;
/// Each round rewrites every bucket that it touches, so rounds are large: 48 MiB of entries.
const ENTRIES_PER_ROUND: usize = 2 << 20;
const ENTRIES_PER_ERRAND: usize = 16 << 10;

/// Bounds the memory of all rounds together.
static UPDATING: Semaphore = Semaphore::const_new(2);

/// How far a partition is indexed, and what that holds for.
#[derive(Clone, Copy)]
pub struct Progress {
    pub end: u64,
    key_source: KeySource,
    /// Records that were indexed in an earlier one may be lost.
    era: u32,
    /// Before any record from `end` on had arrived.
    since: Instant,
    tombstone_retention: Duration,
}

pub struct Update {
    pub session: Session,
    pub queue: Arc<QueueDef>,
    pub rules: StreamRules,
    pub status: StreamStatus,
}

/// Whether the records from that offset on are too many to search for each key.
pub fn is_worth_indexing(status: &StreamStatus, from: u64) -> bool {
    let records = status.next_offset.saturating_sub(from).min(status.records);
    u128::from(status.raw_bytes) * u128::from(records) > SEARCHED_BYTES * u128::from(status.records)
}

impl Update {
    /// Afterwards `progress` holds for the partition as it is, and what lies beyond it is quick to search.
    pub async fn run(&self, index: &Index, progress: &mut Option<Progress>) -> io::Result<()> {
        progress.take_if(|it| (it.key_source, it.era) != (self.rules.key_source, self.queue.placement.era));
        if progress.is_some_and(|it| !is_worth_indexing(&self.status, it.end)) {
            return Ok(());
        }
        let _turn = UPDATING.acquire().await;
        if let Some(known) = *progress {
            *progress = self.read_on(index, Some(known)).await?;
        }
        if progress.is_none() {
            index.ask(self.queue.id, Task::Forget).await?;
            *progress = self.read_on(index, None).await?;
        }
        Ok(())
    }

    /// `None` if a tombstone may have come and gone since `known`, so that the index must be made anew.
    async fn read_on(&self, index: &Index, known: Option<Progress>) -> io::Result<Option<Progress>> {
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
                self.store(index, std::mem::take(&mut entries)).await?;
            }
        }
        if self.status.next_offset > end && minds_gaps() {
            return Ok(None);
        }
        self.store(index, self.hash(runs, entries).await?).await?;
        let (key_source, era) = (self.rules.key_source, self.queue.placement.era);
        Ok(Some(Progress { end: end.max(self.status.next_offset), key_source, era, since, tombstone_retention }))
    }

    async fn hash(&self, runs: Vec<Run>, mut entries: Vec<Entry>) -> io::Result<Vec<Entry>> {
        let keys = self.rules.key_source;
        let hashing = spawn_blocking(move || {
            for (offset, record) in runs.iter().flat_map(|run| run.ids().zip(message::messages(&run.bytes))) {
                let key = keys.key_of(&record.head);
                entries.extend(key.map(|key| bucket::entry(&key, offset, is_tombstone(&record.head))));
            }
            entries
        });
        Ok(hashing.await?)
    }

    async fn store(&self, index: &Index, mut entries: Vec<Entry>) -> io::Result<()> {
        let sorting = spawn_blocking(move || {
            bucket::keep_newest(&mut entries);
            Bytes::from(entries.into_flattened())
        });
        let sorted = sorting.await?;
        for part in sorted.chunks(ENTRIES_PER_ERRAND * ENTRY_BYTES) {
            let task = Task::Add { entries: sorted.slice_ref(part), first_offset: self.status.first_offset };
            index.ask(self.queue.id, task).await?;
        }
        Ok(())
    }
}
