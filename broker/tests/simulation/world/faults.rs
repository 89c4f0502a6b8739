//! What can go wrong with a node, its disk and its clock.

use std::io::IoSlice;

use leveret_broker::ids::NodeId;
use leveret_storage::{Disk, segment};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::links::SILENCE;
use super::{Happening, MILLI, Micros, Process, SECOND, World};

impl World {
    /// Cuts the power in the middle of whatever is being written.
    pub fn crash(&mut self, node: NodeId) {
        let disk = self.disk(node).clone();
        let Some(mut process) = self.end_process(node) else { return };
        disk.fail_at_sync(self.random.random_range(1..3));
        process.writer.commit(&mut process.syncing).ok();
        if let Some(job) = process.writes.pop_front() {
            job.run(&disk, drop).ok();
        }
        disk.lose_unsynced(|| self.random.random_ratio(2, 3));
    }

    pub(super) fn end_process(&mut self, node: NodeId) -> Option<Process> {
        let process = self.node(node).process.take()?;
        self.frozen.remove(&node);
        for (&peer, &connection) in &process.links {
            self.connections.remove(&connection);
            self.notice_loss(connection, peer, node, 2 * MILLI);
        }
        Some(process)
    }

    pub fn hang_disk(&mut self, node: NodeId, duration: Micros) {
        self.node(node).disk_hangs_until = self.now + duration;
    }

    /// In one of the node's segments, if it has any.
    pub fn flip_bit(&mut self, node: NodeId) {
        if let Some(&number) = segment::list(self.disk(node)).unwrap().choose(&mut self.random) {
            self.flip_bit_in(node, &segment::file_name(number));
        }
    }

    pub(super) fn flip_bit_in(&mut self, node: NodeId, name: &str) {
        let mut file = self.disk(node).open(name).unwrap();
        let offset = self.random.random_range(0..=file.size().unwrap());
        if let [byte] = file.read(offset, 1).unwrap()[..] {
            file.write(offset, &mut [IoSlice::new(&[byte ^ 1 << self.random.random_range(0..8)])]).unwrap();
        }
    }

    /// A running node's clock is steady, so it can only leap ahead, as after a suspension. It is set anew at a start.
    pub fn jump_clock(&mut self, node: NodeId, most: Micros) {
        let (jump, state) = (self.random.random_range(0..most / MILLI), self.node(node));
        state.clock = if state.process.is_some() { state.clock + jump } else { jump };
        self.has_wrong_clocks = true;
    }

    pub fn freeze(&mut self, node: NodeId, duration: Micros) {
        self.node(node).frozen_until = self.now + duration;
        self.schedule(self.now + duration, node, Happening::Timer);
        if duration > SECOND {
            self.others(node).into_iter().for_each(|peer| self.reset_link(node, peer, SILENCE));
        }
    }
}
