//! Keeps the book: counts each second, lengths every five, and the disk every minute.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use leveret_broker::Broker;
use leveret_broker::ids::QueueId;
use leveret_broker::node::Node;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::archive::Archive;
use super::book::{Book, existing};
use super::peers::Remembered;
use super::series::{RATE_SPAN, Second};
use super::subject::{Field, Subject};
use super::trends::{Trend, Trends};
use crate::clock::since_1970;
use crate::error::{ApiError, ApiResult};
use crate::members::Question;

const THINNING_INTERVAL: Second = 60;
const SAVING_INTERVAL: Duration = Duration::from_secs(60);
/// After a large save the next waits longer, to stay below this.
const SAVED_BYTES_PER_SECOND: usize = 16 << 10;

/// A process runs one node.
static KEEPER: LazyLock<Arc<Mutex<Option<Keeper>>>> = LazyLock::new(Arc::default);
static SAVING: Mutex<()> = Mutex::const_new(());

pub struct Keeper {
    pub book: Book,
    pub remembered: Remembered,
    trends: Trends,
    archive: Archive,
    /// The last that ran.
    pub broker: Broker,
}

impl Keeper {
    fn take_news(&mut self) {
        self.book.set_time(now());
        let news = self.broker.registry().take_news();
        self.book.note(news, &self.broker.topology());
    }

    fn forget_what_is_gone(&mut self) {
        let (topology, connections) = (self.broker.topology(), self.broker.registry().connections());
        let clients = connections.iter().flat_map(|connection| {
            let channels = connection.channel_serials().into_iter().map(Subject::Channel);
            channels.chain([Subject::Connection(connection.info.client)])
        });
        let exists = existing(&topology, clients);
        self.book.retain(&exists);
        self.remembered.retain(&exists);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct TrendsWanted;

impl Question for TrendsWanted {
    const TOPIC: &str = "trends";
    type Answer = Vec<(QueueId, Trend)>;

    async fn answer(self, node: Node, _: Broker) -> ApiResult<Self::Answer> {
        let trends = with_keeper(&node, |keeper| keeper.trends.all().collect());
        trends.await.ok_or_else(|| ApiError::NotServing(node.name()))
    }
}

pub fn now() -> Second {
    since_1970().as_secs() as Second
}

/// Runs `work` off the runtime, on a book that has every count up to this moment. `None` if the app has never run.
pub async fn with_keeper<T: Send + 'static>(
    node: &Node,
    work: impl FnOnce(&mut Keeper) -> T + Send + 'static,
) -> Option<T> {
    let mut slot = KEEPER.clone().lock_owned().await;
    let broker = node.broker();
    if slot.as_ref().is_none_or(|keeper| keeper.archive.cluster != node.cluster_id().0) {
        let broker = broker.clone()?;
        let (archive, book) = Archive::open(node, &broker).await;
        *slot = Some(Keeper { book, remembered: Remembered::default(), trends: Trends::default(), archive, broker });
    }
    let work = move || {
        let keeper = slot.as_mut()?;
        if let Some(broker) = broker.filter(|broker| broker.origin() != keeper.broker.origin()) {
            keeper.take_news();
            // The app has started again, and so have the numbers of its connections and channels.
            keeper.book.retain(Subject::is_lasting);
            keeper.broker = broker;
        }
        keeper.take_news();
        Some(work(keeper))
    };
    tokio::task::spawn_blocking(work).await.ok()?
}

/// Samples for as long as the process runs, whenever its app does.
pub fn start_sampling(node: Node) {
    let saver = node.clone();
    tokio::spawn(async move {
        let mut pause = SAVING_INTERVAL;
        loop {
            sleep(pause).await;
            let bytes = save(&saver, false).await.unwrap_or(0);
            pause = SAVING_INTERVAL.max(Duration::from_secs((bytes / SAVED_BYTES_PER_SECOND) as u64));
        }
    });
    tokio::spawn(async move {
        let mut last = 0;
        loop {
            last = sample(&node, &node.until_serving().await, last).await;
            sleep(Duration::from_secs(1) - Duration::from_nanos(since_1970().subsec_nanos().into())).await;
        }
    });
}

/// Takes the time of the last round, and returns that of this one.
async fn sample(node: &Node, broker: &Broker, last: Second) -> Second {
    let second = now();
    let is_due = move |interval| second / interval != last / interval;
    let newest_queue = broker.topology().newest_queue();
    let census = if is_due(RATE_SPAN) { Some(broker.census().await) } else { None };
    let usage = [
        (Field::Memory, node.memory().used),
        (Field::Descriptors, node.descriptors().0),
        (Field::DiskFree, broker.free_disk_bytes()),
    ];
    let work = move |keeper: &mut Keeper| {
        keeper.book.complete = second;
        let Some(census) = census else { return };
        keeper.book.note_lengths(&census, &keeper.broker.topology());
        keeper.trends.note(second, &census, newest_queue);
        usage.into_iter().for_each(|(field, value)| keeper.book.set(&Subject::Node, field, value));
        keeper.forget_what_is_gone();
        keeper.book.settle(second);
        if is_due(THINNING_INTERVAL) {
            keeper.book.thin(second);
        }
    };
    with_keeper(node, work).await;
    second
}

/// For the end of the process.
pub async fn save_history(node: &Node) {
    save(node, true).await;
}

/// Returns how many bytes there were to save.
async fn save(node: &Node, is_last: bool) -> Option<usize> {
    let _alone = SAVING.lock().await;
    let plan = move |keeper: &mut Keeper| {
        Some((keeper.archive.plan(&mut keeper.book, &keeper.broker, now(), is_last)?, keeper.archive.cluster))
    };
    let (writing, cluster) = with_keeper(node, plan).await??;
    let (bytes, is_written) = (writing.bytes(), writing.carry_out().await);
    with_keeper(node, move |keeper| keeper.archive.is_in_step = is_written && keeper.archive.cluster == cluster).await;
    Some(bytes)
}
