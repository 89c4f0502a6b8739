//! The stored state of a queue: one deterministic machine, whether Raft feeds it or its own node does.
//!
//! The leader makes every decision, and the log holds only the facts. So the machine never looks inside a message, and a
//! replica needs no disk to apply an entry.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use leveret_cluster::raft::{self, Millis};
use leveret_storage::{Malformed, Packed, decode, encode};
use serde::{Deserialize, Serialize};

use crate::id_set::{IdList, IdSet};
use crate::ids::{NodeId, Origin};
use crate::message::{Batch, Run};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Append {
        stamp: Stamp,
        time: Millis,
        batch: Batch,
    },
    Remove(IdList),
    /// From now on, ids below this one may have been delivered.
    Mark(u64),
    /// Whether the queue has had a consumer, for auto-delete.
    Use(bool),
    /// The queue is being deleted, and takes nothing more.
    Seal,
}

/// Identifies a request that its node repeats until it is answered. A node numbers its requests upwards and sends them
/// in order, so one that is not above the last has been seen.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub origin: Origin,
    pub number: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastStamps(BTreeMap<NodeId, (u32, u64)>);

impl LastStamps {
    pub fn has_seen(&self, stamp: Stamp) -> bool {
        self.0.get(&stamp.origin.node).is_some_and(|&last| last >= (stamp.origin.boot, stamp.number))
    }

    /// False for a repeat.
    pub fn admit(&mut self, stamp: Stamp) -> bool {
        let is_new = !self.has_seen(stamp);
        if is_new {
            self.0.insert(stamp.origin.node, (stamp.origin.boot, stamp.number));
        }
        is_new
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub next_id: u64,
    pub live: IdSet,
    pub mark: u64,
    pub is_used: bool,
    pub is_sealed: bool,
    stamps: LastStamps,
}

/// What a command means for the stored messages.
pub enum Effect {
    None,
    Added(Run),
    Removed(IdList),
}

impl Machine {
    pub fn apply(&mut self, command: Command) -> Effect {
        match command {
            Command::Append { stamp, time, batch } => {
                if !self.is_sealed && self.stamps.admit(stamp) {
                    let run = Run { first: self.next_id, count: batch.count, time, bytes: batch.bytes };
                    self.live.insert(run.ids());
                    self.next_id = run.end();
                    return Effect::Added(run);
                }
            }
            Command::Remove(ids) => {
                self.live.remove_all(&ids);
                return Effect::Removed(ids);
            }
            Command::Mark(below) => self.mark = below,
            Command::Use(is_used) => self.is_used = is_used,
            Command::Seal => self.is_sealed = true,
        }
        Effect::None
    }

    /// Counts the ids that were skipped too.
    pub fn removed_count(&self) -> u64 {
        self.next_id - self.live.count()
    }

    pub fn has_seen(&self, stamp: Stamp) -> bool {
        self.stamps.has_seen(stamp)
    }

    /// The parts of `ids` whose bytes must be kept. A follower that is catching up holds ids that it has yet to assign.
    pub fn needed(&self, ids: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        let ahead = ids.start.max(self.next_id)..ids.end;
        self.live.within(ids).chain((!ahead.is_empty()).then_some(ahead))
    }
}

impl Packed for Command {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        if let Self::Append { batch, .. } = self {
            visit(&mut batch.bytes);
        }
    }
}

impl Command {
    pub fn into_entry(mut self) -> raft::Command {
        let mut body = Bytes::new();
        self.blobs(&mut |blob| body = std::mem::take(blob));
        raft::Command { head: encode(&self), body }
    }

    pub fn from_entry(mut entry: raft::Command) -> Result<Self, Malformed> {
        let mut command: Self = decode(&entry.head)?;
        command.blobs(&mut |blob| *blob = std::mem::take(&mut entry.body));
        Ok(command)
    }
}
