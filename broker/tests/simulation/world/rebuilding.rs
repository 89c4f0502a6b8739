//! Nodes that lose their journals, and come back as a real one does.

use std::sync::Arc;

use leveret_broker::engine::{Input, Reply, Token};
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Applied, Change};
use leveret_broker::salvage::{NewJournal, Salvage};
use leveret_storage::{Disk, SimulatedDisk, journal};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{BUDGET, DISK, MILLI, Micros, Node, World};

pub struct Application {
    token: Token,
    repeat_at: Micros,
}

impl World {
    /// Stops the node, and flips bits in its journal until one of them matters.
    pub fn damage_journal(&mut self, node: NodeId) {
        self.crash(node);
        self.spoiled.insert(node);
        let mut files = self.disk(node).list().unwrap();
        files.retain(|name| name.starts_with("journal-"));
        while journal::inspect(self.disk(node), BUDGET.journal).is_ok() {
            let name = files.choose(&mut self.random).unwrap();
            self.flip_bit_in(node, name);
        }
    }

    pub fn wipe(&mut self, node: NodeId) {
        self.crash(node);
        self.spoiled.insert(node);
        self.node(node).disk = SimulatedDisk::new(DISK);
    }

    pub fn has_spoiled_any(&self) -> bool {
        !self.spoiled.is_empty()
    }

    pub(super) fn apply_to_rejoin(&mut self, node: NodeId) {
        self.node(node).application = Some(Application { token: Token(0), repeat_at: 0 });
    }

    pub(super) fn follow_applications(&mut self) {
        for node in self.members.clone() {
            let Some(&Application { token, repeat_at }) = self.nodes[&node].application.as_ref() else { continue };
            if let Some(Reply::Change(Ok(Ok(Applied::Member(successor))))) = self.replies.remove(&token) {
                self.succeed(node, successor);
            } else if repeat_at <= self.now {
                self.ask_a_peer(node);
            }
        }
    }

    fn ask_a_peer(&mut self, node: NodeId) {
        let (token, peer) = (Token(self.unique()), *self.others(node).choose(&mut self.random).unwrap());
        self.node(node).application = Some(Application { token, repeat_at: self.now + 500 * MILLI });
        if self.engine(peer).is_some() && self.can_call(node, peer) && !self.process(peer).links.contains_key(&node) {
            let change = Change::ReplaceMember { node, address: String::new(), join_token: 2, is_forced: false };
            self.input(peer, Input::Outlive(node));
            self.input(peer, Input::Change { token, change, is_patient: false });
        }
    }

    /// The power fails during the first attempt at the salvage.
    fn succeed(&mut self, node: NodeId, successor: NodeId) {
        let (name, disk) = (self.nodes[&node].name.clone(), self.disk(node).clone());
        disk.set_capacity(DISK);
        let salvage = |salt| {
            let journal = NewJournal { disk: Arc::new(disk.clone()), geometry: BUDGET.journal, salt };
            Salvage::set_aside(&disk, 1)?.store_for_member(journal)
        };
        disk.fail_at_sync(self.random.random_range(1..20));
        salvage(self.random.random()).ok();
        disk.lose_unsynced(|| self.random.random());
        salvage(self.random.random()).unwrap();
        self.nodes.insert(successor, Node::new(name, disk));
        self.members.iter_mut().filter(|member| **member == node).for_each(|member| *member = successor);
        self.start(successor);
    }
}
