//! A queue's machine together with its messages, and the base record that holds both.

use bytes::Bytes;
use leveret_cluster::raft::{self, SavedGroup};
use leveret_storage::{Packed, Parcel, decode};
use serde::{Deserialize, Serialize};

use super::machine::{Command, Effect, Machine};
use super::store::{SavedStore, Store};
use crate::id_set::IdSet;

#[derive(Default)]
pub struct Contents {
    pub machine: Machine,
    pub store: Store,
}

#[derive(Serialize, Deserialize)]
pub struct Base {
    /// `None` for a local queue.
    pub group: Option<SavedGroup>,
    machine: Machine,
    store: SavedStore,
}

impl Packed for Base {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        if let Some(group) = &mut self.group {
            group.blobs(visit);
        }
        self.store.runs.iter_mut().for_each(|run| visit(&mut run.bytes));
    }
}

impl Base {
    pub fn split(self) -> (Option<SavedGroup>, Contents) {
        let mut store = Store::from(self.store);
        // A segment that was being written to is named even if nothing in it was needed any more.
        store.collect(0..u64::MAX, &self.machine);
        (self.group, Contents { machine: self.machine, store })
    }
}

impl Contents {
    pub fn execute(&mut self, command: Command) {
        match self.machine.apply(command) {
            Effect::None => {}
            Effect::Added(run) => self.store.insert(run),
            Effect::Removed(ids) => ids.ranges().for_each(|ids| self.store.collect(ids, &self.machine)),
        }
    }

    /// The base record, which leaves out the messages in `transient`.
    pub fn save(&mut self, group: Option<SavedGroup>, transient: &IdSet) -> Parcel {
        let mut machine = self.machine.clone();
        transient.ranges().for_each(|ids| machine.live.remove(ids));
        Base { group, store: self.store.save(&machine), machine }.pack()
    }
}

impl raft::Machine for Contents {
    fn apply(&mut self, entry: raft::Command) {
        self.execute(Command::from_entry(entry).expect("a leader wrote the entry"));
    }

    fn restore(&mut self, state: &[u8]) {
        self.machine = decode(state).expect("a leader wrote the snapshot");
        self.store.collect(0..u64::MAX, &self.machine);
    }

    fn base(&mut self, group: SavedGroup) -> Parcel {
        self.save(Some(group), &IdSet::default())
    }
}
