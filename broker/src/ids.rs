//! Identifiers that must not be mixed up.

pub use leveret_cluster::{NodeId, ReplicaId};
use leveret_storage::journal::LogId;
use serde::{Deserialize, Serialize};

/// Given out by the metadata from 1 upwards and never reused: a redeclared name is another queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub u64);

impl QueueId {
    /// What the journal and Raft know the queue by.
    pub fn log(self) -> LogId {
        LogId(self.0)
    }
}

/// A connection, or any other user of queues, within one run of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClientId(pub u64);

/// A consumer within one run of one node. Its client chooses `number` and never reuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConsumerId {
    pub client: ClientId,
    pub number: u64,
}

/// One run of one node. `boot` grows each time the node starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub node: NodeId,
    pub boot: u32,
}
