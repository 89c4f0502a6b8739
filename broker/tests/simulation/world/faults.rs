//! What can go wrong with a node, its disk and its links.

use std::io::IoSlice;

use leveret_broker::ids::NodeId;
use leveret_storage::{Disk, segment};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Happening, MILLI, Micros, NODES, Process, SECOND, World};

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
        process.links.iter().for_each(|(&peer, &connection)| self.break_link(connection, &[peer], &[node], 2 * MILLI));
        Some(process)
    }

    /// Each of `sides` learns within `delay` that its link to the matching one of `peers` is gone.
    pub(super) fn break_link(&mut self, connection: u64, sides: &[NodeId], peers: &[NodeId], delay: Micros) {
        self.connections.remove(&connection);
        for (&side, &peer) in sides.iter().zip(peers) {
            let at = self.now + self.random.random_range(delay * 3 / 4..delay);
            self.schedule(at, side, Happening::Down { peer, connection });
        }
    }

    /// Drops what is in flight between two nodes. They notice after `delay`, and connect again unless they are cut off.
    pub fn reset_link(&mut self, a: NodeId, b: NodeId, delay: Micros) {
        if let Some(&connection) = self.nodes[&a].process.as_ref().and_then(|process| process.links.get(&b)) {
            self.break_link(connection, &[a, b], &[b, a], delay);
        }
    }

    pub fn cut_off(&mut self, node: NodeId) {
        NODES.into_iter().for_each(|peer| self.cut(node, peer));
    }

    pub fn cut(&mut self, a: NodeId, b: NodeId) {
        self.cuts.extend([(a, b), (b, a)]);
        self.reset_link(a, b, 1200 * MILLI);
    }

    pub fn hang_disk(&mut self, node: NodeId, duration: Micros) {
        self.node(node).disk_hangs_until = self.now + duration;
    }

    /// In one of the node's segments, if it has any.
    pub fn flip_bit(&mut self, node: NodeId) {
        let disk = self.disk(node).clone();
        let Some(&number) = segment::list(&disk).unwrap().choose(&mut self.random) else { return };
        let mut file = disk.open(&format!("segment-{number}")).unwrap();
        let offset = self.random.random_range(0..=file.size().unwrap());
        if let [byte] = file.read(offset, 1).unwrap()[..] {
            file.write(offset, &mut [IoSlice::new(&[byte ^ 1 << self.random.random_range(0..8)])]).unwrap();
        }
    }

    pub fn heal(&mut self) {
        self.cuts.clear();
    }

    pub fn freeze(&mut self, node: NodeId, duration: Micros) {
        self.node(node).frozen_until = self.now + duration;
        self.schedule(self.now + duration, node, Happening::Timer);
        if duration > SECOND {
            NODES.into_iter().for_each(|peer| self.reset_link(node, peer, 1200 * MILLI));
        }
    }
}
