//! A blocking AMQP client on any stream.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use leveret_protocol::frame::{self, FrameHead, HEAD_LEN};
use leveret_protocol::{ContentHeader, FieldTable, FrameKind, LongString, Method, PROTOCOL_HEADER};

use crate::support::PATIENCE;

const FRAME_MAX: usize = 131_072;

pub fn dial(port: u16) -> TcpStream {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// Reads a method, which must match the pattern, and gives the expression.
macro_rules! expect_method {
    ($link:expr, $pattern:pat $(=> $result:expr)?) => {
        match $link.method() {
            $pattern => { $($result)? }
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}
pub(crate) use expect_method;

pub struct Link<S> {
    pub stream: S,
    /// What the broker offered.
    pub mechanisms: String,
    payload: Vec<u8>,
}

impl<S: Read + Write> Link<S> {
    /// Fails if the broker hangs up, and panics if it keeps silent.
    pub fn greet(stream: S) -> io::Result<Self> {
        let mut link = Self { stream, mechanisms: String::new(), payload: Vec::new() };
        link.stream.write_all(PROTOCOL_HEADER)?;
        link.frame().inspect_err(|error| assert_ne!(error.kind(), io::ErrorKind::WouldBlock))?;
        let Ok(Method::ConnectionStart { mechanisms, .. }) = Method::decode(&link.payload) else { panic!("no start") };
        link.mechanisms = String::from_utf8(mechanisms.0.to_vec()).unwrap();
        Ok(link)
    }

    pub fn guest(stream: S) -> Self {
        Self::greet(stream).unwrap().plain("guest", "guest").unwrap()
    }

    pub fn plain(self, user: &str, password: &str) -> Result<Self, u16> {
        self.log_in("PLAIN", &format!("\0{user}\0{password}"), "/")
    }

    /// Opens channel 1, or gives the code of the refusal.
    pub fn log_in(mut self, mechanism: &str, response: &str, virtual_host: &str) -> Result<Self, u16> {
        let client_properties =
            FieldTable::new().with("capabilities", FieldTable::new().with("connection.blocked", true));
        let response = LongString(response.as_bytes());
        self.send_on(0, Method::ConnectionStartOk { client_properties, mechanism, response, locale: "en_US" });
        if let Method::ConnectionClose { reply_code, .. } = self.method() {
            return Err(reply_code);
        }
        self.send_on(0, Method::ConnectionTuneOk { channel_max: 0, frame_max: FRAME_MAX as u32, heartbeat: 0 });
        self.send_on(0, Method::ConnectionOpen { virtual_host });
        expect_method!(self, Method::ConnectionOpenOk);
        self.send(Method::ChannelOpen);
        expect_method!(self, Method::ChannelOpenOk);
        Ok(self)
    }

    pub fn send_on(&mut self, channel: u16, method: Method) {
        let mut bytes = Vec::new();
        method.encode(channel, &mut bytes);
        self.write(&bytes);
    }

    pub fn send(&mut self, method: Method) {
        self.send_on(1, method);
    }

    fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).and_then(|()| self.stream.flush()).unwrap();
    }

    fn frame(&mut self) -> io::Result<FrameKind> {
        let mut head = [0; HEAD_LEN];
        self.stream.read_exact(&mut head)?;
        let head = FrameHead::parse(&head, FRAME_MAX).map_err(|_| io::ErrorKind::InvalidData)?.unwrap();
        self.payload.resize(head.payload_len + 1, 0);
        self.stream.read_exact(&mut self.payload)?;
        assert_eq!(self.payload.pop(), Some(frame::END));
        if head.kind == FrameKind::Heartbeat { self.frame() } else { Ok(head.kind) }
    }

    pub fn method(&mut self) -> Method<'_> {
        assert_eq!(self.frame().unwrap(), FrameKind::Method);
        Method::decode(&self.payload).unwrap()
    }

    /// Returns how many messages are ready.
    pub fn declare(&mut self, queue: &str) -> u32 {
        let (passive, exclusive, auto_delete, no_wait, arguments) = Default::default();
        self.send(Method::QueueDeclare { queue, passive, durable: true, exclusive, auto_delete, no_wait, arguments });
        expect_method!(self, Method::QueueDeclareOk { message_count, .. } => message_count)
    }

    pub fn publish(&mut self, queue: &str, body: &[u8]) {
        let (routing_key, mut bytes) = (queue.as_bytes(), Vec::new());
        Method::BasicPublish { exchange: b"", routing_key, mandatory: false, immediate: false }.encode(1, &mut bytes);
        frame::encode_content(1, &[0, 0], body, FRAME_MAX, &mut bytes);
        self.write(&bytes);
    }

    /// Without acknowledgements.
    pub fn consume(&mut self, queue: &str) {
        let (consumer_tag, no_local, exclusive, no_wait, arguments) = Default::default();
        self.send(Method::BasicConsume { queue, consumer_tag, no_local, no_ack: true, exclusive, no_wait, arguments });
        expect_method!(self, Method::BasicConsumeOk { .. });
    }

    pub fn delivery(&mut self) -> Vec<u8> {
        expect_method!(self, Method::BasicDeliver { .. });
        assert_eq!(self.frame().unwrap(), FrameKind::Header);
        let (length, mut body) = (ContentHeader::decode(&self.payload).unwrap().body_len as usize, Vec::new());
        while body.len() < length {
            assert_eq!(self.frame().unwrap(), FrameKind::Body);
            body.extend_from_slice(&self.payload);
        }
        body
    }

    /// The code and the text of the `connection.close` that must come next.
    pub fn closure(&mut self) -> (u16, String) {
        expect_method!(self, Method::ConnectionClose { reply_code, reply_text, .. } => (reply_code, reply_text.into()))
    }
}
