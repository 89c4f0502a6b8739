//! Indexes that say where in a stream to look, for the streams in which this node has been asked to find something.
//!
//! One is made on first use, and discarded at any doubt and at each start. Without it a lookup searches the stream.

mod bucket;
mod keeper;
mod store;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use leveret_broker::Broker;
use leveret_broker::ids::{Origin, QueueId};
use leveret_broker::node::Node;
use leveret_broker::stream::StreamStatus;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};

use self::bucket::ENTRY_BYTES;
pub use self::bucket::{Entry, Hash, Kind, entry, hash_of};
use self::keeper::Task;
pub use self::keeper::run_if_index_keeper;
use self::store::Store;

const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);
/// Records come first: there is no index while less than this is free beyond the disk alarm's limit.
const SPARE_DISK_BYTES: u64 = 512 << 20;
/// So little is searched in less time than it takes to index it.
const SEARCHED_BYTES: u128 = 256 << 10;
/// Each round rewrites every bucket that it touches, so rounds are large: 48 MiB of entries.
pub const ENTRIES_PER_ROUND: usize = 2 << 20;
const ENTRIES_PER_ERRAND: usize = 16 << 10;

/// Bounds the memory of all rounds together.
pub static UPDATING: Semaphore = Semaphore::const_new(2);

/// Holds the node's index of one kind, while it has one. `P` says how far a stream is indexed.
pub struct Slot<P> {
    kind: Kind,
    current: Mutex<Option<Arc<Index<P>>>>,
}

struct Index<P> {
    node: Node,
    kind: Kind,
    /// After a reset or a restore the same ids mean other records.
    made_in: (u64, Origin),
    store: Mutex<Store>,
    streams: Mutex<BTreeMap<QueueId, Arc<Mutex<Option<P>>>>>,
}

/// One stream's part of an index.
pub struct Shelf<P> {
    index: Arc<Index<P>>,
    stream: QueueId,
}

/// Whoever holds it may change the stream's entries.
pub type Turn<P> = OwnedMutexGuard<Option<P>>;

/// Removes what an earlier run has left. To be called before any request is served.
pub async fn discard_indexes(node: &Node) {
    for kind in [Kind::Key, Kind::Event] {
        Store::new(node.data_dir(), kind).discard().await;
    }
}

/// Whether the records from that offset on are too many to search at each lookup.
pub fn is_worth_indexing(status: &StreamStatus, from: u64) -> bool {
    let records = status.next_offset.saturating_sub(from).min(status.records);
    u128::from(status.raw_bytes) * u128::from(records) > SEARCHED_BYTES * u128::from(status.records)
}

impl<P: Send + 'static> Slot<P> {
    pub const fn new(kind: Kind) -> Self {
        Self { kind, current: Mutex::const_new(None) }
    }

    /// `None` while there can be no index.
    pub async fn shelf(&'static self, node: &Node, stream: QueueId) -> Option<(Shelf<P>, Turn<P>)> {
        let index = self.index(node).await?;
        let progress = index.streams.lock().await.entry(stream).or_default().clone();
        Some((Shelf { index, stream }, progress.lock_owned().await))
    }

    async fn index(&'static self, node: &Node) -> Option<Arc<Index<P>>> {
        let (broker, mut current) = (node.broker().filter(has_room)?, self.current.lock().await);
        let index = current.get_or_insert_with(|| {
            let (kind, made_in) = (self.kind, (node.cluster_id().0, broker.origin()));
            let store = Store::new(node.data_dir(), kind).into();
            let index = Arc::new(Index { node: node.clone(), kind, made_in, store, streams: Mutex::default() });
            tokio::spawn(self.keep_up(index.clone()));
            index
        });
        index.broker().map(|_| index.clone())
    }

    async fn keep_up(&self, index: Arc<Index<P>>) {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            if !index.tidy().await {
                break;
            }
        }
        index.store.lock().await.discard().await;
        *self.current.lock().await = None;
    }
}

impl<P: Send + 'static> Shelf<P> {
    /// The offsets that are noted under any of the hashes. Their records may have been removed since.
    pub async fn find(&self, hashes: Vec<Hash>) -> io::Result<Vec<u64>> {
        // A task of its own, since an errand that is abandoned closes the store.
        let (index, stream) = (self.index.clone(), self.stream);
        tokio::spawn(async move { index.ask(stream, Task::Find(hashes)).await }).await?
    }

    /// The buckets that they go into lose what lies below `first_offset`.
    pub async fn add(&self, mut entries: Vec<Entry>, first_offset: u64) -> io::Result<()> {
        let kind = self.index.kind;
        let sorting = tokio::task::spawn_blocking(move || {
            kind.sort(&mut entries);
            Bytes::from(entries.into_flattened())
        });
        let sorted = sorting.await?;
        for part in sorted.chunks(ENTRIES_PER_ERRAND * ENTRY_BYTES) {
            self.index.ask(self.stream, Task::Add { kind, entries: sorted.slice_ref(part), first_offset }).await?;
        }
        Ok(())
    }

    pub async fn clear(&self) -> io::Result<()> {
        self.index.ask(self.stream, Task::Forget).await.map(drop)
    }
}

impl<P> Index<P> {
    /// `None` when the index has to go.
    fn broker(&self) -> Option<Broker> {
        self.node
            .broker()
            .filter(|broker| (self.node.cluster_id().0, broker.origin()) == self.made_in && has_room(broker))
    }

    async fn ask(&self, stream: QueueId, task: Task) -> io::Result<Vec<u64>> {
        self.broker().ok_or_else(|| io::Error::other("the index is being discarded"))?;
        self.store.lock().await.ask(stream, task).await
    }

    /// Returns whether the index is still of use.
    async fn tidy(&self) -> bool {
        let Some(topology) = self.broker().map(|broker| broker.topology()) else { return false };
        let mut streams = self.streams.lock().await;
        // One that is being updated waits for the next round, lest entries be added after it has been forgotten.
        let gone = streams.extract_if(.., |id, progress| topology.was_deleted(*id) && progress.try_lock().is_ok());
        let gone: Vec<_> = gone.map(|(id, _)| id).collect();
        if streams.is_empty() {
            return false;
        }
        drop(streams);
        for id in gone {
            self.ask(id, Task::Forget).await.ok();
        }
        let mut store = self.store.lock().await;
        store.rest_if_idle();
        !store.is_closed()
    }
}

fn has_room(broker: &Broker) -> bool {
    broker.free_disk_bytes() >= broker.disk_limit_bytes().saturating_add(SPARE_DISK_BYTES)
}
