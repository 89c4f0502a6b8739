//! Mends a replica's damaged segments with the copies of the others.
//!
//! A committed id means the same on every replica, so any of them can supply it, and the damaged one keeps its vote.
//! Replicas that are damaged in different places mend each other.

use leveret_cluster::raft::{Group, Millis};

use super::contents::Contents;
use super::note::Note;
use super::store::Fetched;
use crate::engine::Context;
use crate::id_set::{IdList, IdSet};
use crate::ids::{NodeId, QueueId};
use crate::message::Run;

/// After this the next replica is asked.
const PATIENCE: Millis = 1000;

#[derive(Default)]
pub struct Repair {
    /// Who has asked this replica, for which ids that are still to be read, and what has been read.
    askers: Vec<(NodeId, IdSet, Vec<Run>)>,
    /// What has come, and waits for its turn to be written.
    patch: Vec<Run>,
    attempts: usize,
    /// While the replica is damaged: what it has asked for, and when to ask again.
    asked: Option<(IdList, Millis)>,
}

impl Repair {
    pub fn on_want(&mut self, from: NodeId, ids: IdList) {
        if self.askers.iter().all(|(asker, ..)| *asker != from) {
            self.askers.push((from, ids.into(), Vec::new()));
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.asked.is_some()
    }

    pub fn on_spare(&mut self, runs: Vec<Run>) {
        self.patch = runs;
    }

    /// Returns when to run again.
    pub fn run(
        &mut self,
        queue: QueueId,
        group: &mut Group,
        contents: &mut Contents,
        context: &mut Context,
    ) -> Option<Millis> {
        self.askers.retain_mut(|(asker, ids, runs)| {
            let is_done = read_spares(queue, ids, runs, contents, context);
            if is_done && !runs.is_empty() {
                context.post(*asker, queue, Note::Spare(std::mem::take(runs)));
            }
            !is_done
        });

        let (Contents { machine, stores, .. }, now) = (contents, context.host.now);
        let Some((store, holes)) = stores.iter_mut().find_map(|store| store.first_holes(machine).map(|it| (store, it)))
        else {
            if self.asked.take().is_some() {
                tracing::info!(queue = queue.0, "this replica is whole again");
            }
            self.patch = Vec::new();
            return None;
        };
        if !store.is_writing() && !self.patch.is_empty() {
            store.patch(queue, std::mem::take(&mut self.patch), machine, context);
        }
        if self.asked.as_ref().is_none_or(|(asked, _)| *asked != holes) {
            tracing::error!(queue = queue.0, ids = ?holes, "this replica cannot read some messages, and asks the others");
            // Only once, as the others may lack them too.
            group.hand_over(|_| true, &context.host);
            self.asked = None;
        }
        let (_, ask_at) = self.asked.get_or_insert((holes.clone(), now));
        if *ask_at <= now && !store.is_patching() {
            (*ask_at, self.attempts) = (now + PATIENCE, self.attempts + 1);
            let mut others = group.roster(&context.host).online;
            others.retain(|node| *node != context.origin.node);
            if let Some(index) = self.attempts.checked_rem(others.len()) {
                context.post(others[index], queue, Note::Want(holes));
            }
        }
        // A sole voter's leader writes them off when it next runs.
        let is_alone = group.is_sole_voter() && group.is_established();
        // The end of a write runs the queue again.
        if is_alone { Some(now + 1) } else { Some(*ask_at).filter(|&due| due > now) }
    }
}

/// False while the disk has yet to bring some. What this replica lacks too is left out.
fn read_spares(
    queue: QueueId,
    ids: &mut IdSet,
    runs: &mut Vec<Run>,
    contents: &mut Contents,
    context: &mut Context,
) -> bool {
    while let Some(asked) = ids.first() {
        let done = match contents.machine.live.within(asked.clone()).next() {
            None => asked.end,
            Some(live) => match contents.stores.of(live.start).read(queue, live, usize::MAX, context) {
                Fetched::Run(run) => runs.push_mut(run).end(),
                Fetched::Lost(lost) => lost.end,
                Fetched::Later => return false,
            },
        };
        ids.remove(asked.start..done);
    }
    true
}
