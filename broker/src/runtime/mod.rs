//! Runs the engine for real: one task drives it, and threads of their own do its disk work.

mod backup;
mod client;
mod disk;
mod driver;
mod lookout;
mod vitals;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use leveret_cluster::link::LinkEvent;
use leveret_storage::Folder;
use tokio::sync::{mpsc, oneshot, watch};

pub use self::backup::PinnedBackup;
pub use self::client::Client;
pub(crate) use self::client::give_back;
use self::disk::DiskThreads;
use self::driver::{Clock, Driver, Inbound, ReplyTo};
pub use self::vitals::Vitals;
use crate::HouseRules;
use crate::engine::api::{Query, QueueError, QueueStatus};
use crate::engine::{Beginning, Budget, Engine, Input, Start};
pub use crate::engine::{Conditions, NoMajority};
use crate::ids::{ClientId, Origin, QueueId};
use crate::meta::{Change, Outcome, Topology};
use crate::registry::Registry;

pub struct Setup {
    /// The engine owns all that is in it.
    pub store_dir: PathBuf,
    /// Its `boot` must be larger than ever before, and already synced.
    pub origin: Origin,
    pub beginning: Beginning,
    /// See [`Start::runs`].
    pub runs: Vec<u32>,
    pub name: String,
    pub address: String,
    pub links: mpsc::UnboundedReceiver<LinkEvent>,
    pub house_rules: HouseRules,
    /// In bytes. It counts where it is more than the journal needs.
    pub disk_free_limit: u64,
    pub replace_after: Option<Duration>,
    pub copy_rate: Option<u64>,
}

/// A running engine.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    origin: Origin,
    house_rules: HouseRules,
    disk: Arc<Folder>,
    disk_limit: u64,
    inbox: mpsc::UnboundedSender<Inbound>,
    clock: Clock,
    last_client: AtomicU64,
    current_until: AtomicU64,
    free_bytes: AtomicU64,
    registry: Registry,
    vitals: Arc<Vitals>,
    topology: ArcSwap<Topology>,
    topology_changes: watch::Sender<()>,
    conditions: watch::Sender<Conditions>,
    is_ready: watch::Sender<bool>,
    stopped_with: watch::Sender<Option<u64>>,
}

impl Broker {
    /// Returns once the files are recovered.
    pub async fn start(setup: Setup) -> Result<Self, leveret_storage::Error> {
        let Setup {
            store_dir,
            origin,
            beginning,
            name,
            address,
            links,
            house_rules,
            disk_free_limit,
            replace_after,
            ..
        } = setup;
        let usual = Budget::default();
        let replace_after = replace_after.map_or(usual.replace_after, |time| time.as_millis() as u64);
        let copy_rate = setup.copy_rate.unwrap_or(usual.copy_rate);
        let budget = Budget { spare_disk: disk_free_limit, replace_after, copy_rate, ..usual };
        let clock = Clock::new();
        let start = Start {
            origin,
            beginning,
            name,
            address,
            budget,
            salt: rand::random(),
            runs: setup.runs,
            now: clock.now(),
        };
        let recover = move || {
            let disk = Arc::new(Folder::open(store_dir)?);
            let (engine, writer) = Engine::start(disk.clone(), start)?;
            Ok::<_, leveret_storage::Error>((disk, engine, writer))
        };
        let (disk, engine, writer) = tokio::task::spawn_blocking(recover).await.map_err(io::Error::other)??;

        let (inbox, inbound) = mpsc::unbounded_channel();
        let vitals = Arc::new(Vitals::default());
        let threads = DiskThreads::spawn(disk.clone(), writer, &inbox, vitals.clone())?;
        let shared = Arc::new(Shared {
            origin,
            house_rules,
            disk,
            disk_limit: budget.disk_limit(),
            inbox,
            clock,
            last_client: AtomicU64::new(0),
            current_until: AtomicU64::new(0),
            free_bytes: AtomicU64::new(0),
            registry: Registry::default(),
            vitals,
            topology: ArcSwap::default(),
            topology_changes: watch::Sender::new(()),
            conditions: watch::Sender::default(),
            is_ready: watch::Sender::new(false),
            stopped_with: watch::Sender::new(None),
        });
        let mut driver = Driver::new(engine, threads, shared.clone());
        driver.carry_out();
        tokio::spawn(driver.run(inbound, links));
        Ok(Self(shared))
    }

    /// Returns when the cluster knows that this node has started, which takes a majority.
    pub async fn ready(&self) {
        self.0.is_ready.subscribe().wait_for(|&is_ready| is_ready).await.ok();
    }

    /// To be called before the connections are closed, whose consumers must not take auto-delete queues with them.
    pub fn prepare_stop(&self) {
        self.order(Input::PrepareStop);
    }

    /// Hands over leadership, syncs and closes the files. Returns the number of messages that this node stores.
    pub async fn stop(&self) -> u64 {
        self.order(Input::Stop);
        let mut stopped = self.0.stopped_with.subscribe();
        stopped.wait_for(Option::is_some).await.ok().and_then(|count| *count).expect("we hold the sender")
    }

    pub fn origin(&self) -> Origin {
        self.0.origin
    }

    pub fn house_rules(&self) -> &HouseRules {
        &self.0.house_rules
    }

    /// The newest snapshot. Take it once per batch, not per message.
    pub fn topology(&self) -> Arc<Topology> {
        self.0.topology.load_full()
    }

    /// Whether a snapshot taken now has every change that has been answered anywhere. Unlike [`Self::conditions`], this
    /// is right even when the process has just been frozen and the engine has yet to notice. It reads the clock.
    pub fn is_topology_current(&self) -> bool {
        self.0.clock.now() <= self.0.current_until.load(Ordering::Acquire)
    }

    pub fn topology_changes(&self) -> watch::Receiver<()> {
        self.0.topology_changes.subscribe()
    }

    /// This node's connections.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    pub(crate) fn order(&self, input: Input) {
        self.0.send(Inbound::Order(Box::new(input)));
    }

    /// Has this node pass on, over the next seconds, the leaders that it has above the mean.
    pub fn rebalance(&self) {
        self.order(Input::Rebalance);
    }

    pub fn set_memory_alarm(&self, is_on: bool) {
        self.order(Input::MemoryAlarm(is_on));
    }

    /// As of a second ago at most.
    pub fn free_disk_bytes(&self) -> u64 {
        self.0.free_bytes.load(Ordering::Relaxed)
    }

    /// The free space below which the disk alarm goes on.
    pub fn disk_limit_bytes(&self) -> u64 {
        self.0.disk_limit
    }

    pub fn conditions(&self) -> watch::Receiver<Conditions> {
        self.0.conditions.subscribe()
    }

    /// Returns when every reachable node has applied the change. After an error it may still take effect.
    pub async fn change(&self, change: Change) -> Result<Outcome, NoMajority> {
        self.submit(change, false).await.unwrap_or(Err(NoMajority))
    }

    /// Submits the change at once and keeps it until it is applied, whatever becomes of the future.
    pub fn change_eventually(&self, change: Change) -> impl Future<Output = ()> + use<> {
        let applied = self.submit(change, true);
        async move { drop(applied.await) }
    }

    fn submit(&self, change: Change, is_patient: bool) -> oneshot::Receiver<Result<Outcome, NoMajority>> {
        let (reply, outcome) = oneshot::channel();
        self.0.send(Inbound::Change { change: Box::new(change), is_patient, reply: ReplyTo::Change(reply) });
        outcome
    }

    pub async fn query(&self, query: Query) -> Result<QueueStatus, QueueError> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Inbound::Query(query, ReplyTo::Query(reply)));
        answer.await.unwrap_or(Err(QueueError::NoLeader))
    }

    /// All the queues that this node leads, in ascending order.
    pub async fn census(&self) -> Vec<(QueueId, QueueStatus)> {
        let queues = self.topology().queue_ids().collect();
        self.census_of(queues).await
    }

    /// Those of the queues that this node leads, in their order. It wakes none, and finds none once the engine has stopped.
    pub async fn census_of(&self, queues: Vec<QueueId>) -> Vec<(QueueId, QueueStatus)> {
        // So that messages get their turn in between.
        const AT_ONCE: usize = 500;
        let mut census = Vec::with_capacity(queues.len());
        for some in queues.chunks(AT_ONCE) {
            let some = some.to_vec();
            let add = move |engine: &Engine| {
                census.extend(engine.census(&some));
                census
            };
            census = self.look(add).await.unwrap_or_default();
        }
        census
    }

    /// Those of the queues of which this node has a whole copy. `None` once the engine has stopped.
    pub async fn copies_among(&self, queues: Vec<QueueId>) -> Option<Vec<QueueId>> {
        self.look(|engine| queues.into_iter().filter(|queue| engine.has_copy_of(*queue)).collect()).await
    }

    async fn look<T: Send + 'static>(&self, look: impl FnOnce(&Engine) -> T + Send + 'static) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Inbound::Look(Box::new(|engine| drop(reply.send(look(engine))))));
        answer.await.ok()
    }

    pub fn vitals(&self) -> &Vitals {
        &self.0.vitals
    }

    pub fn client(&self) -> Client {
        Client::new(ClientId(self.0.last_client.fetch_add(1, Ordering::Relaxed) + 1), self.0.clone())
    }
}

impl Shared {
    /// Once the engine has stopped this drops the message, and with it any reply that somebody waits for.
    fn send(&self, message: Inbound) {
        self.inbox.send(message).ok();
    }
}
