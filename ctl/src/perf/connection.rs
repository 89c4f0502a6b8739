//! An AMQP connection with one open channel. It blocks while it is set up and closed, and is polled in between.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use leveret_protocol::{FieldTable, Frame, FrameKind, LongString, Method, PROTOCOL_HEADER, frame};

use super::address::Address;
use super::poller::Poller;
use super::socket::Socket;

pub const CHANNEL: u16 = 1;
const FRAME_MAX: u32 = 128 << 10;
const SMALLEST_FRAME_MAX: u32 = 4096;
/// Several frames of the largest size, so that moving the last, partial one to the front costs little.
const INBOX_LEN: usize = 4 * FRAME_MAX as usize;
/// Until a read fills it. Clearing the whole one would be a tenth of the cost of a short connection.
const FIRST_INBOX_LEN: usize = 4096;

pub struct Connection {
    socket: Socket,
    /// The host and port, for errors.
    peer: String,
    timeout: Duration,
    frame_max: usize,
    inbox: Vec<u8>,
    unparsed: Range<usize>,
    readable: bool,
    writable: bool,
    hung_up: bool,
    blocked: Option<String>,
}

/// What a frame is to the answer that is being waited for.
enum Seen<T> {
    Other,
    Part,
    Last(T),
}

impl Connection {
    pub fn open(address: &Address, timeout: Duration) -> Result<Self> {
        let socket = Socket::connect(address, timeout).with_context(|| format!("cannot connect to {address}"))?;
        let mut connection = Self {
            socket,
            peer: address.to_string(),
            timeout,
            frame_max: FRAME_MAX as usize,
            inbox: vec![0; FIRST_INBOX_LEN],
            unparsed: 0..0,
            readable: true,
            writable: true,
            hung_up: false,
            blocked: None,
        };
        connection.log_in(address).context("cannot log in")?;
        Ok(connection)
    }

    fn log_in(&mut self, address: &Address) -> Result<()> {
        self.socket.write_all(PROTOCOL_HEADER)?;
        self.reply(|method| matches!(method, Method::ConnectionStart { .. }).then_some(()))?;
        let capabilities =
            ["authentication_failure_close", "basic.nack", "connection.blocked", "consumer_cancel_notify"];
        let capabilities: FieldTable = capabilities.into_iter().map(|name| (name, true)).collect();
        let start_ok = Method::ConnectionStartOk {
            client_properties: FieldTable::new().with("product", "leveretctl perf").with("capabilities", capabilities),
            mechanism: "PLAIN",
            response: LongString(&["", &address.user, &address.password].join("\0").into_bytes()),
            locale: "en_US",
        };
        self.send(0, &start_ok)?;
        let (channel_max, frame_max) = self.reply(|method| match *method {
            Method::ConnectionTune { channel_max, frame_max: 0, .. } => Some((channel_max, FRAME_MAX)),
            Method::ConnectionTune { channel_max, frame_max, .. } => {
                Some((channel_max, frame_max.clamp(SMALLEST_FRAME_MAX, FRAME_MAX)))
            }
            _ => None,
        })?;
        self.frame_max = frame_max as usize;
        // No heartbeats: the run's own timeout notices a dead broker.
        self.send(0, &Method::ConnectionTuneOk { channel_max, frame_max, heartbeat: 0 })?;
        self.send(0, &Method::ConnectionOpen { virtual_host: &address.vhost })?;
        self.reply(|method| matches!(method, Method::ConnectionOpenOk).then_some(()))?;
        self.call(&Method::ChannelOpen)
    }

    pub fn frame_max(&self) -> usize {
        self.frame_max
    }

    /// Why the broker has stopped reading publishes, if it has.
    pub fn blocked(&self) -> Option<&str> {
        self.blocked.as_deref()
    }

    /// Sends a request and waits for its `-ok`.
    pub fn call(&mut self, request: &Method) -> Result<()> {
        self.ask(request, |reply| (reply.name().strip_suffix("-ok") == Some(request.name())).then_some(()))
    }

    pub fn ask<T>(&mut self, request: &Method, read_reply: impl Fn(&Method) -> Option<T>) -> Result<T> {
        self.send(CHANNEL, request)?;
        self.reply(read_reply).context(request.name())
    }

    /// Through the default exchange, on a channel with confirms.
    pub fn publish_confirmed(&mut self, queue: &str, properties: &[u8], body: &[u8]) -> Result<()> {
        let (routing_key, mut content) = (queue.as_bytes(), Vec::new());
        self.send(CHANNEL, &Method::BasicPublish { exchange: b"", routing_key, mandatory: false, immediate: false })?;
        frame::encode_content(CHANNEL, properties, body, self.frame_max, &mut content);
        self.write_all(&content)?;
        self.reply(|method| matches!(method, Method::BasicAck { .. }).then_some(()))
    }

    /// The delivery tag and the body of a message that fits one frame, or `None` if the queue is empty.
    pub fn get(&mut self, queue: &str, no_ack: bool) -> Result<Option<(u64, Vec<u8>)>> {
        self.send(CHANNEL, &Method::BasicGet { queue, no_ack })?;
        let mut tag = 0;
        self.await_frame(|frame| {
            Ok(match (frame.kind, Method::decode(frame.payload)) {
                (FrameKind::Method, Ok(Method::BasicGetEmpty)) => Seen::Last(None),
                (FrameKind::Method, Ok(Method::BasicGetOk { delivery_tag, .. })) => {
                    tag = delivery_tag;
                    Seen::Part
                }
                (FrameKind::Header, _) => Seen::Part,
                (FrameKind::Body, _) => Seen::Last(Some((tag, frame.payload.to_vec()))),
                _ => Seen::Other,
            })
        })
    }

    /// Waits for the broker to answer, which shows that it has read everything.
    pub fn close(&mut self) -> Result<()> {
        self.socket.set_nonblocking(false)?;
        self.send(0, &Method::ConnectionClose { reply_code: 200, reply_text: "", class_id: 0, method_id: 0 })?;
        let mut closed = false;
        while !closed {
            self.await_input().context("connection.close")?;
            self.parse(|frame| {
                closed |= frame.channel == 0 && Method::decode(frame.payload) == Ok(Method::ConnectionCloseOk);
                Ok(true)
            })?;
        }
        Ok(())
    }

    pub fn send(&mut self, channel: u16, method: &Method) -> Result<()> {
        let mut frame = Vec::new();
        method.encode(channel, &mut frame);
        self.write_all(&frame)
    }

    pub fn write_all(&mut self, frames: &[u8]) -> Result<()> {
        self.socket.write_all(frames).with_context(|| self.lost())
    }

    fn reply<T>(&mut self, read_reply: impl Fn(&Method) -> Option<T>) -> Result<T> {
        self.await_frame(|frame| match frame.kind {
            FrameKind::Method => Ok(read_reply(&Method::decode(frame.payload)?).map_or(Seen::Other, Seen::Last)),
            _ => Ok(Seen::Other),
        })
    }

    fn await_frame<T>(&mut self, mut inspect: impl FnMut(Frame) -> Result<Seen<T>>) -> Result<T> {
        let mut reply = None;
        loop {
            self.parse(|frame| {
                match if reply.is_some() { Seen::Other } else { inspect(frame)? } {
                    Seen::Other => return Ok(false),
                    Seen::Part => {}
                    Seen::Last(whole) => reply = Some(whole),
                }
                Ok(true)
            })?;
            match reply {
                Some(reply) => return Ok(reply),
                None => self.await_input()?,
            }
        }
    }

    pub fn await_input(&mut self) -> Result<()> {
        ensure!(self.read()?, "stalled: no answer from {} for {} s", self.peer, self.timeout.as_secs());
        Ok(())
    }

    /// From here on nothing blocks.
    pub fn hand_to(&mut self, poller: &Poller, token: usize) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        poller.watch(&mut self.socket.tcp, token)
    }

    pub fn note(&mut self, event: &mio::event::Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
        self.writable |= event.is_writable();
    }

    pub fn is_readable(&self) -> bool {
        self.readable
    }

    pub fn is_writable(&self) -> bool {
        self.writable
    }

    /// Reads once, and tells whether anything came.
    pub fn read(&mut self) -> Result<bool> {
        if self.unparsed.end == self.inbox.len() {
            self.inbox.resize(INBOX_LEN, 0);
        }
        self.inbox.copy_within(self.unparsed.clone(), 0);
        self.unparsed = 0..self.unparsed.len();
        let room = &mut self.inbox[self.unparsed.end..];
        loop {
            match self.socket.read(room) {
                Ok(0) => bail!("{}: the broker closed it without giving a reason", self.lost()),
                Ok(len) => {
                    // A short read has emptied the socket, which spares the read that would say so.
                    self.readable = len == room.len() || self.hung_up || self.socket.must_be_read_out();
                    self.unparsed.end += len;
                    return Ok(true);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.readable = false;
                    return Ok(false);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error).context(self.lost()),
            }
        }
    }

    /// Writes once, and tells how much was taken.
    pub fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        match self.socket.write(bytes) {
            Ok(len) => Ok(len),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.writable = false;
                Ok(0)
            }
            Err(error) => {
                // The broker may have said why before it hung up.
                while self.read()? {
                    self.parse(|frame| Ok(frame.channel != 0))?;
                }
                Err(error).context(self.lost())
            }
        }
    }

    /// Passes each whole frame to `handle`, where it lies. `handle` returns false for a frame that is not its business.
    #[inline]
    pub fn parse(&mut self, mut handle: impl FnMut(Frame) -> Result<bool>) -> Result<()> {
        let mut rest = &self.inbox[self.unparsed.clone()];
        while let Some((frame, following)) =
            Frame::parse(rest, self.frame_max).with_context(|| format!("{} does not speak AMQP 0-9-1", self.peer))?
        {
            rest = following;
            if !handle(frame)? {
                handle_notice(frame, &self.peer, &mut self.blocked)?;
            }
        }
        self.unparsed.start = self.unparsed.end - rest.len();
        Ok(())
    }

    fn lost(&self) -> String {
        format!("lost the connection to {}", self.peer)
    }
}

/// What a broker may send at any time.
#[cold]
fn handle_notice(frame: Frame, peer: &str, blocked: &mut Option<String>) -> Result<()> {
    if frame.kind == FrameKind::Heartbeat {
        return Ok(());
    }
    ensure!(frame.kind == FrameKind::Method, "{peer} sent an unexpected {:?} frame", frame.kind);
    match Method::decode(frame.payload).with_context(|| format!("{peer} sent a malformed method"))? {
        Method::ConnectionBlocked { reason } => *blocked = Some(printable(reason)),
        Method::ConnectionUnblocked => *blocked = None,
        Method::ConnectionClose { reply_code, reply_text, .. } => {
            bail!("{peer} closed the connection: {reply_code} {}", printable(reply_text))
        }
        Method::ChannelClose { reply_code, reply_text, .. } => {
            bail!("{peer} closed the channel: {reply_code} {}", printable(reply_text))
        }
        Method::BasicCancel { .. } => bail!("{peer} cancelled a consumer: its queue was deleted, or its node is down"),
        other => bail!("{peer} sent an unexpected {}", other.name()),
    }
    Ok(())
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{FFFD}")
}
