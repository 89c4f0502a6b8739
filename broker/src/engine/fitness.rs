//! Which nodes would make better leaders than this one: those with a sound disk, or with links to more of the others.
//!
//! Raft is content with any leader that reaches a majority, but the clients of a node that it does not reach would wait
//! for ever, and so would all of them behind a leader whose disk hangs.

use std::collections::BTreeSet;

use leveret_cluster::raft::Millis;
use leveret_storage::journal::Position;

use super::Engine;
use crate::ids::NodeId;

/// A sync that takes this long is not just a busy machine.
const STALLED_AFTER: Millis = 2000;
const SOUND_AFTER: Millis = 10_000;
/// Nodes learn of a failure at different moments, and until all have, some look better than they are.
const BELIEVED_AFTER: Millis = 600;

#[derive(Default)]
pub struct Fitness {
    /// How far the journal had got, and since when it has been waiting there.
    progress: (Position, Millis),
    stalled_at: Option<Millis>,
    /// Who looks better, and since when.
    candidates: (BTreeSet<NodeId>, Millis),
}

impl Engine {
    pub(super) fn judge_fitness(&mut self) {
        let (Fitness { progress, stalled_at, candidates }, context) = (&mut self.fitness, &mut self.context);
        let (now, ledger) = (context.host.now, &context.host.ledger);
        if !ledger.is_writing() || ledger.synced() != progress.0 || context.may_have_been_replaced() {
            *progress = (ledger.synced(), now);
        } else if progress.1 + STALLED_AFTER <= now && stalled_at.replace(now).is_none() {
            tracing::warn!("the disk has not finished a sync in {STALLED_AFTER} ms; other nodes will lead");
        }
        stalled_at.take_if(|last| *last + SOUND_AFTER <= now);
        let links = context.host.peers.len() as u32;
        context.report(|report| (report.has_stalled_disk, report.links) = (stalled_at.is_some(), links));

        let own = context.liveness.report_of(context.origin.node).fitness();
        let better = context.liveness.nodes_with(|report| report.fitness() > own);
        if better != candidates.0 {
            context.better_leaders.retain(|node| better.contains(node));
            *candidates = (better, now);
        }
        if candidates.1 + BELIEVED_AFTER <= now && context.better_leaders != candidates.0 {
            context.better_leaders = candidates.0.clone();
            self.metadata.wake();
            self.queues.wake_all();
        }
        context.host.is_reluctant = !context.better_leaders.is_empty();
    }
}
