//! What a replica takes of its node's memory and disk, and giving some of it back.

use leveret_cluster::raft::Millis;

use super::Replica;
use crate::engine::Context;
use crate::queue::contents::Contents;
use crate::queue::log::Log;

impl Replica {
    pub fn rebase(&mut self, context: &mut Context) {
        match &mut self.log {
            Log::Local(log) => log.rebase(&mut self.contents, &mut context.host.ledger),
            Log::Raft(group) => group.rebase(&mut self.contents, &mut context.host),
        }
    }

    pub fn spill(&mut self, arrived_before: Millis, context: &mut Context) {
        let Contents { machine, stores, .. } = &mut self.contents;
        stores.iter_mut().for_each(|store| store.spill(self.def.id, arrived_before, machine, context));
    }

    pub fn files(&self) -> impl Iterator<Item = u64> + '_ {
        self.contents.stores.files()
    }

    /// One of each segment.
    pub fn segment_ids(&self) -> impl Iterator<Item = u64> + '_ {
        self.contents.stores.segment_ids()
    }

    pub fn verify(&mut self, id: u64, context: &mut Context) {
        self.contents.stores.of(id).verify(self.def.id, id, context);
    }

    pub fn resident_bytes(&self) -> usize {
        self.contents.stores.resident_bytes()
    }

    pub fn spillable_bytes(&self, arrived_before: Millis) -> usize {
        self.contents.stores.iter().map(|store| store.spillable_bytes(arrived_before)).sum()
    }

    pub fn drained_at(&self) -> Millis {
        self.drained.0
    }

    pub fn is_consumed(&self, now: Millis) -> bool {
        const WITHIN: Millis = 100;
        self.drained_at() + WITHIN > now
    }

    /// About how large a new base record would be.
    pub fn base_bytes(&self) -> usize {
        const EMPTY: usize = 256;
        let unapplied = if let Log::Raft(group) = &self.log { group.unapplied_bytes() } else { 0 };
        EMPTY + self.resident_bytes() + unapplied + self.contents.machine.bytes() + self.contents.stores.listing_bytes()
    }
}
