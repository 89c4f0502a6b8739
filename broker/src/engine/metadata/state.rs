//! The metadata as a Raft machine: the topology, and which requests it has seen.

use bytes::Bytes;
use leveret_cluster::raft::{self, SavedGroup};
use leveret_storage::{Malformed, Packed, Parcel, decode, encode};
use serde::{Deserialize, Serialize};

use crate::ids::Origin;
use crate::meta::{Applied, Change, Outcome, Topology, Touched};
use crate::queue::{LastStamps, Stamp};

pub struct State {
    origin: Origin,
    pub topology: Topology,
    pub stamps: LastStamps,
    pub news: News,
    /// The size of the last base record.
    pub stored_bytes: usize,
}

/// What has been applied since the engine last looked.
#[derive(Default)]
pub struct News {
    pub is_changed: bool,
    /// The whole topology is another, so `touched` says nothing.
    pub is_replaced: bool,
    pub touched: Touched,
    /// Of this node's own requests, by their numbers.
    pub outcomes: Vec<(u64, Outcome)>,
}

#[derive(Serialize, Deserialize)]
pub struct Base {
    pub group: SavedGroup,
    #[serde(skip)]
    pub state: Bytes,
}

impl Packed for Base {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        self.group.blobs(visit);
        visit(&mut self.state);
    }
}

pub fn entry(stamp: Stamp, change: Option<&Change>) -> Bytes {
    encode(&(stamp, change))
}

pub fn read_entry(entry: &[u8]) -> Result<(Stamp, Option<Change>), Malformed> {
    decode(entry)
}

impl State {
    pub fn new(origin: Origin, topology: Topology) -> Self {
        let news = News { is_changed: true, is_replaced: true, ..News::default() };
        Self { origin, topology, stamps: LastStamps::default(), news, stored_bytes: 0 }
    }

    pub fn encode(&self) -> Bytes {
        encode(&(&self.stamps, self.topology.encode()))
    }

    pub fn load(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let (stamps, topology): (LastStamps, Bytes) = decode(bytes)?;
        (self.topology, self.stamps, self.stored_bytes) = (Topology::decode(&topology)?, stamps, bytes.len());
        (self.news.is_changed, self.news.is_replaced) = (true, true);
        Ok(())
    }
}

impl raft::Machine for State {
    fn apply(&mut self, command: raft::Command) {
        let (stamp, change) = read_entry(&command.head).expect("the leader has read the entry");
        if self.stamps.admit(stamp) {
            self.news.is_changed |= change.is_some();
            let outcome = change.map_or(Ok(Applied::Unchanged), |it| self.topology.apply(it, &mut self.news.touched));
            if stamp.origin == self.origin {
                self.news.outcomes.push((stamp.number, outcome));
            }
        }
    }

    fn restore(&mut self, state: &[u8]) {
        self.load(state).expect("a leader wrote the snapshot");
    }

    fn base(&mut self, group: SavedGroup) -> Parcel {
        let state = self.encode();
        self.stored_bytes = state.len();
        Base { group, state }.pack()
    }
}
