//! Where each key's newest record is, for the partitions in which this node has been asked to find one.
//!
//! It is made on first use, and discarded at any doubt and at each start. Without it a lookup searches the partition.

mod bucket;
mod keeper;
mod store;
mod update;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_broker::ids::{Origin, QueueId};
use leveret_broker::node::Node;
use leveret_broker::stream::StreamStatus;
use tokio::sync::Mutex;

use self::keeper::Task;
pub use self::keeper::run_if_index_keeper;
use self::store::Store;
use self::update::{Progress, Update, is_worth_indexing};
use super::Readable;

const FOLDER: &str = "key-index";
const UPKEEP_INTERVAL: Duration = Duration::from_secs(2);
/// Records come first: there is no index while less than this is free beyond the disk alarm's limit.
const SPARE_DISK_BYTES: u64 = 512 << 20;

static INDEX: Mutex<Option<Arc<Index>>> = Mutex::const_new(None);

/// The default tells nothing.
#[derive(Default)]
pub struct Hint {
    /// Of the key's newest record below `end`, unless that is a tombstone. It may have been removed since.
    pub offset: Option<u64>,
    pub end: u64,
}

struct Index {
    node: Node,
    /// After a reset or a restore the same ids mean other records.
    made_in: (u64, Origin),
    store: Mutex<Store>,
    partitions: Mutex<BTreeMap<QueueId, Arc<Mutex<Option<Progress>>>>>,
}

/// Removes what an earlier run has left. To be called before any request is served.
pub async fn discard_key_index(node: &Node) {
    Store::new(node.data_dir().join(FOLDER)).discard().await;
}

pub async fn consult(source: &Readable<'_>, status: StreamStatus, key: &[u8]) -> Hint {
    if !is_worth_indexing(&status, 0) {
        return Hint::default();
    }
    let Some(index) = Index::of(&source.caller.node).await else { return Hint::default() };
    let (id, hash) = (source.queue.id, bucket::hash_of(key));
    let progress = index.partitions.lock().await.entry(id).or_default().clone();
    let mut progress = progress.lock_owned().await;
    let update = Update { session: source.session.clone(), queue: source.queue.clone(), rules: source.rules, status };
    // A task of its own, so that a client that gives up on a long first lookup finds the work done at its next.
    let consulting = tokio::spawn(async move {
        update.run(&index, &mut progress).await?;
        let offset = index.ask(id, Task::Find(hash)).await?;
        io::Result::Ok(progress.map(|progress| Hint { offset, end: progress.end }))
    });
    consulting.await.ok().and_then(Result::ok).flatten().unwrap_or_default()
}

impl Index {
    async fn of(node: &Node) -> Option<Arc<Self>> {
        let (broker, mut current) = (node.broker().filter(has_room)?, INDEX.lock().await);
        let index = current.get_or_insert_with(|| {
            let (store, made_in) = (Store::new(node.data_dir().join(FOLDER)), (node.cluster_id().0, broker.origin()));
            let index =
                Arc::new(Self { node: node.clone(), made_in, store: store.into(), partitions: Mutex::default() });
            tokio::spawn(index.clone().keep_up());
            index
        });
        index.broker().map(|_| index.clone())
    }

    /// `None` when the index has to go.
    fn broker(&self) -> Option<Broker> {
        self.node
            .broker()
            .filter(|broker| (self.node.cluster_id().0, broker.origin()) == self.made_in && has_room(broker))
    }

    async fn ask(&self, partition: QueueId, task: Task) -> io::Result<Option<u64>> {
        self.broker().ok_or_else(|| io::Error::other("the index is being discarded"))?;
        self.store.lock().await.ask(partition, task).await
    }

    async fn keep_up(self: Arc<Self>) {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            if !self.tidy().await {
                break;
            }
        }
        self.store.lock().await.discard().await;
        *INDEX.lock().await = None;
    }

    /// Returns whether the index is still of use.
    async fn tidy(&self) -> bool {
        let Some(topology) = self.broker().map(|broker| broker.topology()) else { return false };
        let mut partitions = self.partitions.lock().await;
        // One that is being updated waits for the next round, lest entries be added after it has been forgotten.
        let gone = partitions.extract_if(.., |id, progress| topology.was_deleted(*id) && progress.try_lock().is_ok());
        let gone: Vec<_> = gone.map(|(id, _)| id).collect();
        if partitions.is_empty() {
            return false;
        }
        drop(partitions);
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
