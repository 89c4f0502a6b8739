//! What statistics are kept about, and which numbers.

use leveret_broker::ids::{ClientId, QueueId};
use leveret_broker::meta::{Vhost, VhostId};
use leveret_broker::registry::Counter;
use serde::{Deserialize, Serialize};

/// An object that is deleted and declared again is another subject.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subject {
    /// All that happens on a node, in any vhost.
    Node,
    Vhost(VhostId),
    Exchange(VhostId, u32),
    Queue(QueueId),
    Connection(ClientId),
    /// By its serial.
    Channel(u64),
}

impl Subject {
    pub fn vhost(vhost: &Vhost) -> Self {
        Self::Vhost(vhost.id())
    }

    /// The exchange must exist. The empty name is that of the default exchange.
    pub fn exchange(vhost: &Vhost, name: &str) -> Self {
        Self::Exchange(vhost.id(), vhost.exchange(name.as_bytes()).map_or(0, |exchange| exchange.serial))
    }

    /// Whether it can outlive the run of a node.
    pub(super) fn is_lasting(&self) -> bool {
        !matches!(self, Self::Connection(_) | Self::Channel(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Field {
    Count(Counter),
    Ready,
    Unacknowledged,
    Delayed,
    Memory,
    Descriptors,
    DiskFree,
}

impl Field {
    pub(super) const LENGTHS: [Self; 3] = [Self::Ready, Self::Unacknowledged, Self::Delayed];

    /// It moves on an idle node too, if only with heartbeats.
    pub(super) fn is_restless(self) -> bool {
        matches!(
            self,
            Self::Memory
                | Self::Descriptors
                | Self::DiskFree
                | Self::Count(Counter::BytesReceived | Counter::BytesSent)
        )
    }
}
