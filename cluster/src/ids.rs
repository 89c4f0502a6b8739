//! Names for nodes and replicas.

use serde::{Deserialize, Serialize};

/// A member of one cluster. The founder is 1, and no number is given out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    pub const FOUNDER: Self = Self(1);
}

/// A member of one Raft group. It contains its node, so a message finds its way without a look-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReplicaId(pub(crate) u64);

impl ReplicaId {
    /// A node that leaves a group and enters it again must use another `serial`: Raft trusts an id to remember.
    pub fn new(node: NodeId, serial: u32) -> Self {
        Self(u64::from(node.0) << 32 | u64::from(serial))
    }

    pub fn serial(self) -> u32 {
        self.0 as u32
    }

    pub fn node(self) -> NodeId {
        NodeId((self.0 >> 32) as u32)
    }
}
