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

use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::warn;

use crate::Broker;

/// Accepting fails at once for as long as the process is out of descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Accepts until `stop` turns true, then closes each connection with 320 and waits a little for them to settle.
pub async fn serve(listener: TcpListener, broker: Broker, stop: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    let mut stopping = std::pin::pin!(socket::stopped(stop.clone()));
    loop {
        tokio::select! {
            () = &mut stopping => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => drop(connections.spawn(socket::serve(stream, peer, broker.clone(), stop.clone()))),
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
