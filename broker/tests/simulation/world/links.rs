//! The connections between the nodes, and what can go wrong with them.

use leveret_broker::engine::Input;
use leveret_broker::ids::NodeId;
use leveret_storage::Parcel;
use rand::RngExt;

use super::{Happening, MILLI, Micros, World};

/// After which a node closes a link, at most.
pub const SILENCE: Micros = 1200 * MILLI;

impl World {
    pub(super) fn dial(&mut self, node: NodeId, peer: NodeId) {
        if self.process(node).links.contains_key(&peer) || self.nodes[&peer].process.is_none() {
            return;
        }
        if !self.can_call(node, peer) {
            return self.soon(200 * MILLI, node, Happening::Dial(peer));
        }
        let connection = self.unique();
        self.connections.insert(connection, [Some(0); 2]);
        for (side, other) in [(node, peer), (peer, node)] {
            if self.process(side).links.insert(other, connection).is_some() {
                self.input(side, Input::Down(other));
            }
            self.input(side, Input::Up(other));
        }
        self.turn(peer);
    }

    pub(super) fn can_call(&self, node: NodeId, peer: NodeId) -> bool {
        !(self.cuts.contains(&(node, peer))
            || self.nodes[&peer].frozen_until > self.now
            || self.frozen.contains_key(&peer))
    }

    pub(super) fn send(&mut self, from: NodeId, to: NodeId, parcel: Parcel) {
        let (connection, delay) = (self.process(from).links[&to], self.random.random_range(20..500));
        if let Some(arrival) = self.connections.get_mut(&connection).and_then(|it| it[usize::from(from < to)].as_mut())
        {
            *arrival = (self.now + self.link_delay + delay).max(*arrival);
            let at = *arrival;
            self.schedule(at, to, Happening::Parcel { from, connection, parcel });
        }
    }

    fn connection(&self, a: NodeId, b: NodeId) -> Option<u64> {
        self.nodes[&a].process.as_ref()?.links.get(&b).copied()
    }

    /// `side` learns within `delay` that its link to `peer` is gone.
    pub(super) fn notice_loss(&mut self, connection: u64, side: NodeId, peer: NodeId, delay: Micros) {
        let at = self.now + self.random.random_range(delay * 3 / 4..delay);
        self.schedule(at, side, Happening::Down { peer, connection });
    }

    /// Drops what is in flight between two nodes. They notice after `delay`, and connect again unless they are cut off.
    pub fn reset_link(&mut self, a: NodeId, b: NodeId, delay: Micros) {
        if let Some(connection) = self.connection(a, b) {
            self.connections.remove(&connection);
            [(a, b), (b, a)].into_iter().for_each(|(side, peer)| self.notice_loss(connection, side, peer, delay));
        }
    }

    pub fn cut_off(&mut self, node: NodeId) {
        self.others(node).into_iter().for_each(|peer| self.cut(node, peer));
    }

    pub fn cut(&mut self, a: NodeId, b: NodeId) {
        self.cuts.extend([(a, b), (b, a)]);
        self.reset_link(a, b, SILENCE);
    }

    /// `from` goes on hearing `to` until that closes the silent link. No new one comes about, as that takes both ways.
    pub fn cut_one_way(&mut self, from: NodeId, to: NodeId) {
        self.cuts.extend([(from, to), (to, from)]);
        let Some(connection) = self.connection(from, to) else { return };
        self.connections.entry(connection).and_modify(|ways| ways[usize::from(from < to)] = None);
        [(from, to), (to, from)].into_iter().for_each(|(side, peer)| self.notice_loss(connection, side, peer, SILENCE));
    }

    pub fn heal(&mut self) {
        self.cuts.clear();
    }
}
