//! Stands between lapin and the socket, to make up for two things that would damage or lose messages.
//!
//! lapin decodes properties: it sorts headers, and ends the connection at an id that is not UTF-8. So on its side of
//! the relay, a message's real properties are the bytes of one header.
//!
//! It also gives a returned message to whichever publish is confirmed next. So the relay notes returns itself.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use bytes::Bytes;
use lapin::BasicProperties;
use lapin::types::AMQPValue;
use leveret_protocol::{ContentHeader, FieldTable, FieldValue, Frame, FrameKind, Method, PROTOCOL_HEADER};
use leveret_protocol::{Properties, RawTable};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::pump::Message;

const HEADER: &str = "p";
const READ_SIZE: usize = 64 << 10;
const MAX_PAYLOAD: usize = 16 << 20;

pub fn wrap(properties: &[u8]) -> BasicProperties {
    let mut headers = lapin::types::FieldTable::default();
    headers.insert(HEADER.into(), AMQPValue::LongString(properties.into()));
    BasicProperties::default().with_headers(headers)
}

pub fn unwrap(wrapped: &BasicProperties) -> Result<Bytes> {
    let value = wrapped.headers().as_ref().and_then(|headers| headers.inner().get(HEADER)?.as_long_string());
    Ok(Bytes::copy_from_slice(value.context("a message came without properties")?.as_bytes()))
}

/// The routes of the messages that have come back. A return always arrives before its confirm.
#[derive(Default)]
pub struct Returns(Mutex<Returned>);

#[derive(Default)]
struct Returned {
    count: u64,
    /// By exchange and key, the count at its latest return.
    latest: HashMap<(Bytes, Bytes), u64>,
}

impl Returns {
    pub fn count(&self) -> u64 {
        self.lock().count
    }

    /// Whether a message with the same route has come back since [`Self::count`] gave `count`.
    pub fn include(&self, message: &Message, count: u64) -> bool {
        let returned = self.lock();
        let latest = || returned.latest.get(&(message.exchange.clone(), message.key.clone()));
        returned.count > count && latest().is_some_and(|&latest| latest > count)
    }

    fn add(&self, exchange: &[u8], key: &[u8]) {
        let Returned { count, latest } = &mut *self.lock();
        *count += 1;
        latest.insert((Bytes::copy_from_slice(exchange), Bytes::copy_from_slice(key)), *count);
    }

    fn lock(&self) -> MutexGuard<'_, Returned> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends when the server does, which lapin sees as the end of its connection.
pub async fn run(mut client: UnixStream, server: impl AsyncRead + AsyncWrite, returns: Arc<Returns>) {
    let ((mut from_client, to_client), (from_server, mut to_server)) = (client.split(), tokio::io::split(server));
    let outward = async {
        let mut greeting = [0; PROTOCOL_HEADER.len()];
        from_client.read_exact(&mut greeting).await?;
        to_server.write_all(&greeting).await?;
        to_server.flush().await?;
        copy_frames(from_client, to_server, to_wire).await
    };
    // The server's last words are still to be read when writing fails.
    let outward = async { (outward.await, pending::<()>().await) };
    tokio::select! {
        _ = copy_frames(from_server, to_client, |frame, out| from_wire(frame, out, &returns)) => {}
        _ = outward => {}
    }
}

async fn copy_frames(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    convert: impl Fn(Frame, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let (mut input, mut output) = (Vec::new(), Vec::new());
    loop {
        input.reserve(READ_SIZE);
        if from.read_buf(&mut input).await? == 0 {
            return Ok(());
        }
        let mut rest = &input[..];
        while let Some((frame, following)) = Frame::parse(rest, MAX_PAYLOAD)? {
            convert(frame, &mut output)?;
            rest = following;
        }
        input.drain(..input.len() - rest.len());
        to.write_all(&output).await?;
        to.flush().await?;
        output.clear();
    }
}

fn to_wire(frame: Frame, out: &mut Vec<u8>) -> Result<()> {
    if frame.kind != FrameKind::Header {
        frame.encode(out);
        return Ok(());
    }
    let header = ContentHeader::decode(frame.payload)?;
    let wrapped = Properties::decode(header.properties)?.headers.and_then(|headers| headers.get(HEADER.as_bytes()));
    let properties = wrapped.context("a message was sent without properties")?.content();
    ContentHeader { properties, ..header }.encode(frame.channel, out);
    Ok(())
}

fn from_wire(frame: Frame, out: &mut Vec<u8>, returns: &Returns) -> Result<()> {
    if frame.kind == FrameKind::Method
        && let Ok(Method::BasicReturn { exchange, routing_key, .. }) = Method::decode(frame.payload)
    {
        returns.add(exchange, routing_key);
    }
    if frame.kind != FrameKind::Header {
        frame.encode(out);
        return Ok(());
    }
    let header = ContentHeader::decode(frame.payload)?;
    let headers = FieldTable::new().with(HEADER, FieldValue::String(header.properties.to_vec())).to_raw();
    let wrapped = Properties { headers: Some(RawTable(&headers)), ..Properties::default() }.to_bytes();
    ContentHeader { properties: &wrapped, ..header }.encode(frame.channel, out);
    Ok(())
}
