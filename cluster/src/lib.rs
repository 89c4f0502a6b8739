//! Links between Leveret nodes, and the Raft groups that run over them.

pub mod home;
mod ids;
pub mod link;
pub mod raft;
mod recent;

pub use ids::{NodeId, ReplicaId};
pub use link::{ConnectError, connect_control};
pub use recent::RecentLines;
