//! Brings a follower up to date when the leader's log no longer reaches back to it.
//!
//! The follower fetches the live messages from the first id that it lacks, a chunk at a time, and the chunk that reaches
//! the end brings the snapshot. Committed ids mean the same on every replica, so the leader holds nothing back for it,
//! and it resumes where it was after a restart or under another leader.

use leveret_cluster::raft::{Group, Millis};
use leveret_storage::encode;

use super::contents::Contents;
use super::lane::{ids_of, lane_of};
use super::machine::Machine;
use super::note::{Chunk, Note};
use super::store::Fetched;
use crate::engine::Context;
use crate::ids::{NodeId, QueueId, ReplicaId};

/// A fetch that has had no answer for this long is repeated when the leader next asks.
const PATIENCE: Millis = 2000;
/// The size of a chunk on the link, in chunks of a file.
const CHUNKS_AT_ONCE: usize = 4;
const LONGEST_WAIT: Millis = 250;

#[derive(Default)]
pub struct CatchUp {
    /// On the leader: followers, and the id that each wants next in each lane that it knows.
    fetches: Vec<(ReplicaId, Vec<u64>)>,
    /// On the leader: the last fetch of each follower, until it has been sent the snapshot.
    progress: Vec<(ReplicaId, Vec<u64>)>,
    /// On a follower: whom to ask as soon as the node has room.
    source: Option<NodeId>,
    /// On a follower: whom it has asked, and when.
    asked: Option<(NodeId, Millis)>,
    /// On the leader: how often in a row the throttle has held a fetch back.
    refusals: Millis,
}

impl CatchUp {
    pub fn on_fallen_behind(&mut self, leader: NodeId, now: Millis) {
        if self.asked.is_none_or(|(asked, at)| asked != leader || at + PATIENCE <= now) {
            self.source = Some(leader);
        }
    }

    pub fn on_fetch(&mut self, replica: ReplicaId, from: Vec<u64>) {
        for list in [&mut self.fetches, &mut self.progress] {
            list.retain(|(other, _)| other.node() != replica.node());
            list.push((replica, from.clone()));
        }
    }

    /// How many live messages each follower that is fetching has yet to get.
    pub fn to_copy(&self, machine: &Machine) -> impl Iterator<Item = (NodeId, u64)> {
        self.progress.iter().map(|(follower, from)| {
            let lacking = |lane| machine.live.count_within(start_of(from, lane)..ids_of(lane).end);
            (follower.node(), (0..machine.lanes.len()).map(lacking).sum())
        })
    }

    pub fn on_chunk(
        &mut self,
        leader: NodeId,
        chunk: Chunk,
        group: &mut Group,
        contents: &mut Contents,
        context: &Context,
    ) {
        // It may answer a fetch from before a restart that lost the chunks in between.
        if group.leads() || chunk.covers.iter().any(|ids| ids.start > wanted_from(lane_of(ids.start), contents)) {
            return;
        }
        chunk.runs.into_iter().for_each(|run| contents.stores.of(run.first).insert(run));
        for ids in chunk.covers {
            let store = contents.stores.of(ids.start);
            store.skip_to(ids.end);
            store.collect(ids, &contents.machine);
        }
        let was_asked = self.asked.take_if(|(asked, _)| *asked == leader).is_some();
        match chunk.snapshot {
            Some(snapshot) => group.step(snapshot, &context.host),
            None if was_asked => self.source = Some(leader),
            None => {}
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.source.is_some() || self.asked.is_some()
    }

    pub fn is_held_up(&self) -> bool {
        self.source.is_some()
    }

    /// Returns when to run again.
    pub fn run(
        &mut self,
        queue: QueueId,
        group: &mut Group,
        contents: &mut Contents,
        context: &mut Context,
    ) -> Option<Millis> {
        for follower in group.take_lagging() {
            context.post(follower.node(), queue, Note::FallenBehind);
        }
        if let Some(leader) = self.source.take_if(|_| context.has_room() || context.can_catch_up) {
            self.asked = Some((leader, context.host.now));
            let lanes = contents.machine.lanes.len().max(contents.stores.iter().count());
            let from = (0..lanes).map(|lane| wanted_from(lane, contents)).collect();
            context.post(leader, queue, Note::Fetch { replica: group.replica(), from });
        }
        let (now, mut serve_at) = (context.host.now, None);
        if !group.leads() {
            self.fetches.clear();
            self.progress.clear();
        }
        self.fetches.retain(|(follower, from)| {
            if let Some(due) = context.throttle.next_turn(follower.node(), now) {
                // Thousands may be waiting, and only one is served each time.
                self.refusals = (self.refusals + 1).min(LONGEST_WAIT);
                serve_at = Some(due.max(now + self.refusals));
                return true;
            }
            let (mut chunk, is_complete) = cut(queue, from, contents, context);
            if is_complete {
                chunk.snapshot = group.snapshot_for(*follower, encode(&contents.machine));
                self.progress.retain(|(other, _)| other != follower);
            } else if chunk.runs.is_empty() {
                return true;
            }
            self.refusals = 0;
            context.throttle.on_copied(follower.node(), chunk.runs.iter().map(|run| run.bytes.len()).sum(), now);
            context.post(follower.node(), queue, Note::Chunk(Box::new(chunk)));
            false
        });
        serve_at
    }
}

fn wanted_from(lane: usize, contents: &Contents) -> u64 {
    contents.stores.iter().nth(lane).map_or(0, |store| store.end()).max(contents.machine.lane(lane).next_id)
}

/// The id at which a fetch begins in a lane.
fn start_of(from: &[u64], lane: usize) -> u64 {
    from.get(lane).copied().unwrap_or(ids_of(lane).start)
}

/// What can be read now, and whether that reaches the end of every lane.
fn cut(
    queue: QueueId,
    from: &[u64],
    Contents { machine, stores, .. }: &mut Contents,
    context: &mut Context,
) -> (Chunk, bool) {
    let mut chunk = Chunk { covers: Vec::new(), runs: Vec::new(), snapshot: None };
    let (mut room, mut is_complete) = (CHUNKS_AT_ONCE * context.budget.chunk, true);
    for (index, lane) in machine.lanes.iter().enumerate() {
        let start = start_of(from, index);
        let mut end = start;
        loop {
            let Some(ids) = machine.live.within(end..lane.next_id).next() else {
                end = end.max(lane.next_id);
                break;
            };
            // A damaged copy is not passed on: the follower waits for its repair, or for another leader.
            let Some(Fetched::Run(run)) = (room > 0).then(|| stores.of(start).read(queue, ids, room, context)) else {
                is_complete = false;
                break;
            };
            (room, end) = (room.saturating_sub(run.bytes.len() + 32), run.end());
            chunk.runs.push(run);
        }
        chunk.covers.push(start..end);
    }
    (chunk, is_complete)
}
