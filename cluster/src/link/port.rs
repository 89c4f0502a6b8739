//! The listening side of the cluster port.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;
use tracing::warn;

use super::note::{in_handshake_time, write_note};
use super::tls::{Credentials, Purpose, Stream, is_wrong_cookie};
use crate::RecentLines;

const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const HANDSHAKES_AT_ONCE: usize = 32;
const CROWDED_HANDSHAKE: Duration = Duration::from_secs(1);

/// Someone who has proved the cookie.
pub struct Caller {
    pub purpose: Purpose,
    pub stream: Stream,
}

/// The next connection. Running out of file descriptors only delays it.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let mut warned = false;
    loop {
        match listener.accept().await {
            Ok(connection) => return connection,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut warned, true) {
                    warn!("cannot accept a connection for now: {error}");
                }
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// Tells each caller who has the cookie this node's `name`, and runs `serve` for it in a task of its own.
pub async fn serve_port<F>(
    listener: TcpListener,
    credentials: Credentials,
    name: String,
    serve: impl Fn(Caller) -> F + Send + Sync + 'static,
) where
    F: Future<Output = ()> + Send,
{
    let shared = Arc::new((credentials, name, serve, RecentLines::default()));
    let (places, eviction) = (Arc::new(Semaphore::new(HANDSHAKES_AT_ONCE)), Arc::new(Notify::new()));
    loop {
        let (socket, from) = accept(&listener).await;
        // Callers without the cookie must neither use up the file descriptors nor keep the other nodes out.
        let place = loop {
            match timeout(CROWDED_HANDSHAKE, places.clone().acquire_owned()).await {
                Ok(place) => break place,
                Err(_) => eviction.notify_waiters(),
            }
        };
        let (shared, eviction) = (shared.clone(), eviction.clone());
        tokio::spawn(async move {
            let (credentials, name, serve, refusals) = &*shared;
            let greeted = tokio::select! {
                greeted = in_handshake_time(greet(socket, credentials, name)) => greeted,
                () = eviction.notified() => Err(io::Error::other("it was slow to prove the cookie, and others wait")),
            };
            drop(place);
            match greeted {
                Ok(caller) => serve(caller).await,
                Err(error) => report(refusals, from.ip(), &error),
            }
        });
    }
}

async fn greet(socket: TcpStream, credentials: &Credentials, name: &str) -> io::Result<Caller> {
    let (purpose, mut stream) = credentials.accept(socket).await?;
    write_note(&mut stream, &name).await?;
    Ok(Caller { purpose, stream })
}

/// Not each time, since a node with the wrong cookie keeps calling.
fn report(refusals: &RecentLines, from: IpAddr, error: &io::Error) {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let reason = match error.kind() {
        _ if is_wrong_cookie(error) => "its cookie differs from this node's".to_owned(),
        // A health check, or a node that found a better connection meanwhile.
        BrokenPipe | ConnectionReset | UnexpectedEof => return,
        _ => error.to_string(),
    };
    let line = format!("refused a connection to the cluster port from {from}: {reason}");
    if refusals.admit(&line) {
        warn!("{line}");
    }
}
