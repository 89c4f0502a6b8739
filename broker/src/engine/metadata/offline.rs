//! The metadata's records, for when no engine runs.

use leveret_cluster::raft::{Machine, SavedGroup};
use leveret_storage::journal::Remains;
use leveret_storage::{Packed, Parcel};

use super::first_replica;
use super::state::{self, Base, State};
use crate::ids::{NodeId, Origin};
use crate::meta::Topology;

/// The base record of a cluster of one.
pub fn first_base(node: NodeId, topology: Topology) -> Parcel {
    State::new(Origin { node, boot: 0 }, topology).base(SavedGroup::alone(first_replica(node)))
}

/// The topology as far as the log goes without a gap, and whether that is to its end.
pub fn salvage_topology(Remains { base, entries }: Remains) -> Option<(Topology, bool)> {
    let (base, nobody) = (Base::unpack(base?).ok()?, Origin { node: NodeId(0), boot: 0 });
    let mut state = State::new(nobody, Topology::default());
    state.load(&base.state).ok()?;
    let is_whole = SavedGroup::salvage(Some(base.group), entries).into_iter().all(|command| {
        let readable = command.filter(|command| state::read_entry(&command.head).is_ok());
        readable.map(|command| state.apply(command)).is_some()
    });
    Some((state.topology, is_whole))
}
