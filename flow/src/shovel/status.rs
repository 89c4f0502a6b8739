//! The shovels that this process runs: how they are doing, and a way to restart one.

use std::sync::Arc;
use std::time::SystemTime;

use leveret_broker::meta::Name;
use serde::{Deserialize, Serialize};

use super::job::{DESTINATION_URI, SOURCE_URI};
use crate::engine::board::{self, Entry, Key, Phase};
use crate::engine::lock;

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

pub fn statuses() -> Vec<Status> {
    let status = |entry: Arc<Entry>| {
        let ((phase, since), mut facts, meter) = (entry.phase(), lock(&entry.facts).clone(), &entry.meter);
        let [source, destination] = [SOURCE_URI, DESTINATION_URI].map(|key| facts.remove(key).unwrap_or_default());
        let state = match phase {
            Phase::Stopped => return None,
            Phase::Starting => State::Starting,
            Phase::Running => State::Running { source, destination },
            Phase::Troubled(reason) => State::Terminated(reason),
        };
        let (Key { vhost, name, .. }, route) = (entry.key.clone(), facts.into_iter().collect());
        let (forwarded, pending, obstacle) = (meter.moved(), meter.held(), meter.obstacle());
        Some(Status { vhost, name, state, since, route, forwarded, pending, obstacle })
    };
    board::entries().into_iter().filter(|entry| entry.key.component.is_none()).filter_map(status).collect()
}

/// False if this node does not run it.
pub fn restart(vhost: &str, name: &str) -> bool {
    let entry = Entry::find(&Key { vhost: vhost.into(), name: name.into(), component: None });
    entry.map(|entry| entry.restart.notify_one()).is_some()
}
