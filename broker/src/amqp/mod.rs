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
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::warn;

use self::publish::Shelter;
use self::socket::Surroundings;
use crate::Broker;
use crate::ids::ClientId;

/// Accepting fails at once for as long as the process is out of descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Accepts until `stop` turns true, then closes each connection with 320 and waits a little for them to settle.
pub async fn serve(listener: TcpListener, broker: Broker, stop: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    let mut stopping = std::pin::pin!(socket::stopped(stop.clone()));
    let (announcer, dispossessed) = watch::channel(BTreeSet::new());
    let mut changes = broker.topology_changes();
    let surroundings = Surroundings { broker, shelter: Shelter::new(limits::SHELTER), stop, dispossessed };
    loop {
        tokio::select! {
            () = &mut stopping => break,
            Some(_) = connections.join_next() => {}
            Ok(()) = changes.changed() => announce_dispossessed(&surroundings.broker, &announcer),
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => drop(connections.spawn(socket::serve(stream, peer, surroundings.clone()))),
                Err(error) => {
                    warn!(%error, "cannot accept an AMQP connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            },
        }
    }
    drop(listener);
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
