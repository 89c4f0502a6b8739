//! How the jobs of this process are doing. A component's entry lasts while it is defined, also when it is stopped.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use leveret_broker::meta::Name;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::lock;
use super::pump::Meter;
use super::worker::CALM;

const MOST_BULLETINS: usize = 10;
const MOST_BULLETIN_BYTES: usize = 2048;

static BOARD: Mutex<BTreeMap<Key, Arc<Entry>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub vhost: Name,
    /// Of the flow or the shovel.
    pub name: Name,
    /// `None` for a shovel.
    pub component: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// It has no worker on this node.
    Stopped,
    Starting,
    Running,
    /// With the reason. It lasts through the attempts to open again.
    Troubled(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bulletin {
    /// The last time, in milliseconds since 1970.
    pub at: u64,
    pub level: Level,
    pub text: String,
    pub count: u64,
    /// It may quote a message.
    pub shows_content: bool,
}

/// Of what has been confirmed. Bytes are those of bodies.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub messages_in: u64,
    pub bytes_in: u64,
    /// To an output other than `failure`, or to the outside.
    pub messages_out: u64,
    pub bytes_out: u64,
    /// By output, with `failure`.
    pub sent: BTreeMap<String, u64>,
    /// The component's own.
    pub counters: BTreeMap<String, u64>,
}

/// One component on this node. While it moves, and afterwards, several nodes have one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub vhost: Name,
    pub flow: Name,
    /// It is [`EXPIRY`](crate::EXPIRY) for the job that records expired messages.
    pub component: Name,
    pub phase: Phase,
    /// By back pressure or an alarm.
    pub is_paused: bool,
    pub counts: Counts,
    /// The oldest first.
    pub bulletins: Vec<Bulletin>,
}

pub struct Entry {
    pub key: Key,
    phase: Mutex<(Phase, SystemTime)>,
    /// How many things hold it up.
    pauses: AtomicU32,
    counts: Mutex<Counts>,
    bulletins: Mutex<VecDeque<Bulletin>>,
    /// What a shovel tells of its two ends.
    pub facts: Mutex<BTreeMap<String, String>>,
    pub meter: Arc<Meter>,
    pub restart: Notify,
}

/// The entry counts as paused until it is dropped.
pub struct Pause(Arc<Entry>);

impl Entry {
    /// It takes the place of an earlier one.
    pub fn fresh(key: Key) -> Arc<Self> {
        let (phase, (pauses, counts, bulletins, facts, meter, restart)) =
            (Mutex::new((Phase::Starting, SystemTime::now())), Default::default());
        let entry = Arc::new(Self { key, phase, pauses, counts, bulletins, facts, meter, restart });
        lock(&BOARD).insert(entry.key.clone(), entry.clone());
        entry
    }

    pub fn find(key: &Key) -> Option<Arc<Self>> {
        lock(&BOARD).get(key).cloned()
    }

    /// With the time since when.
    pub fn phase(&self) -> (Phase, SystemTime) {
        lock(&self.phase).clone()
    }

    pub fn enter(&self, new: Phase) {
        let mut phase = lock(&self.phase);
        if phase.0 != new {
            *phase = (new, SystemTime::now());
        }
    }

    pub fn pause(self: &Arc<Self>) -> Pause {
        self.pauses.fetch_add(1, Ordering::Relaxed);
        Pause(self.clone())
    }

    pub fn is_paused(&self) -> bool {
        self.pauses.load(Ordering::Relaxed) > 0
    }

    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        lock(&self.counts)
    }

    pub fn post(&self, level: Level, text: &str, shows_content: bool) {
        let text = &text[..text.floor_char_boundary(MOST_BULLETIN_BYTES)];
        let at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let is_news =
            add(&mut lock(&self.bulletins), Bulletin { at, level, text: text.to_owned(), count: 1, shows_content });
        if is_news && level > Level::Info && !shows_content {
            let Key { vhost, name, component } = &self.key;
            match component {
                Some(component) => {
                    tracing::warn!(?vhost, flow = ?name, ?component, ?text, "a flow has a bulletin")
                }
                None => tracing::warn!(?vhost, shovel = ?name, reason = ?text, "a shovel has stopped"),
            }
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.pauses.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Returns whether it is news. Those of each level push out only their like.
fn add(bulletins: &mut VecDeque<Bulletin>, mut new: Bulletin) -> bool {
    let alike = || bulletins.iter().enumerate().filter(|(_, old)| old.level == new.level);
    let repeat = alike().find(|(_, old)| old.text == new.text);
    let is_news = repeat.is_none_or(|(_, old)| new.at.saturating_sub(old.at) > CALM.as_millis() as u64);
    let repeat = repeat.map(|(place, old)| (place, old.count));
    let oldest = alike().next().filter(|_| alike().count() >= MOST_BULLETINS).map(|(place, _)| (place, 0));
    if let Some((place, count)) = repeat.or(oldest) {
        bulletins.remove(place);
        new.count += count;
    }
    bulletins.push_back(new);
    is_news
}

pub fn entries() -> Vec<Arc<Entry>> {
    lock(&BOARD).values().cloned().collect()
}

pub fn retain(is_wanted: impl Fn(&Key) -> bool) {
    lock(&BOARD).retain(|key, _| is_wanted(key));
}

/// Of the flows, by vhost and name, that are wanted.
pub fn reports(is_wanted: impl Fn(&str, &str) -> bool) -> Vec<Report> {
    let report = |entry: Arc<Entry>| {
        let Key { vhost, name: flow, component } =
            Some(&entry.key).filter(|key| is_wanted(&key.vhost, &key.name))?.clone();
        let (counts, bulletins) = (entry.counts().clone(), lock(&entry.bulletins).clone().into());
        let (phase, is_paused) = (entry.phase().0, entry.is_paused());
        Some(Report { vhost, flow, component: component?, phase, is_paused, counts, bulletins })
    };
    entries().into_iter().filter_map(report).collect()
}
