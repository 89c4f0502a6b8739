//! What a group needs when its majority is gone for good: whose log is best, and all that is in it.

use serde::{Deserialize, Serialize};

use super::{Command, Group, Machine};
use crate::ReplicaId;

/// How far a replica has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub replica: ReplicaId,
    pub voters: Vec<ReplicaId>,
    /// The term and index of its last entry, and the index that it has applied.
    reach: (u64, u64, u64),
}

impl Standing {
    /// The highest has all that any of the others has committed.
    pub fn rank(&self) -> impl Ord + use<> {
        self.reach
    }
}

impl Group {
    /// `None` until it has had its first snapshot.
    pub fn standing(&self) -> Option<Standing> {
        let reach = (self.node.raft.raft_log.last_term(), self.last_index(), self.applied());
        (self.applied() > 0).then(|| Standing { replica: self.replica(), voters: self.voters().collect(), reach })
    }

    /// Applies the rest of the log, any of which the lost replicas may have committed. Another group must take its place.
    pub fn wind_up(&self, machine: &mut impl Machine) {
        self.node.store().unapplied().cloned().filter_map(Command::of).for_each(|command| machine.apply(command));
    }
}
