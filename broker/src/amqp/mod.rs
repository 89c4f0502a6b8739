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
use std::future::pending;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::JoinSet;

pub use self::handshake::Mechanism;
use self::publish::Shelter;
use self::socket::{Arrival, Surroundings};
use crate::Broker;
use crate::ids::ClientId;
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
    pub plain: Option<TcpListener>,
    pub secure: Option<(TcpListener, Tls)>,
    pub gate: Gate,
}

impl Listeners {
    async fn accept(&self) -> (Arrival, OwnedSemaphorePermit) {
        let on = async |listener: Option<&TcpListener>, tls: Option<&Tls>| {
            let Some(listener) = listener else { return pending().await };
            let (socket, peer, place) = self.gate.accept(listener).await;
            (Arrival { socket, peer, tls: tls.cloned() }, place)
        };
        let (secure, tls) = self.secure.as_ref().map(|(listener, tls)| (listener, tls)).unzip();
        tokio::select! {
            accepted = on(self.plain.as_ref(), None) => accepted,
            accepted = on(secure, tls) => accepted,
        }
    }
}

/// Accepts until `stop` turns true, then closes each connection with 320 and waits a little for them to settle.
pub async fn serve(listeners: Listeners, admission: Admission, broker: Broker, stop: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    let mut stopping = std::pin::pin!(socket::stopped(stop.clone()));
    let (announcer, dispossessed) = watch::channel(BTreeSet::new());
    let mut changes = broker.topology_changes();
    let (access_announcer, access_version) = watch::channel(broker.topology().access_version());
    let (admission, shelter) = (Arc::new(admission), Shelter::new(limits::SHELTER));
    let surroundings = Surroundings { broker, admission, shelter, stop, dispossessed, access_version };
    loop {
        tokio::select! {
            () = &mut stopping => break,
            Some(_) = connections.join_next() => {}
            Ok(()) = changes.changed() => {
                announce_dispossessed(&surroundings.broker, &announcer);
                let version = surroundings.broker.topology().access_version();
                access_announcer.send_if_modified(|known| std::mem::replace(known, version) != version);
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

/// Wakes the connections only when there is a new one among those that must close.
fn announce_dispossessed(broker: &Broker, announcer: &watch::Sender<BTreeSet<ClientId>>) {
    let clients: BTreeSet<_> = broker.topology().dispossessed(broker.origin()).collect();
    announcer.send_if_modified(|known| {
        let has_news = !clients.is_subset(known);
        *known = clients;
        has_news
    });
}
