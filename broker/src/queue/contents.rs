//! A queue's machine together with its messages, and the base record that holds both.

use bytes::Bytes;
use leveret_cluster::raft::{self, SavedGroup};
use leveret_storage::{Packed, Parcel, decode};
use serde::{Deserialize, Serialize};

use super::machine::{Command, Effect, Machine, News};
use super::store::{SavedStore, Stores};
use crate::id_set::IdSet;

#[derive(Default)]
pub struct Contents {
    pub machine: Machine,
    pub stores: Stores,
    /// What has been applied since the leader last looked.
    pub news: Vec<News>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Base {
    /// `None` for a local queue.
    pub group: Option<SavedGroup>,
    machine: Machine,
    pub stores: Vec<SavedStore>,
}

impl Packed for Base {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        if let Some(group) = &mut self.group {
            group.blobs(visit);
        }
        self.stores.iter_mut().flat_map(|store| &mut store.runs).for_each(|run| visit(&mut run.bytes));
    }
}

impl Base {
    pub fn split(self) -> (Option<SavedGroup>, Contents) {
        let mut stores = Stores::from(self.stores);
        // A segment that was being written to is named even if nothing in it was needed any more.
        stores.collect_all(&self.machine);
        (self.group, Contents { machine: self.machine, stores, news: Vec::new() })
    }
}

impl Contents {
    pub fn execute(&mut self, command: Command) {
        self.machine.apply(command, &mut |machine, effect| match effect {
            Effect::Added(run) => self.stores.of(run.first).insert(run),
            Effect::Removed(ids) => ids.ranges().for_each(|ids| self.stores.of(ids.start).collect(ids, machine)),
            Effect::News(news) => self.news.push(news),
        });
    }

    /// The base record, which leaves out the messages in `transient`.
    pub fn save(&mut self, group: Option<SavedGroup>, transient: &IdSet) -> Parcel {
        self.stores.release_dead();
        self.copy(group, transient)
    }

    /// Like a base record, but not for this node's journal.
    pub fn copy(&self, group: Option<SavedGroup>, transient: &IdSet) -> Parcel {
        let mut machine = self.machine.clone();
        transient.ranges().for_each(|ids| machine.forget(ids));
        Base { group, stores: self.stores.iter().map(|store| store.save(&machine)).collect(), machine }.pack()
    }
}

impl raft::Machine for Contents {
    fn apply(&mut self, entry: raft::Command) {
        self.execute(Command::from_entry(entry).expect("a leader wrote the entry"));
    }

    fn restore(&mut self, state: &[u8]) {
        self.machine = decode(state).expect("a leader wrote the snapshot");
        self.stores.collect_all(&self.machine);
    }

    fn base(&mut self, group: SavedGroup) -> Parcel {
        self.save(Some(group), &IdSet::default())
    }
}
