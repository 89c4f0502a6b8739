//! Nodes that join and leave, or that lose their journals and come back as a real one does.

use std::sync::Arc;

use leveret_broker::engine::{Input, Reply, Token};
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Applied, Change};
use leveret_broker::salvage::{NewJournal, Salvage};
use leveret_storage::{Disk, SimulatedDisk, journal};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{BUDGET, DISK, MILLI, Micros, Node, World, name};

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

    /// At most one, so that its id is known beforehand.
    pub fn add_machine(&mut self, size: u32) {
        let node = NodeId(size + 1);
        if !self.nodes.contains_key(&node) {
            self.members.push(node);
            self.nodes.insert(node, Node::new(name(node), SimulatedDisk::new(DISK)));
            self.apply_to_join(node);
        }
    }

    pub fn is_leaving(&self, node: NodeId) -> bool {
        self.retires && self.members.iter().filter_map(|it| self.engine(*it)).any(|it| it.topology().was_removed(node))
    }

    pub fn has_spoiled_any(&self) -> bool {
        !self.spoiled.is_empty()
    }

    pub(super) fn apply_to_join(&mut self, node: NodeId) {
        self.node(node).application = Some(Application { token: Token(0), repeat_at: 0 });
    }

    pub(super) fn follow_applications(&mut self) {
        for node in self.members.clone() {
            if self.retires && self.is_dismissed(node) {
                self.crash(node);
                self.members.retain(|member| *member != node);
            }
            let Some(&Application { token, repeat_at }) = self.nodes[&node].application.as_ref() else { continue };
            if let Some(Reply::Change(Ok(Ok(Applied::Member(successor))))) = self.replies.remove(&token) {
                if successor == node {
                    self.node(node).application = None;
                    self.start(node);
                } else {
                    self.succeed(node, successor);
                }
            } else if repeat_at <= self.now {
                self.ask_a_peer(node);
            }
        }
    }

    fn ask_a_peer(&mut self, node: NodeId) {
        let (token, peer) = (Token(self.unique()), *self.others(node).choose(&mut self.random).unwrap());
        self.node(node).application = Some(Application { token, repeat_at: self.now + 500 * MILLI });
        if self.engine(peer).is_some() && self.can_call(node, peer) && !self.process(peer).links.contains_key(&node) {
            let (address, join_token) = (String::new(), 2);
            let change = if self.spoiled.contains(&node) {
                self.input(peer, Input::Outlive(node));
                Change::ReplaceMember { node, address, join_token, is_forced: false }
            } else {
                Change::AddMember { name: name(node), address, join_token }
            };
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
