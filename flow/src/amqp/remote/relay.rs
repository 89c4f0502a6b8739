//! Stands between lapin and the socket, to make up for two things that would damage or lose messages.
//!
//! lapin decodes routes and properties: it sorts headers, and ends the connection at a key or an id that is not UTF-8.
//! So on its side of the relay they are a packed [`Head`]: one header of what it sends, and the start of each body that
//! it receives, where no frame's size limits them.
//!
//! It also gives a returned message to whichever publish is confirmed next. So the relay notes returns itself.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;

use anyhow::{Context, Result};
use lapin::BasicProperties;
use lapin::types::AMQPValue;
use leveret_protocol::{ContentHeader, Frame, FrameKind, Method, PROTOCOL_HEADER, Properties};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::head::Head;
use super::returns::Returns;

const HEADER: &str = "p";
const NO_PROPERTIES: &[u8] = &[0, 0];
const READ_SIZE: usize = 64 << 10;
const MAX_PAYLOAD: usize = 16 << 20;
/// It fits in a frame of the least size that can be agreed.
const SMALL_PAYLOAD: usize = 4000;

/// The relay publishes such a message as mandatory, by the route in its head.
pub fn wrap(packed_head: &[u8]) -> BasicProperties {
    let mut headers = lapin::types::FieldTable::default();
    headers.insert(HEADER.into(), AMQPValue::LongString(packed_head.into()));
    BasicProperties::default().with_headers(headers)
}

/// Ends when the server does, which lapin sees as the end of its connection.
pub async fn run(mut client: TcpStream, server: impl AsyncRead + AsyncWrite, returns: Arc<Returns>) {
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
    let mut inward = Inward { returns, announced: HashMap::new() };
    tokio::select! {
        _ = copy_frames(from_server, to_client, |frame, out| inward.convert(frame, out)) => {}
        _ = outward => {}
    }
}

async fn copy_frames(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut convert: impl FnMut(Frame, &mut Vec<u8>) -> Result<()>,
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
    match frame.kind {
        FrameKind::Method if matches!(Method::decode(frame.payload), Ok(Method::BasicPublish { .. })) => {}
        FrameKind::Header => {
            let header = ContentHeader::decode(frame.payload)?;
            let packed = Properties::decode(header.properties)?.headers.and_then(|it| it.get(HEADER.as_bytes()));
            let (Head { exchange, key, properties }, _) =
                packed.and_then(|it| Head::unpack(it.content())).context("a message was sent without its head")?;
            Method::BasicPublish { exchange, routing_key: key, mandatory: true, immediate: false }
                .encode(frame.channel, out);
            ContentHeader { properties, ..header }.encode(frame.channel, out);
        }
        _ => frame.encode(out),
    }
    Ok(())
}

struct Inward {
    returns: Arc<Returns>,
    /// By channel, the message whose content header comes next.
    announced: HashMap<u16, Announced>,
}

struct Announced {
    exchange: Vec<u8>,
    key: Vec<u8>,
    is_return: bool,
}

impl Inward {
    fn convert(&mut self, frame: Frame, out: &mut Vec<u8>) -> Result<()> {
        match frame.kind {
            FrameKind::Method => self.take_route(frame, out),
            FrameKind::Header => self.put_head(frame, out)?,
            _ => frame.encode(out),
        }
        Ok(())
    }

    fn take_route(&mut self, frame: Frame, out: &mut Vec<u8>) {
        let Ok(mut method) = Method::decode(frame.payload) else { return frame.encode(out) };
        let is_return = matches!(method, Method::BasicReturn { .. });
        let (Method::BasicDeliver { exchange, routing_key, .. }
        | Method::BasicGetOk { exchange, routing_key, .. }
        | Method::BasicReturn { exchange, routing_key, .. }) = &mut method
        else {
            return frame.encode(out);
        };
        let [exchange, key] = [exchange, routing_key].map(|name| std::mem::take(name).to_vec());
        self.announced.insert(frame.channel, Announced { exchange, key, is_return });
        method.encode(frame.channel, out);
    }

    fn put_head(&mut self, Frame { channel, payload, .. }: Frame, out: &mut Vec<u8>) -> Result<()> {
        let Announced { exchange, key, is_return } = self.announced.remove(&channel).context("stray content")?;
        let header = ContentHeader::decode(payload)?;
        let head = Head { exchange: &exchange, key: &key, properties: header.properties };
        if is_return {
            self.returns.add(head);
        }
        let packed = head.pack();
        let body_len = header.body_len.checked_add(packed.len() as u64).context("a body is too long")?;
        ContentHeader { body_len, properties: NO_PROPERTIES, ..header }.encode(channel, out);
        packed.chunks(SMALL_PAYLOAD).for_each(|payload| Frame { kind: FrameKind::Body, channel, payload }.encode(out));
        Ok(())
    }
}
