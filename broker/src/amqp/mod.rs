//! AMQP 0-9-1 connections.
//!
//! A [`connection::Connection`] and its channels are synchronous machines: bytes, the engine's events and the time go
//! in; bytes, requests for the engine and operations to await come out. [`socket`] drives one from a tokio task.
//! Everything is paid for once per wake-up and not once per message, and every buffer is bounded by [`limits`].

mod channel;
mod connection;
mod consume;
mod fault;
mod handshake;
mod heartbeat;
mod limits;
mod operation;
mod output;
mod publish;
mod requests;
mod socket;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::select_all;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::JoinSet;

pub use self::handshake::Mechanism;
pub use self::limits::{BODY_MAX, CHANNEL_MAX, FRAME_MAX, FRAME_MIN, HEARTBEAT_SECONDS};
use self::publish::Shelter;
use self::socket::{Arrival, Surroundings};
use crate::Broker;
use crate::ids::ClientId;
use crate::meta::Topology;
use crate::registry::Registry;
use crate::transport::{Gate, LoginFrom, Tls};

/// How clients get in, on every listener.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// Whether each connection must begin with a PROXY header.
    pub proxy_protocol: bool,
    /// In the order in which they are offered.
    pub mechanisms: Vec<Mechanism>,
    pub login_from: LoginFrom,
}

impl Default for Admission {
    fn default() -> Self {
        let mechanisms = vec![Mechanism::Plain, Mechanism::AmqPlain];
        Self { proxy_protocol: false, mechanisms, login_from: LoginFrom::default() }
    }
}

pub struct Listeners {
    /// At least one.
    pub sockets: Vec<(Option<Tls>, TcpListener)>,
    pub gate: Gate,
}

impl Listeners {
    async fn accept(&mut self) -> (Arrival, OwnedSemaphorePermit) {
        // The first is preferred, so they take turns at being first.
        self.sockets.rotate_left(1);
        let accepts = self.sockets.iter().map(|(_, listener)| Box::pin(self.gate.accept(listener)));
        let ((socket, peer, place), index, _) = select_all(accepts).await;
        (Arrival { socket, peer, tls: self.sockets[index].0.clone() }, place)
    }
}

/// Accepts until `stop` turns true, then closes each connection with 320 and waits a little for them to settle.
pub async fn serve(mut listeners: Listeners, admission: Admission, broker: Broker, stop: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    let mut stopping = std::pin::pin!(socket::stopped(stop.clone()));
    let (announcer, dispossessed) = watch::channel(BTreeSet::new());
    let mut changes = broker.topology_changes();
    let mut topology = broker.topology();
    let (admission, shelter) = (Arc::new(admission), Shelter::new(limits::SHELTER));
    let surroundings = Surroundings { broker, admission, shelter, stop, dispossessed };
    loop {
        tokio::select! {
            () = &mut stopping => break,
            Some(_) = connections.join_next() => {}
            Ok(()) = changes.changed() => {
                announce_dispossessed(&surroundings.broker, &announcer);
                let before = std::mem::replace(&mut topology, surroundings.broker.topology());
                announce_deletions(surroundings.broker.registry(), &before, &topology);
            }
            (arrival, place) = listeners.accept() => {
                connections.spawn(socket::serve(arrival, place, surroundings.clone()));
            }
        }
    }
    drop(listeners);
    let settled = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(limits::SHUTDOWN_WAIT, settled).await.is_err() {
        connections.shutdown().await;
    }
}

/// Wakes only the connections whose user or vhost is gone, or is not the one that it was.
fn announce_deletions(registry: &Registry, before: &Topology, after: &Topology) {
    if before.access_version() == after.access_version() {
        return;
    }
    for entry in registry.connections() {
        let [then, now] = [before, after].map(|topology| {
            Some((topology.user(&entry.info.user)?.incarnation, topology.vhost(&entry.info.vhost)?.details.incarnation))
        });
        if now.is_none() || now != then {
            entry.doubt();
        }
    }
}

/// Wakes the connections only when there is a new one among those that must close.
fn announce_dispossessed(broker: &Broker, announcer: &watch::Sender<BTreeSet<ClientId>>) {
    let clients: BTreeSet<_> = broker.topology().dispossessed(broker.origin()).collect();
    announcer.send_if_modified(|known| {
        let has_news = !clients.is_subset(known);
        *known = clients;
        has_news
    });
}
