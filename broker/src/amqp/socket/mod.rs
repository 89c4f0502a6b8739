//! The task behind one socket: the handshake, the connection's life, and the farewell.

mod arrival;
mod driver;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use leveret_protocol::{Frame, Method, PROTOCOL_HEADER};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::timeout;
use tracing::{debug, warn};

pub use self::arrival::Arrival;
use self::driver::Driver;
use super::Admission;
use super::connection::Farewell;
use super::fault::Fault;
use super::handshake::{Agreement, Caller, Handshake};
use super::limits::{CLOSE_OK_WAIT, HANDSHAKE_FRAME_MAX, HANDSHAKE_WAIT, HANG_UP_WAIT, SETTLE_WAIT};
use super::publish::Shelter;
use crate::Broker;
use crate::ids::ClientId;
use crate::ops::Session;
use crate::transport::Stream;

/// What all the connections of a node share.
#[derive(Clone)]
pub struct Surroundings {
    pub broker: Broker,
    pub admission: Arc<Admission>,
    pub shelter: Shelter,
    pub stop: watch::Receiver<bool>,
    /// The connections whose exclusive queues the cluster has deleted.
    pub dispossessed: watch::Receiver<BTreeSet<ClientId>>,
}

pub async fn stopped(mut stop: watch::Receiver<bool>) {
    // A sender that has gone can no longer ask, so it counts as having asked.
    let _ = stop.wait_for(|&stop| stop).await;
}

/// `place` stands for the socket's descriptor.
pub async fn serve(arrival: Arrival, place: OwnedSemaphorePermit, surroundings: Surroundings) {
    // The first and the last part are boxed, so that an idle connection's task does not carry room for them.
    let Some(mut driver) = Box::pin(admit(arrival, surroundings)).await else { return };
    let farewell = std::future::poll_fn(|cx| driver.poll(cx)).await;
    Box::pin(take_leave(driver, farewell, place)).await;
}

async fn admit(arrival: Arrival, surroundings: Surroundings) -> Option<Box<Driver>> {
    let Surroundings { broker, admission, stop, .. } = &surroundings;
    let (client, mut peer) = (broker.client(), arrival.peer);
    let greeting = async {
        let (mut stream, caller) = arrival.receive(admission).await?;
        peer = caller.peer;
        let agreed = shake_hands(&mut stream, &caller, &surroundings, client.id()).await?;
        io::Result::Ok((stream, agreed))
    };
    let outcome = tokio::select! {
        outcome = timeout(HANDSHAKE_WAIT, greeting) => outcome,
        () = stopped(stop.clone()) => return None,
    };
    match outcome {
        Ok(Ok((stream, Some((agreement, input))))) => {
            return Some(Box::new(Driver::new(stream, peer, client, agreement, input, surroundings)));
        }
        Ok(Ok((stream, None))) => linger(stream).await,
        Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
            warn!(%peer, reason = ?error.to_string(), "refusing a connection to the AMQP port");
        }
        // Health checks connect and leave all day.
        Ok(Err(error)) => debug!(%peer, %error, "an AMQP connection ended during its handshake"),
        Err(_) => warn!(%peer, "closing an AMQP connection: the handshake took too long"),
    }
    None
}

/// What was agreed and the input that follows, or `None` if the client has been told why not.
async fn shake_hands(
    stream: &mut Stream,
    caller: &Caller,
    Surroundings { broker, admission, .. }: &Surroundings,
    client: ClientId,
) -> io::Result<Option<(Agreement, Vec<u8>)>> {
    let peer = caller.peer;
    let mut header = [0; PROTOCOL_HEADER.len()];
    stream.read_exact(&mut header).await?;
    if header != *PROTOCOL_HEADER {
        warn!(%peer, header = %header.escape_ascii(), "closing a connection that does not speak AMQP 0-9-1");
        return stream.write_all(PROTOCOL_HEADER).await.map(|()| None);
    }
    let (mut input, mut output) = (Vec::with_capacity(1024), Vec::new());
    let mut handshake = Handshake::start(broker, client, caller, &admission.mechanisms, &mut output);
    loop {
        let outcome = feed(&mut handshake, &mut input, &mut output).inspect_err(|fault| {
            warn!(%peer, reason = ?fault.to_string(), "refusing an AMQP connection");
            fault.encode(0, &mut output);
        });
        stream.write_all(&std::mem::take(&mut output)).await?;
        stream.flush().await?;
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

async fn take_leave(driver: Box<Driver>, farewell: Farewell, place: OwnedSemaphorePermit) {
    let (stream, session, orphans) = driver.into_parts();
    let leaving = async {
        say_farewell(stream, session, farewell).await;
        drop(place);
    };
    match orphans {
        Some((orphans, client)) => tokio::join!(leaving, orphans.watch_over(client)).0,
        None => leaving.await,
    }
}

async fn say_farewell(mut stream: Stream, session: Session, farewell: Farewell) {
    let released = session.close();
    match farewell {
        Farewell::Nothing => {}
        Farewell::Linger => return linger(stream).await,
        Farewell::CloseOk => {
            // The client may declare the same exclusive queue as soon as it has this answer.
            let _ = timeout(SETTLE_WAIT, released).await;
            let mut frame = Vec::new();
            Method::ConnectionCloseOk.encode(0, &mut frame);
            let _ = timeout(CLOSE_OK_WAIT, stream.write_all(&frame)).await;
            // A late frame would reset a closed socket, and Go's client takes even an early end for a failure.
            let _ = timeout(HANG_UP_WAIT, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
        }
    }
    // TLS may still hold the end of what was written, and owes the client its closing alert.
    if stream.tls().is_some() {
        let _ = timeout(CLOSE_OK_WAIT, stream.shutdown()).await;
    }
}

/// Closing a socket with unread input resets it, and the client might lose the last thing that it was told.
async fn linger(mut stream: Stream) {
    let drained = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(CLOSE_OK_WAIT, drained).await;
}
