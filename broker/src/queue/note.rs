//! What handles, leaders and followers say to each other about one queue, on one node or across a link.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use leveret_cluster::raft;
use leveret_storage::Packed;
use serde::{Deserialize, Serialize};

use crate::engine::api::{
    Browse, Browsed, ConsumerOptions, Credit, Delivery, QueryKind, QueueError, QueueStatus, Settlement,
};
use crate::id_set::IdList;
use crate::ids::{ConsumerId, ReplicaId};
use crate::message::{Batch, Run};
use crate::meta::Name;
use crate::stream::{Filter, Start};

pub const LOCAL_TERM: u64 = 0;

#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    WhoLeads,
    /// The answer to that, and what a new leader tells every node. The term of a local queue is [`LOCAL_TERM`].
    Leading {
        term: u64,
    },
    /// The sender does not use the queue, so the new leader need not wait for it.
    NoHandle,
    /// Begins a session, in place of any earlier one, with all that the leader must know.
    Attach(Box<Attach>),
    /// Within a session nothing is lost or reordered. What belongs to an earlier one is dropped.
    Ask {
        session: u64,
        ask: Ask,
    },
    Answer {
        session: u64,
        answer: Answer,
    },
    /// The leader's log no longer reaches back to this follower.
    FallenBehind,
    Fetch {
        replica: ReplicaId,
        from: Vec<u64>,
    },
    Chunk(Box<Chunk>),
    /// From a replica that cannot read these messages, to any other.
    Want(IdList),
    Spare(Vec<Run>),
    /// To any replica of a stream, outside any session. It takes the place of the reader's last one.
    Read(Box<Read>),
    Unread(ConsumerId),
    Records(Box<Records>),
    /// The other answer to a read: that node has no replica, or one that is damaged or catching up.
    Elsewhere {
        reader: ConsumerId,
        serial: u64,
    },
    /// To a stream's leader: the replica has cleaned below this offset, and has that on its disk.
    Cleaned {
        replica: ReplicaId,
        below: u64,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attach {
    pub term: u64,
    pub session: u64,
    pub boot: u32,
    pub consumers: Vec<Subscription>,
    pub readers: Vec<(ConsumerId, Join)>,
    pub held: IdList,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Ask {
    Publish(Publish),
    Settle { how: Settlement, ids: IdList },
    Consume(Subscription),
    Grant { consumer: ConsumerId, credit: Credit },
    Cancel { consumer: ConsumerId },
    Get { question: u64 },
    Browse { question: u64, browse: Box<Browse> },
    Query { question: u64, kind: QueryKind, is_clients: bool },
    Reader { reader: ConsumerId, ask: ReaderAsk },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Publish {
    pub number: u64,
    /// The handle will not repeat the numbers below this one.
    pub answered_below: u64,
    /// Dead letters that may have been sent before.
    pub is_repeat: bool,
    pub batch: Batch,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub consumer: ConsumerId,
    pub options: ConsumerOptions,
    pub credit: Credit,
    /// So that a single active consumer stays active under the next leader.
    pub has_received: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// The publishes with these numbers are safe, but for those in `refusals`, of which only so many messages are.
    Stored {
        from: u64,
        through: u64,
        refusals: Vec<(u64, u32)>,
    },
    Removed(IdList),
    Consuming {
        consumer: ConsumerId,
        accepted: bool,
    },
    Deliver {
        consumer: ConsumerId,
        delivery: Delivery,
    },
    Got {
        question: u64,
        message: Option<(Delivery, u64)>,
    },
    Browsed {
        question: u64,
        result: Box<Browsed>,
    },
    Status {
        question: u64,
        result: Result<Box<QueueStatus>, QueueError>,
    },
    Reader {
        reader: ConsumerId,
        answer: ReaderAnswer,
    },
    /// The local queue to which this session attached now delivers only what is committed.
    Replicated,
    Resigned,
}

/// The messages that are still live among some ids of each lane.
#[derive(Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub covers: Vec<Range<u64>>,
    pub runs: Vec<Run>,
    /// In the last chunk: the machine as it stood when that was cut.
    pub snapshot: Option<raft::Message>,
}

/// A reader of a stream, as far as the leader must know it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub start: Start,
    pub name: Option<Name>,
    pub is_grouped: bool,
    /// Otherwise it reads only to the present end.
    pub is_consumer: bool,
    /// An earlier leader has started it.
    pub is_reading: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ReaderAsk {
    Join(Box<Join>),
    /// Its position.
    Reached(u64),
    Yielded,
    Leave,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ReaderAnswer {
    Start {
        offset: u64,
        end: u64,
    },
    /// It is another's turn in the group.
    Standby,
    Yield,
    Refused(QueueError),
}

/// It is answered once there is anything from `from` on, even if the filter leaves nothing of that.
#[derive(Debug, Serialize, Deserialize)]
pub struct Read {
    pub reader: ConsumerId,
    pub serial: u64,
    pub from: u64,
    pub until: u64,
    pub credit: Credit,
    pub filter: Option<Arc<Filter>>,
}

impl Read {
    pub fn refusal(&self) -> Note {
        Note::Elsewhere { reader: self.reader, serial: self.serial }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Records {
    pub reader: ConsumerId,
    pub serial: u64,
    /// Where to go on.
    pub next: u64,
    pub runs: Vec<Run>,
}

impl Packed for Note {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        match self {
            Self::Ask { ask: Ask::Publish(publish), .. } => visit(&mut publish.batch.bytes),
            Self::Answer { answer: Answer::Deliver { delivery, .. }, .. }
            | Self::Answer { answer: Answer::Got { message: Some((delivery, _)), .. }, .. } => {
                visit(&mut delivery.run.bytes);
            }
            Self::Answer { answer: Answer::Browsed { result, .. }, .. } => {
                result.runs.iter_mut().for_each(|(_, delivery)| visit(&mut delivery.run.bytes));
            }
            Self::Spare(runs) => runs.iter_mut().for_each(|run| visit(&mut run.bytes)),
            Self::Records(records) => records.runs.iter_mut().for_each(|run| visit(&mut run.bytes)),
            Self::Chunk(chunk) => chunk.runs.iter_mut().for_each(|run| visit(&mut run.bytes)),
            _ => {}
        }
    }
}
