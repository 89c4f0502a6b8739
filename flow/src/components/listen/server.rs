//! HTTP connections: how many there are, and how long each may last.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use leveret_broker::transport::{Stream, Tls};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::intake::Intake;
use crate::component::Level;

const MOST_HEAD_BYTES: usize = 32 << 10;
/// Otherwise a client that never reads its answers would keep its place for ever.
const LONGEST_CONNECTION: Duration = Duration::from_secs(600);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// For the last answers to be written when the component stops.
const FAREWELL: Duration = Duration::from_millis(1500);

pub async fn serve(listener: TcpListener, tls: Option<Tls>, intake: Intake) -> Result<()> {
    let (intake, mut connections) = (Arc::new(intake), JoinSet::new());
    let accepting = async {
        loop {
            let has_room = connections.len() < intake.listen.max_connections.get().into();
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if has_room => match accepted {
                    Ok((socket, peer)) => drop(connections.spawn(converse(socket, peer, tls.clone(), intake.clone()))),
                    Err(error) => {
                        intake.context.bulletin(Level::Warning, &format!("cannot accept a connection: {error}"));
                        sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        }
    };
    intake.feed.unless_stopped::<()>(accepting).await;
    drop(listener);
    timeout(FAREWELL, connections.join_all()).await.ok();
    Ok(())
}

async fn converse(socket: TcpStream, peer: SocketAddr, tls: Option<Tls>, intake: Arc<Intake>) {
    socket.set_nodelay(true).ok();
    let (head_time, feed) = (intake.listen.head_timeout.0, &intake.feed);
    let stream = match tls {
        None => Stream::Plain(socket),
        Some(tls) => match feed.unless_stopped(timeout(head_time, tls.accept(socket))).await {
            Some(Ok(Ok(stream))) => stream,
            Some(_) => return intake.context.count("failed_handshakes", 1),
            None => return,
        },
    };
    let service = service_fn(|request| async { Ok::<_, Infallible>(intake.answer(request, peer).await) });
    let mut builder = http1::Builder::new();
    // Some senders close their side once they have written, and then read the answer.
    builder.timer(TokioTimer::new()).header_read_timeout(head_time).max_buf_size(MOST_HEAD_BYTES).half_close(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let has_ended = matches!(feed.unless_stopped(timeout(LONGEST_CONNECTION, &mut connection)).await, Some(Ok(_)));
    if !has_ended {
        connection.as_mut().graceful_shutdown();
        // The time of a request that has just begun.
        timeout(head_time + 2 * intake.listen.timeout.0, connection).await.ok();
    }
}
