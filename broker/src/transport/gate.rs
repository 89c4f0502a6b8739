//! Shares out the process's file descriptors, so that clients cannot take those that the node itself needs.

use std::net::SocketAddr;
use std::sync::Arc;

use leveret_cluster::{RecentLines, link};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::warn;

const OPEN_FILES: &str = "the limit on open files (ulimit -n)";

/// HTTP has a share of its own, so that a node which is full of AMQP clients can still be watched.
pub struct Gates {
    pub amqp: Gate,
    pub http: Gate,
}

/// Lets in a bounded number of connections at a time.
#[derive(Clone)]
pub struct Gate {
    protocol: &'static str,
    capacity: usize,
    /// What sets the capacity.
    bound: &'static str,
    places: Arc<Semaphore>,
    warnings: Arc<RecentLines>,
}

impl Gates {
    pub fn new(descriptor_limit: u64, max_connections: Option<usize>) -> Self {
        let limit = descriptor_limit.min(Semaphore::MAX_PERMITS as u64) as usize;
        // For the store's files, the links to other nodes and `leveretctl`.
        let reserve = (limit / 8).clamp(64, 1024).min(limit / 2);
        let http = limit / 16;
        let amqp = match max_connections {
            Some(most) if most < limit - reserve - http => Gate::new("AMQP", most, "connection_max"),
            _ => Gate::new("AMQP", limit - reserve - http, OPEN_FILES),
        };
        Self { amqp, http: Gate::new("HTTP", http, OPEN_FILES) }
    }
}

impl Gate {
    fn new(protocol: &'static str, capacity: usize, bound: &'static str) -> Self {
        Self { protocol, capacity, bound, places: Arc::new(Semaphore::new(capacity)), warnings: Arc::default() }
    }

    pub fn has_room(&self) -> bool {
        self.places.available_permits() > 0
    }

    /// The next connection that there is room for, with its place, which is to be held as long as the socket.
    /// The others are closed at once, so that their clients can try another node. Cancel-safe.
    pub async fn accept(&self, listener: &TcpListener) -> (TcpStream, SocketAddr, OwnedSemaphorePermit) {
        loop {
            let (socket, peer) = link::accept(listener).await;
            match self.places.clone().try_acquire_owned() {
                Ok(place) => return (socket, peer, place),
                Err(_) => self.warn(),
            }
        }
    }

    fn warn(&self) {
        if self.warnings.admit(self.protocol) {
            let Self { protocol, capacity, bound, .. } = self;
            warn!("refusing {protocol} connections: {bound} leaves room for {capacity}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_limit_leaves_a_reserve() {
        for (limit, shares) in [(0, (0, 0)), (64, (28, 4)), (1024, (832, 64)), (100_000, (92_726, 6250))] {
            let Gates { amqp, http } = Gates::new(limit, None);
            assert_eq!((amqp.capacity, http.capacity), shares);
        }
        assert!(Gates::new(u64::MAX, None).amqp.capacity > 1_000_000);
    }
}
