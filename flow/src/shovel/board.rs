//! The shovels that this process runs: how they are doing, and a way to restart one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use leveret_broker::meta::Name;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::pump::Meter;

/// A vhost and a name.
pub type Key = (Name, Name);

static BOARD: Mutex<BTreeMap<Key, Arc<Entry>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum State {
    Starting,
    /// With the URIs in use, which hold no login.
    Running {
        source: String,
        destination: String,
    },
    /// With the reason. It lasts through the attempts to reconnect.
    Terminated(String),
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub vhost: Name,
    pub name: Name,
    pub state: State,
    pub since: SystemTime,
    /// Queues, exchanges and keys, by the keys of the definition.
    pub route: Vec<(String, String)>,
    pub forwarded: u64,
    pub pending: u64,
    /// Why a running shovel gets nowhere.
    pub obstacle: Option<String>,
}

pub struct Entry {
    route: Vec<(String, String)>,
    state: Mutex<(State, SystemTime)>,
    pub meter: Arc<Meter>,
    pub restart: Notify,
}

/// On the board until it is dropped.
pub struct Posting {
    key: Key,
    pub entry: Arc<Entry>,
}

impl Posting {
    pub fn new(key: Key, route: Vec<(String, String)>) -> Self {
        let state = Mutex::new((State::Starting, SystemTime::now()));
        let entry = Arc::new(Entry { route, state, meter: Arc::default(), restart: Notify::new() });
        lock(&BOARD).insert(key.clone(), entry.clone());
        Self { key, entry }
    }

    /// False if it was in that state already.
    pub fn set(&self, new: State) -> bool {
        let mut state = lock(&self.entry.state);
        let is_new = state.0 != new;
        if is_new {
            *state = (new, SystemTime::now());
        }
        is_new
    }
}

impl Drop for Posting {
    fn drop(&mut self) {
        let mut board = lock(&BOARD);
        if board.get(&self.key).is_some_and(|entry| Arc::ptr_eq(entry, &self.entry)) {
            board.remove(&self.key);
        }
    }
}

pub fn statuses() -> Vec<Status> {
    let status = |((vhost, name), entry): (&Key, &Arc<Entry>)| {
        let ((state, since), meter) = (lock(&entry.state).clone(), &entry.meter);
        let (forwarded, pending, obstacle) = (meter.moved(), meter.held(), meter.obstacle());
        let (vhost, name, route) = (vhost.clone(), name.clone(), entry.route.clone());
        Status { vhost, name, state, since, route, forwarded, pending, obstacle }
    };
    lock(&BOARD).iter().map(status).collect()
}

/// False if this node does not run it.
pub fn restart(vhost: &str, name: &str) -> bool {
    lock(&BOARD).get(&(vhost.into(), name.into())).map(|entry| entry.restart.notify_one()).is_some()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
