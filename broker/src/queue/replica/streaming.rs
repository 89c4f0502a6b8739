//! The part of a replica that only a stream's has.

use std::collections::BTreeMap;

use leveret_cluster::raft::Millis;

use super::Replica;
use crate::engine::Context;
use crate::ids::{NodeId, ReplicaId};
use crate::queue::note::Note;
use crate::queue::stream::{Reads, Upkeep};
use crate::stream::StreamRules;
use crate::time::earliest;

/// While the journal has no room for a base.
const SAVE_EVERY: Millis = 200;

pub struct Streaming {
    pub rules: StreamRules,
    pub reads: Reads,
    pub upkeep: Upkeep,
    /// How far each replica has told this one that it has cleaned.
    reports: BTreeMap<ReplicaId, u64>,
}

impl Streaming {
    pub fn new(rules: StreamRules) -> Box<Self> {
        Box::new(Self { rules, reads: Reads::default(), upkeep: Upkeep::default(), reports: BTreeMap::new() })
    }
}

impl Replica {
    pub(super) fn on_stream_note(&mut self, from: NodeId, note: Note) {
        match (note, &mut self.stream) {
            (Note::Read(read), Some(stream)) => stream.reads.add(from, *read),
            (Note::Unread(reader), Some(stream)) => {
                stream.reads.remove(from, reader);
                self.contents.stores.of(0).drop_bookmark((from, reader));
            }
            (Note::Cleaned { replica, below }, Some(stream)) => {
                stream.reports.retain(|other, _| other.node() != replica.node());
                stream.reports.insert(replica, below);
            }
            _ => {}
        }
    }

    /// Before the leader runs.
    pub(super) fn prepare_stream(&mut self) {
        let (Some(stream), Some(replicas)) = (&self.stream, &self.def.placement.replicas) else { return };
        self.contents.stores.of(0).set_codec(stream.rules.codec);
        // A replica that has yet to see a tombstone would keep its key for ever if the others dropped it.
        let everywhere = replicas.all().map(|replica| stream.reports.get(&replica).copied().unwrap_or(0)).min();
        if let Some(((_, leader), below)) = self.leader.as_mut().zip(everywhere) {
            leader.on_cleaned_everywhere(below);
        }
    }

    /// Returns when to run again.
    pub(super) fn run_stream(&mut self, context: &mut Context) -> Option<Millis> {
        let (queue, mut stream) = (self.def.id, self.stream.take()?);
        // With a full disk it may take no more entries.
        let has_disk_alarm = context.liveness.report_of(context.origin.node).has_disk_alarm;
        let is_behind = has_disk_alarm || self.catch_up.is_under_way() || self.contents.machine.stream.is_none();
        // What was salvaged may never have been committed.
        if !self.log.is_replicated() {
            stream.reads.turn_away(queue, context);
        }
        stream.reads.run(queue, stream.rules.key_source, (self.leads(), is_behind), &mut self.contents, context);
        self.contents.stores.of(0).forget_seeks();

        let (mut upkeep_at, mut save_at) = (None, None);
        if self.log.is_replicated() && !self.is_stopping {
            upkeep_at = stream.upkeep.run(queue, &stream.rules, &mut self.contents, context);
            match stream.upkeep.unsaved(&self.contents) {
                Some(cleaned) if context.can_spare_base() => {
                    self.rebase(context);
                    stream.upkeep.on_saved(cleaned, context.host.ledger.sync_for(queue.log()));
                }
                unsaved => save_at = unsaved.map(|_| context.host.now + SAVE_EVERY),
            }
        }
        if let Some(group) = self.log.group() {
            stream.upkeep.report(queue, group, context);
        }
        self.stream = Some(stream);
        earliest([upkeep_at, save_at])
    }
}
