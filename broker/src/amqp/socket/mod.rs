//! The task behind one socket: the handshake, the connection's life, and the farewell.

mod driver;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use leveret_protocol::{Frame, Method, PROTOCOL_HEADER};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::{debug, warn};

use self::driver::Driver;
use super::connection::Farewell;
use super::fault::Fault;
use super::handshake::{Agreement, Handshake};
use super::limits::{CLOSE_OK_WAIT, HANDSHAKE_FRAME_MAX, HANDSHAKE_WAIT, SETTLE_WAIT};
use super::publish::Shelter;
use crate::Broker;
use crate::ids::ClientId;
use crate::ops::Session;

/// Finds dead peers among the clients that turn heartbeats off.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(120));

/// What all the connections of a node share.
#[derive(Clone)]
pub struct Surroundings {
    pub broker: Broker,
    pub shelter: Shelter,
    pub stop: watch::Receiver<bool>,
    /// The connections whose exclusive queues the cluster has deleted.
    pub dispossessed: watch::Receiver<BTreeSet<ClientId>>,
}

pub async fn stopped(mut stop: watch::Receiver<bool>) {
    // A sender that has gone can no longer ask, so it counts as having asked.
    let _ = stop.wait_for(|&stop| stop).await;
}

pub async fn serve(stream: TcpStream, peer: SocketAddr, surroundings: Surroundings) {
    // The first and the last part are boxed, so that an idle connection's task does not carry room for them.
    let Some(mut driver) = Box::pin(admit(stream, peer, surroundings)).await else { return };
    let farewell = std::future::poll_fn(|cx| driver.poll(cx)).await;
    Box::pin(take_leave(driver, farewell)).await;
}

async fn admit(mut stream: TcpStream, peer: SocketAddr, surroundings: Surroundings) -> Option<Box<Driver>> {
    let Surroundings { broker, stop, .. } = &surroundings;
    let client = broker.client();
    let outcome = tokio::select! {
        outcome = timeout(HANDSHAKE_WAIT, shake_hands(&mut stream, peer, broker, client.id())) => outcome,
        () = stopped(stop.clone()) => return None,
    };
    match outcome {
        Ok(Ok(Some((agreement, input)))) => {
            return Some(Box::new(Driver::new(stream, peer, client, agreement, input, surroundings)));
        }
        Ok(Ok(None)) => linger(stream).await,
        // Health checks connect and leave all day.
        Ok(Err(error)) => debug!(%peer, %error, "an AMQP connection ended during its handshake"),
        Err(_) => warn!(%peer, "closing an AMQP connection: the handshake took too long"),
    }
    None
}

/// What was agreed and the input that follows, or `None` if the client has been told why not.
async fn shake_hands(
    stream: &mut TcpStream,
    peer: SocketAddr,
    broker: &Broker,
    client: ClientId,
) -> io::Result<Option<(Agreement, Vec<u8>)>> {
    stream.set_nodelay(true)?;
    SockRef::from(&*stream).set_tcp_keepalive(&KEEPALIVE)?;
    let mut header = [0; PROTOCOL_HEADER.len()];
    stream.read_exact(&mut header).await?;
    if header != *PROTOCOL_HEADER {
        warn!(%peer, header = %header.escape_ascii(), "closing a connection that does not speak AMQP 0-9-1");
        return stream.write_all(PROTOCOL_HEADER).await.map(|()| None);
    }
    let (mut input, mut output) = (Vec::with_capacity(1024), Vec::new());
    let mut handshake = Handshake::start(broker, client, peer.ip().to_canonical().is_loopback(), &mut output);
    loop {
        let outcome = feed(&mut handshake, &mut input, &mut output).inspect_err(|fault| {
            warn!(%peer, reason = ?fault.to_string(), "refusing an AMQP connection");
            fault.encode(0, &mut output);
        });
        stream.write_all(&std::mem::take(&mut output)).await?;
        match outcome {
            Ok(Some(agreement)) => return Ok(Some((agreement, input.to_vec()))),
            Ok(None) if stream.read_buf(&mut input).await? == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(None) => {}
            Err(_) => return Ok(None),
        }
    }
}

fn feed(handshake: &mut Handshake, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Result<Option<Agreement>, Fault> {
    let (mut rest, mut agreement) = (&input[..], None);
    while agreement.is_none()
        && let Some((frame, following)) = Frame::parse(rest, HANDSHAKE_FRAME_MAX)?
    {
        (agreement, rest) = (handshake.receive(frame, output)?, following);
    }
    input.drain(..input.len() - rest.len());
    Ok(agreement)
}

async fn take_leave(driver: Box<Driver>, farewell: Farewell) {
    let (stream, session, orphans) = driver.into_parts();
    let leaving = say_farewell(stream, session, farewell);
    match orphans {
        Some((orphans, client)) => tokio::join!(leaving, orphans.watch_over(client)).0,
        None => leaving.await,
    }
}

async fn say_farewell(mut stream: TcpStream, session: Session, farewell: Farewell) {
    let released = session.close();
    match farewell {
        Farewell::Nothing => drop(stream),
        Farewell::Linger => linger(stream).await,
        Farewell::CloseOk => {
            // The client may declare the same exclusive queue as soon as it has this answer.
            let _ = timeout(SETTLE_WAIT, released).await;
            let mut frame = Vec::new();
            Method::ConnectionCloseOk.encode(0, &mut frame);
            let _ = timeout(CLOSE_OK_WAIT, stream.write_all(&frame)).await;
        }
    }
}

/// Closing a socket with unread input resets it, and the client might lose the last thing that it was told.
async fn linger(mut stream: TcpStream) {
    let drained = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(CLOSE_OK_WAIT, drained).await;
}
