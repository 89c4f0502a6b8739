//! A blocking client on a raw socket, for what a library will not send or does not show.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use leveret_protocol::frame::{self, FrameHead, HEAD_LEN};
use leveret_protocol::{
    ContentHeader, FieldTable, Frame, FrameKind, LongString, Method, PROTOCOL_HEADER, Properties, RawTable,
};

use crate::support::{Node, PATIENCE, wait_until};

pub const FRAME_MAX: usize = 131_072;
pub const NO_PROPERTIES: &[u8] = &[0, 0];

pub struct Wire {
    pub socket: TcpStream,
    reader: io::BufReader<TcpStream>,
    payload: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Delivered {
    pub consumer: String,
    pub tag: u64,
    pub redelivered: bool,
    pub body: Vec<u8>,
}

pub struct Content {
    properties: Vec<u8>,
    pub body: Vec<u8>,
}

impl Content {
    pub fn properties(&self) -> Properties<'_> {
        Properties::decode(&self.properties).unwrap()
    }

    pub fn headers(&self) -> FieldTable {
        self.properties().headers.unwrap().decode().unwrap()
    }
}

/// Reads a method, which must match the pattern, and gives the expression.
macro_rules! expect_method {
    ($wire:expr, $pattern:pat $(=> $result:expr)?) => {
        match $wire.method() {
            $pattern => { $($result)? }
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}
pub(crate) use expect_method;

pub fn method(channel: u16, method: Method) -> Vec<u8> {
    let mut bytes = Vec::new();
    method.encode(channel, &mut bytes);
    bytes
}

pub fn frame(kind: FrameKind, channel: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame { kind, channel, payload }.encode(&mut bytes);
    bytes
}

pub fn publish_method(channel: u16, exchange: &str, key: &str) -> Vec<u8> {
    let (exchange, routing_key) = (exchange.as_bytes(), key.as_bytes());
    method(channel, Method::BasicPublish { exchange, routing_key, mandatory: false, immediate: false })
}

pub fn header(channel: u16, body_len: u64, properties: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    ContentHeader { class: frame::BASIC_CLASS, body_len, properties }.encode(channel, &mut bytes);
    bytes
}

/// All the frames of a publish on channel 1.
pub fn message(exchange: &str, key: &str, body: &[u8]) -> Vec<u8> {
    message_with(exchange, key, NO_PROPERTIES, body)
}

pub fn message_with(exchange: &str, key: &str, properties: &[u8], body: &[u8]) -> Vec<u8> {
    let mut bytes = publish_method(1, exchange, key);
    frame::encode_content(1, properties, body, FRAME_MAX, &mut bytes);
    bytes
}

/// The properties of a message that has only headers.
pub fn headers(table: &FieldTable) -> Vec<u8> {
    Properties { headers: Some(RawTable(&table.to_raw())), ..Default::default() }.to_bytes()
}

pub fn declare(queue: &str, passive: bool, no_wait: bool) -> Method<'_> {
    let arguments = FieldTable::new();
    Method::QueueDeclare { queue, passive, durable: false, exclusive: false, auto_delete: false, no_wait, arguments }
}

pub const CLOSE_CONNECTION: Method =
    Method::ConnectionClose { reply_code: 200, reply_text: "", class_id: 0, method_id: 0 };
pub const CLOSE_CHANNEL: Method = Method::ChannelClose { reply_code: 200, reply_text: "", class_id: 0, method_id: 0 };

impl Wire {
    pub fn dial(node: &Node) -> Self {
        let socket = TcpStream::connect(node.amqp_address()).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { reader: io::BufReader::new(socket.try_clone().unwrap()), socket, payload: Vec::new() }
    }

    pub fn greeted(node: &Node) -> Self {
        let mut wire = Self::dial(node);
        wire.write(PROTOCOL_HEADER);
        expect_method!(wire, Method::ConnectionStart { .. });
        wire
    }

    pub fn authenticated(node: &Node, client_properties: FieldTable) -> Self {
        let (mut wire, response) = (Self::greeted(node), LongString(b"\0guest\0guest"));
        wire.send_on(0, Method::ConnectionStartOk { client_properties, mechanism: "PLAIN", response, locale: "en_US" });
        expect_method!(wire, Method::ConnectionTune { .. });
        wire
    }

    /// Logged in, with channel 1 open.
    pub fn open(node: &Node) -> Self {
        Self::open_as(node, FieldTable::new())
    }

    pub fn open_as(node: &Node, client_properties: FieldTable) -> Self {
        Self::authenticated(node, client_properties).tuned(0)
    }

    /// Finishes the handshake, and opens channel 1.
    pub fn tuned(self, heartbeat: u16) -> Self {
        let mut wire = self;
        wire.send_on(0, Method::ConnectionTuneOk { channel_max: 2047, frame_max: FRAME_MAX as u32, heartbeat });
        wire.send_on(0, Method::ConnectionOpen { virtual_host: "/" });
        expect_method!(wire, Method::ConnectionOpenOk);
        wire.open_channel(1);
        wire
    }

    pub fn open_channel(&mut self, channel: u16) {
        self.send_on(channel, Method::ChannelOpen);
        expect_method!(self, Method::ChannelOpenOk);
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    pub fn send_on(&mut self, channel: u16, it: Method) {
        self.write(&method(channel, it));
    }

    pub fn send(&mut self, method: Method) {
        self.send_on(1, method);
    }

    fn frame(&mut self) -> FrameKind {
        let mut head = [0; HEAD_LEN];
        self.reader.read_exact(&mut head).unwrap();
        let head = FrameHead::parse(&head, FRAME_MAX - frame::OVERHEAD).unwrap().unwrap();
        self.payload.resize(head.payload_len + 1, 0);
        self.reader.read_exact(&mut self.payload).unwrap();
        assert_eq!(self.payload.pop(), Some(frame::END));
        if head.kind == FrameKind::Heartbeat { self.frame() } else { head.kind }
    }

    pub fn method(&mut self) -> Method<'_> {
        assert_eq!(self.frame(), FrameKind::Method);
        Method::decode(&self.payload).unwrap()
    }

    pub fn body(&mut self) -> Vec<u8> {
        self.content().body
    }

    pub fn content(&mut self) -> Content {
        assert_eq!(self.frame(), FrameKind::Header);
        let header = ContentHeader::decode(&self.payload).unwrap();
        let (length, properties) = (header.body_len as usize, header.properties.to_vec());
        let mut body = Vec::with_capacity(length);
        while body.len() < length {
            assert_eq!(self.frame(), FrameKind::Body);
            body.extend_from_slice(&self.payload);
        }
        Content { properties, body }
    }

    /// Takes a message with automatic acknowledgement.
    pub fn get(&mut self, queue: &str) -> Option<Content> {
        self.send(Method::BasicGet { queue, no_ack: true });
        match self.method() {
            Method::BasicGetOk { .. } => Some(self.content()),
            Method::BasicGetEmpty => None,
            other => panic!("expected an answer to basic.get, got {other:?}"),
        }
    }

    /// The text of the `channel.close` that must come next. Opens channel 1 again.
    pub fn channel_refusal(&mut self) -> String {
        let text = expect_method!(self, Method::ChannelClose { reply_text, .. } => reply_text.to_owned());
        self.send(Method::ChannelCloseOk);
        self.open_channel(1);
        text
    }

    pub fn declare_durable(&mut self, queue: &str, arguments: FieldTable) {
        let (passive, exclusive, auto_delete, no_wait) = Default::default();
        self.send(Method::QueueDeclare { queue, passive, durable: true, exclusive, auto_delete, no_wait, arguments });
        expect_method!(self, Method::QueueDeclareOk { .. });
    }

    pub fn delivery(&mut self) -> Delivered {
        let (consumer, tag, redelivered) = expect_method!(self,
            Method::BasicDeliver { consumer_tag, delivery_tag, redelivered, .. } =>
                (String::from_utf8_lossy(consumer_tag).into_owned(), delivery_tag, redelivered));
        Delivered { consumer, tag, redelivered, body: self.body() }
    }

    /// The code of the `connection.close` that must come next.
    pub fn refusal(&mut self) -> u16 {
        expect_method!(self, Method::ConnectionClose { reply_code, .. } => reply_code)
    }

    /// Discards what comes until the broker closes the socket.
    pub fn wait_for_end(&mut self) {
        if let Err(error) = io::copy(&mut self.reader, &mut io::sink()) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
    }

    /// Declares a queue and returns how many messages are ready. It also shows that nothing else was on its way.
    pub fn ready(&mut self, queue: &str) -> u32 {
        self.send(declare(queue, false, false));
        expect_method!(self, Method::QueueDeclareOk { message_count, .. } => message_count)
    }

    pub fn wait_until_ready(&mut self, queue: &str, count: u32) {
        wait_until("the number of ready messages", || self.ready(queue) == count);
    }

    /// Declares a queue with one message for each byte of `bodies`.
    pub fn fill(&mut self, queue: &str, bodies: &[u8]) {
        let before = self.ready(queue);
        self.write(&bodies.chunks(1).flat_map(|body| message("", queue, body)).collect::<Vec<_>>());
        assert_eq!(self.ready(queue), before + bodies.len() as u32);
    }

    pub fn send_bind(&mut self, queue: &str, exchange: &str, routing_key: &str) {
        self.send(Method::QueueBind { queue, exchange, routing_key, no_wait: false, arguments: FieldTable::new() });
    }

    pub fn bind(&mut self, queue: &str, exchange: &str, key: &str) {
        self.send_bind(queue, exchange, key);
        expect_method!(self, Method::QueueBindOk);
    }

    pub fn qos(&mut self, prefetch_count: u16, global: bool) {
        self.send(Method::BasicQos { prefetch_size: 0, prefetch_count, global });
        expect_method!(self, Method::BasicQosOk);
    }

    /// The consumer's tag is the queue's name.
    pub fn consume(&mut self, queue: &str, no_ack: bool) {
        self.send_consume(queue, queue, no_ack, FieldTable::new());
        expect_method!(self, Method::BasicConsumeOk { .. });
    }

    pub fn send_consume(&mut self, queue: &str, consumer_tag: &str, no_ack: bool, arguments: FieldTable) {
        let (no_local, exclusive, no_wait) = (false, false, false);
        self.send(Method::BasicConsume { queue, consumer_tag, no_local, no_ack, exclusive, no_wait, arguments });
    }

    pub fn ack(&mut self, delivery_tag: u64) {
        self.send(Method::BasicAck { delivery_tag, multiple: false });
    }
}
