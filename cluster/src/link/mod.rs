//! Connections between nodes, and the cluster port on which they arrive.
//!
//! The port speaks mutual TLS keyed from the cookie, for links that carry parcels, for forming and joining a cluster,
//! and for the HTTP of `leveretctl` and of other members.

mod dial;
mod framing;
mod handshake;
mod keeper;
mod mesh;
mod note;
mod port;
mod pump;
mod tls;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use dial::{Call, ConnectError, Dialer, connect_control};
pub use handshake::{ClusterId, Hello, Summons};
use leveret_storage::Parcel;
pub use mesh::{Links, Peer};
pub use note::{read_note, write_note};
pub use port::{Caller, accept, serve_port};
pub use tls::{Credentials, Purpose, Stream};
use tokio::sync::mpsc;

use crate::NodeId;

/// For each peer these come as `Up`, any number of `Parcels`, `Down`, and so on. Between an `Up` and its `Down`,
/// parcels arrive in order and none is missing.
#[derive(Debug)]
pub enum LinkEvent {
    Up(NodeId, LinkSender),
    Parcels(NodeId, Vec<Parcel>),
    Down(NodeId),
}

/// The sending end of one connection.
#[derive(Clone, Debug)]
pub struct LinkSender {
    outbox: mpsc::UnboundedSender<Vec<Parcel>>,
    backlog: Arc<AtomicUsize>,
}

impl LinkSender {
    /// Never blocks. Once the connection is gone the parcels are dropped, which its `Down` event tells.
    pub fn send(&self, parcels: Vec<Parcel>) {
        self.outbox.send(parcels).ok();
    }

    /// About how many bytes wait for room in the socket.
    pub fn backlog(&self) -> usize {
        self.backlog.load(Ordering::Relaxed)
    }
}
