//! Raft groups that share one journal and one set of links. Nothing here does I/O or reads a clock.
//!
//! The owner of a [`Group`] feeds it messages, proposals and changes of liveness, then calls [`Group::advance`]; it calls
//! that again when the journal has synced for the group, and at [`Group::deadline`].

mod election;
mod group;
mod log;
mod membership;
mod pace;
mod ready;
mod stored;
mod succession;
mod thrift;
mod wire;

use std::collections::BTreeSet;

use bytes::Bytes;
use leveret_storage::Parcel;
use leveret_storage::journal::{Ledger, LogId};

use raft::eraftpb::{Entry, EntryType};
use slog::Drain;

use crate::NodeId;
pub use group::Group;
pub use membership::{Roster, is_majority};
pub use stored::SavedGroup;
pub use succession::Standing;
pub use wire::Message;

/// Milliseconds on a clock that never goes back.
pub type Millis = u64;

/// One log entry: what to do, and the message bytes to do it with. The head is never empty.
#[derive(Clone, Debug)]
pub struct Command {
    pub head: Bytes,
    pub body: Bytes,
}

impl Command {
    /// `None` for Raft's own entries.
    fn of(entry: Entry) -> Option<Self> {
        let is_command = entry.entry_type == EntryType::EntryNormal && !entry.context.is_empty();
        is_command.then_some(Self { head: entry.context, body: entry.data })
    }
}

/// The deterministic state that a group keeps in step.
pub trait Machine {
    fn apply(&mut self, command: Command);
    /// Takes over the state that the leader passed to [`Group::snapshot_for`].
    fn restore(&mut self, state: &[u8]);
    /// The journal's base record: `group` together with this machine's present state.
    fn base(&mut self, group: SavedGroup) -> Parcel;
}

/// What all the groups of a node share.
pub struct Host {
    pub node: NodeId,
    pub now: Millis,
    pub ledger: Ledger,
    /// The other nodes to which a link is up.
    pub peers: BTreeSet<NodeId>,
    /// Those of them whose link is far behind. They are sent no messages until it has caught up.
    pub congested: BTreeSet<NodeId>,
    pub outbox: Vec<(LogId, Message)>,
    /// How many bytes of applied entries one group may keep for a reachable follower that is behind.
    pub retention: usize,
    /// Others would lead better, so this node campaigns after them.
    pub is_reluctant: bool,
    pub elections_won: u64,
    /// A leader counts on entries that this node has acknowledged and no longer has.
    pub has_forgotten: bool,
    crowd: election::Crowd,
    logger: slog::Logger,
}

impl Host {
    pub fn new(node: NodeId, now: Millis, ledger: Ledger) -> Self {
        // Below warnings, Raft narrates each step of each election.
        let drain = tracing_slog::TracingSlogDrain.filter_level(slog::Level::Warning).ignore_res();
        let logger = slog::Logger::root(drain, slog::o!());
        let (peers, congested, crowd) = Default::default();
        Self {
            node,
            now,
            ledger,
            peers,
            congested,
            outbox: Vec::new(),
            retention: 32 << 20,
            is_reluctant: false,
            elections_won: 0,
            has_forgotten: false,
            crowd,
            logger,
        }
    }

    pub fn reaches(&self, node: NodeId) -> bool {
        node == self.node || self.peers.contains(&node)
    }
}
