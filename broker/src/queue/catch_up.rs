//! Brings a follower up to date when the leader's log no longer reaches back to it.
//!
//! The follower fetches the live messages from the first id that it lacks, a chunk at a time, and the chunk that reaches
//! the end brings the snapshot. Committed ids mean the same on every replica, so the leader holds nothing back for it,
//! and it resumes where it was after a restart or under another leader.

use leveret_cluster::raft::{Group, Millis};
use leveret_storage::encode;

use super::contents::Contents;
use super::note::{Chunk, Note};
use super::store::Fetched;
use crate::engine::Context;
use crate::ids::{NodeId, QueueId, ReplicaId};

/// A fetch that has had no answer for this long is repeated when the leader next asks.
const PATIENCE: Millis = 2000;
/// The size of a chunk on the link, in chunks of a file.
const CHUNKS_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct CatchUp {
    /// On the leader: followers, and the id that each wants next.
    fetches: Vec<(ReplicaId, u64)>,
    /// On a follower: whom to ask as soon as the node has room.
    source: Option<NodeId>,
    /// On a follower: whom it has asked, and when.
    asked: Option<(NodeId, Millis)>,
}

impl CatchUp {
    pub fn on_fallen_behind(&mut self, leader: NodeId, now: Millis) {
        if self.asked.is_none_or(|(asked, at)| asked != leader || at + PATIENCE <= now) {
            self.source = Some(leader);
        }
    }

    pub fn on_fetch(&mut self, replica: ReplicaId, from: u64) {
        self.fetches.retain(|(other, _)| *other != replica);
        self.fetches.push((replica, from));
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
        if chunk.from > wanted_from(contents) || group.leads() {
            return;
        }
        chunk.runs.into_iter().for_each(|run| contents.store.insert(run));
        contents.store.skip_to(chunk.to);
        contents.store.collect(chunk.from..chunk.to, &contents.machine);
        let was_asked = self.asked.take_if(|(asked, _)| *asked == leader).is_some();
        match chunk.snapshot {
            Some(snapshot) => group.step(snapshot, &context.host),
            None if was_asked => self.source = Some(leader),
            None => {}
        }
    }

    pub fn is_held_up(&self) -> bool {
        self.source.is_some()
    }

    pub fn run(&mut self, queue: QueueId, group: &mut Group, contents: &mut Contents, context: &mut Context) {
        for follower in group.take_lagging() {
            context.post(follower.node(), queue, Note::FallenBehind);
        }
        if let Some(leader) = self.source.take_if(|_| context.has_room()) {
            self.asked = Some((leader, context.host.now));
            context.post(leader, queue, Note::Fetch { replica: group.replica(), from: wanted_from(contents) });
        }
        self.fetches.retain(|&(follower, from)| {
            if !group.leads() {
                return false;
            }
            let Some(mut chunk) = cut(queue, from, contents, context) else { return true };
            if chunk.to >= contents.machine.next_id {
                chunk.snapshot = group.snapshot_for(follower, encode(&contents.machine));
            }
            context.post(follower.node(), queue, Note::Chunk(Box::new(chunk)));
            false
        });
    }
}

fn wanted_from(contents: &Contents) -> u64 {
    contents.store.end().max(contents.machine.next_id)
}

/// `None` if not even the first message can be read yet.
fn cut(queue: QueueId, from: u64, Contents { machine, store }: &mut Contents, context: &mut Context) -> Option<Chunk> {
    let mut chunk = Chunk { from, to: from, runs: Vec::new(), snapshot: None };
    let mut room = CHUNKS_AT_ONCE * context.budget.chunk;
    while room > 0 {
        let Some(ids) = machine.live.within(chunk.to..machine.next_id).next() else {
            chunk.to = chunk.to.max(machine.next_id);
            return Some(chunk);
        };
        // A damaged copy is not passed on: the follower waits for another leader, or for the messages to be removed.
        let Fetched::Run(run) = store.read(queue, ids, room, context) else { break };
        room = room.saturating_sub(run.bytes.len() + 32);
        chunk.to = run.end();
        chunk.runs.push(run);
    }
    (!chunk.runs.is_empty()).then_some(chunk)
}
