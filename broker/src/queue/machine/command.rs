//! The facts that a queue's log is made of.

use bytes::Bytes;
use leveret_cluster::raft::{self, Millis};
use leveret_storage::{Malformed, Packed, decode, encode};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Key, Stamp, StreamCommand};
use crate::engine::api::Reason;
use crate::id_set::IdList;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    Append(Append),
    /// Acknowledged, or confirmed by the target of a dead letter.
    Remove(IdList),
    /// A dead letter stays, in the outbox, until it is removed.
    Drop {
        reason: Reason,
        ids: IdList,
        is_dead_letter: bool,
    },
    /// Dead letters that were removed without reaching a queue.
    Unroutable(u64),
    /// They have come back once more, and may have to wait for their retry.
    Returned {
        ids: IdList,
        due: Option<Millis>,
    },
    /// From now on, the ids of its lane below this one may have been delivered.
    Mark(u64),
    /// Whether the queue has had a consumer, for auto-delete.
    Use(bool),
    /// The queue is being deleted, and takes nothing more.
    Seal,
    Stream(StreamCommand),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Append {
    pub stamp: Stamp,
    /// The publishing node will not repeat the numbers below this one.
    pub answered_below: u64,
    pub time: Millis,
    pub persistent: bool,
    /// They divide `bytes` among them.
    pub parts: SmallVec<[Part; 1]>,
    pub verdicts: Option<Box<Verdicts>>,
    #[serde(skip)]
    pub bytes: Bytes,
}

/// Messages that get consecutive ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub lane: u8,
    pub len: u32,
    /// Refused by a full queue, and taken in only to be dead-lettered.
    pub is_overflow: bool,
    pub spans: SmallVec<[Span; 1]>,
}

/// Messages of a part that have the same deadlines.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    pub count: u32,
    pub due: Option<Millis>,
    pub expires: Option<Millis>,
}

/// What the leader decided about a batch, other than to take it as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// How many leading messages count as stored, if not all do.
    pub accepted: Option<u32>,
    /// Refused and not dead-lettered.
    pub refused: u32,
    pub duplicates: u32,
    /// Refused by a compacted stream.
    pub keyless: u32,
    /// Dead letters that an earlier leader of their queue may have sent already.
    pub is_repeat: bool,
    pub keys: Vec<Key>,
    pub keys_until: Millis,
    pub most_keys: usize,
}

impl Packed for Command {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        if let Self::Append(append) = self {
            visit(&mut append.bytes);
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
