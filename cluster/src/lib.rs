//! Links between Leveret nodes, and the Raft groups that run over them.

mod ids;

pub use ids::{NodeId, ReplicaId};
