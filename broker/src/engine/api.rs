//! What clients ask of the engine and what it tells them. It is the same wherever a queue lives and however it is kept.
//!
//! One client's requests take effect in the order sent, and its events arrive in order. A change of leader shows only
//! as a pause.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::id_set::IdList;
use crate::ids::{ClientId, ConsumerId, NodeId, QueueId};
use crate::message::{Batch, Run};
use crate::meta::Name;
use crate::stream::{Reading, StreamStatus};

#[derive(Debug)]
pub enum Request {
    /// Always answered with [`Event::Published`], in order per queue. The client bounds its unanswered bytes.
    Publish { queue: QueueId, ticket: u64, batch: Batch },
    /// Answered with [`Event::Consuming`] before any delivery, or with [`Event::ConsumerEnded`].
    Consume { queue: QueueId, consumer: u64, options: ConsumerOptions, credit: Credit },
    /// The same for a stream. It ends without a cause if it stops at the end. What it settles as [`Settlement::Unseen`]
    /// comes again, with all that follows.
    Read { queue: QueueId, consumer: u64, reading: Box<Reading>, credit: Credit },
    /// Adds to what a consumer may be sent.
    Grant { queue: QueueId, consumer: u64, credit: Credit },
    /// Answered at once with [`Event::ConsumerEnded`], unless that is already on its way. What the consumer was sent
    /// stays with the client until it is settled.
    Cancel { queue: QueueId, consumer: u64 },
    /// Answered with [`Event::Got`], after this client's earlier publishes to the queue have been answered.
    Get { queue: QueueId, ticket: u64 },
    /// Answered with [`Event::Browsed`].
    Browse { queue: QueueId, ticket: u64, browse: Box<Browse> },
    /// Every id that a client was sent must be settled exactly once, also with automatic acknowledgement.
    /// A stream must know for which consumer, since several may hold the same id.
    Settle { queue: QueueId, consumer: Option<u64>, how: Settlement, ids: IdList },
}

/// Ids that are not in the queue, or not in a place that the request covers, are passed over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Browse {
    /// Answers with the ids: `count` of those in these places, after the first `skip`.
    Select { among: IdList, places: Vec<Place>, skip: u64, count: u64 },
    /// Answers with the first of the messages, and the ids of the rest.
    Read(IdList),
    /// The same for ready ones, which the client then holds and must settle.
    Take(IdList),
    /// Answers with the ids of the ready and delayed ones, once they are gone for good.
    Delete(IdList),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Ready,
    Delayed,
    Unacknowledged,
}

impl Place {
    pub const ALL: [Self; 3] = [Self::Ready, Self::Delayed, Self::Unacknowledged];
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Browsed {
    pub ids: IdList,
    pub runs: Vec<(Place, Delivery)>,
    pub taken: IdList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Settlement {
    Ack,
    /// Rejected without requeueing, so it is dead-lettered.
    Discard,
    /// Back to its place in the queue, marked as redelivered: the consumer rejected it, or failed.
    Requeue,
    /// The same, when the consumer merely gave it back. Only `x-delayed-retry-type` tells the two apart.
    Return,
    /// Back to its place without that mark: the application never saw it.
    Unseen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConsumerOptions {
    pub exclusive: bool,
    pub priority: i64,
}

/// A consumer is sent messages while both numbers are positive, so one message may overdraw `bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credit {
    /// The prefetch window.
    pub messages: i64,
    /// The room in the client's buffers, counted in `Run::bytes`.
    pub bytes: i64,
}

impl Credit {
    /// For `messages`, when there is no prefetch limit.
    pub const UNLIMITED: i64 = i64::MAX / 2;

    pub fn is_open(self) -> bool {
        self.messages > 0 && self.bytes > 0
    }

    pub fn add(&mut self, more: Self) {
        self.messages = self.messages.saturating_add(more.messages);
        self.bytes = self.bytes.saturating_add(more.bytes);
    }

    pub fn spend(&mut self, run: &Run) {
        self.messages -= i64::from(run.count);
        self.bytes -= run.bytes.len() as i64;
    }
}

#[derive(Debug)]
pub enum Event {
    /// The first `stored` messages of the batch are safe. The rest cannot be promised and must be nacked.
    Published {
        ticket: u64,
        stored: u32,
    },
    Consuming {
        consumer: u64,
    },
    Deliver {
        queue: QueueId,
        consumer: u64,
        delivery: Delivery,
    },
    /// The consumer's last event. `cause` is `None` when the client cancelled it.
    ConsumerEnded {
        consumer: u64,
        cause: Option<QueueError>,
    },
    /// One message and the number still ready, or `None` from an empty queue.
    Got {
        queue: QueueId,
        ticket: u64,
        result: Result<Option<(Delivery, u64)>, QueueError>,
    },
    Browsed {
        queue: QueueId,
        ticket: u64,
        result: Result<Box<Browsed>, QueueError>,
    },
}

/// Messages with consecutive ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub run: Run,
    pub redelivered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueError {
    /// The queue was deleted, and this node's topology already shows it.
    Gone,
    /// The only node that has the queue is down.
    HomeDown(NodeId),
    /// No leader answered in time.
    NoLeader,
    /// An exclusive consumer would not be alone.
    ExclusiveUse,
    NotEmpty,
    InUse,
    /// A reader of the stream has the name whose position was to be set.
    NameInUse,
    TooManyNames,
}

/// A question for a queue's leader. With a client, it waits for that client's earlier publishes to the queue.
#[derive(Clone, Debug)]
pub struct Query {
    pub queue: QueueId,
    pub client: Option<ClientId>,
    pub kind: QueryKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueryKind {
    Status,
    /// Answers with the status from before.
    Purge,
    /// Answers with the status from before, once the queue is gone from every reachable node's topology.
    Delete {
        if_empty: bool,
        if_unused: bool,
    },
    /// Of a stream. `None` forgets it.
    SetPosition {
        name: Name,
        offset: Option<u64>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueStatus {
    pub ready: u64,
    pub unacknowledged: u64,
    /// Waiting for their delay or their retry.
    pub delayed: u64,
    /// Dead letters that their targets have yet to confirm.
    pub dead_letters_pending: u64,
    /// The bodies of all of these. It is 0 for a client's query. In a partly consumed segment file it is reckoned pro rata.
    pub message_bytes: u64,
    /// Since the queue was declared. A dead letter counts under the reason for which it left.
    pub dropped: BTreeMap<Reason, u64>,
    pub consumers: u32,
    /// With a single active consumer, which one it is.
    pub active_consumer: Option<(NodeId, ConsumerId)>,
    pub leader: NodeId,
    /// Of two nodes that claim to lead, the one with the higher term is right.
    pub term: u64,
    /// The nodes whose copies count towards a majority, the leader included.
    pub members: Vec<NodeId>,
    /// The members that the leader can reach.
    pub online: Vec<NodeId>,
    /// The online members that hold all that was committed a moment ago.
    pub synchronised: Vec<NodeId>,
    /// How many committed log entries each other replica lacks, also one that does not vote yet.
    pub lag: Vec<(NodeId, u64)>,
    /// How many messages of the backlog each replica that is copying it has yet to get. Empty for a client's query.
    pub to_copy: Vec<(NodeId, u64)>,
    pub stream: Option<Box<StreamStatus>>,
}

/// Why a message left a queue, or never entered it, without being acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    Expired,
    /// Dropped from the head, or refused, because of a length limit.
    MaxLength,
    Rejected,
    DeliveryLimit,
    Purged,
    Duplicate,
    /// A dead letter that had nowhere to go, or only round a cycle.
    Unroutable,
    /// In a damaged part of the only copy.
    Unreadable,
    /// Refused by a compacted stream.
    Keyless,
}

impl Reason {
    /// As in `x-death`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::Rejected => "rejected",
            Self::DeliveryLimit => "delivery_limit",
            Self::Purged => "purged",
            Self::Duplicate => "duplicate",
            Self::Unroutable => "dead_letter_unroutable",
            Self::Unreadable => "unreadable",
            Self::Keyless => "keyless",
        }
    }
}

impl Request {
    pub(crate) fn queue(&self) -> QueueId {
        match *self {
            Self::Publish { queue, .. }
            | Self::Consume { queue, .. }
            | Self::Read { queue, .. }
            | Self::Grant { queue, .. }
            | Self::Cancel { queue, .. }
            | Self::Get { queue, .. }
            | Self::Browse { queue, .. }
            | Self::Settle { queue, .. } => queue,
        }
    }
}

impl ClientId {
    pub(crate) fn consumer(self, number: u64) -> ConsumerId {
        ConsumerId { client: self, number }
    }
}
