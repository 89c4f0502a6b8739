//! From `connection.start` to `connection.open-ok`: who the client is, and what both sides agree on.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::SystemTime;

use leveret_protocol::{FieldTable, FieldValue, Frame, FrameKind, LongString, Method, RawTable, ReplyCode};

use super::fault::Fault;
use super::limits::FRAME_MIN;
use crate::ids::ClientId;
use crate::ops::{Login, Session};
use crate::registry::{ConnectionInfo, Registration, TlsInfo};
use crate::{Broker, Error, HouseRules};

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mechanism {
    Plain,
    AmqPlain,
    /// The client's certificate names the user.
    External,
}

impl Mechanism {
    pub const ALL: [Self; 3] = [Self::Plain, Self::AmqPlain, Self::External];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::AmqPlain => "AMQPLAIN",
            Self::External => "EXTERNAL",
        }
    }
}

/// What is known of a client before it speaks AMQP.
pub struct Caller {
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub is_loopback: bool,
    pub tls: Option<TlsInfo>,
    /// A verified one: no other is asked for.
    pub has_certificate: bool,
    pub certified_user: Option<String>,
}

/// What a client said about itself that changes how it is treated.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    pub hears_of_blocking: bool,
    pub hears_of_cancels: bool,
    /// Celery raises its prefetch for each task that it holds back, and stalls unless that reaches its consumers.
    pub qos_reaches_consumers: bool,
}

#[derive(Clone, Copy)]
pub struct Tuning {
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat: u16,
}

pub struct Agreement {
    pub session: Session,
    pub abilities: Abilities,
    pub tuning: Tuning,
    pub registration: Registration,
}

struct Introduction {
    login: Login,
    mechanism: Mechanism,
    properties: FieldTable,
}

enum Expecting {
    StartOk,
    TuneOk(Introduction),
    Open(Introduction, Tuning),
}

pub struct Handshake<'b> {
    broker: &'b Broker,
    client: ClientId,
    caller: &'b Caller,
    offered: Vec<Mechanism>,
    expecting: Expecting,
}

impl<'b> Handshake<'b> {
    /// Greets a client that has sent the protocol header.
    pub fn start(
        broker: &'b Broker,
        client: ClientId,
        caller: &'b Caller,
        mechanisms: &[Mechanism],
        out: &mut Vec<u8>,
    ) -> Self {
        let mut offered = mechanisms.to_vec();
        offered.retain(|&mechanism| mechanism != Mechanism::External || caller.has_certificate);
        let names = offered.iter().map(|mechanism| mechanism.name()).collect::<Vec<_>>().join(" ");
        let server_properties = FieldTable::new()
            .with("capabilities", CAPABILITIES.into_iter().map(|name| (name, true)).collect::<FieldTable>())
            .with("cluster_name", broker.topology().cluster_name())
            .with("platform", "Rust")
            .with("product", "Leveret")
            .with("version", env!("CARGO_PKG_VERSION"));
        let (mechanisms, locales) = (LongString(names.as_bytes()), LongString(b"en_US"));
        Method::ConnectionStart { version_major: 0, version_minor: 9, server_properties, mechanisms, locales }
            .encode(0, out);
        Self { broker, client, caller, offered, expecting: Expecting::StartOk }
    }

    pub fn receive(&mut self, frame: Frame, out: &mut Vec<u8>) -> Result<Option<Agreement>, Fault> {
        match (frame.kind, frame.channel) {
            (FrameKind::Heartbeat, 0) => Ok(None),
            (FrameKind::Method, 0) => {
                let method = Method::decode(frame.payload).map_err(|error| Fault::undecodable(frame.payload, error))?;
                self.step(&method, out).map_err(|fault| fault.during(method.id()))
            }
            _ => Err(Fault::new(ReplyCode::UnexpectedFrame, "expected a method on channel 0 during the handshake")),
        }
    }

    fn step(&mut self, method: &Method, out: &mut Vec<u8>) -> Result<Option<Agreement>, Fault> {
        let rules = self.broker.house_rules();
        self.expecting = match (std::mem::replace(&mut self.expecting, Expecting::StartOk), method) {
            (Expecting::StartOk, Method::ConnectionStartOk { client_properties, mechanism, response, .. }) => {
                let mechanism = self.offered.iter().copied().find(|it| it.name() == *mechanism).ok_or_else(|| {
                    Fault::new(ReplyCode::CommandInvalid, format!("unknown authentication mechanism '{mechanism}'"))
                })?;
                let login = self.authenticate(mechanism, response.0)?;
                let HouseRules { channel_max, frame_max, heartbeat, .. } = *rules;
                Method::ConnectionTune { channel_max, frame_max, heartbeat }.encode(0, out);
                Expecting::TuneOk(Introduction { login, mechanism, properties: client_properties.clone() })
            }
            (Expecting::TuneOk(introduction), &Method::ConnectionTuneOk { channel_max, frame_max, heartbeat }) => {
                let channel_max = negotiate("channel_max", channel_max.into(), 1, rules.channel_max.into())? as u16;
                let frame_max = negotiate("frame_max", frame_max, FRAME_MIN, rules.frame_max)?;
                Expecting::Open(introduction, Tuning { channel_max, frame_max, heartbeat })
            }
            (Expecting::Open(introduction, tuning), Method::ConnectionOpen { virtual_host }) => {
                let agreement = self.open(introduction, tuning, virtual_host)?;
                Method::ConnectionOpenOk.encode(0, out);
                return Ok(Some(agreement));
            }
            _ => {
                let text = format!("unexpected '{}' during the handshake", method.name());
                return Err(Fault::new(ReplyCode::CommandInvalid, text));
            }
        };
        Ok(None)
    }

    fn open(&self, introduction: Introduction, tuning: Tuning, vhost: &str) -> Result<Agreement, Fault> {
        // A connection limit is checked against the registry, so nobody may come between the check and the entry.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let Introduction { login, mechanism, properties } = introduction;
        let abilities = abilities(&properties);
        let info = ConnectionInfo {
            client: self.client,
            user: login.name().into(),
            vhost: vhost.into(),
            peer: self.caller.peer,
            local: self.caller.local,
            tls: self.caller.tls.clone(),
            mechanism: mechanism.name().into(),
            client_properties: properties,
            channel_max: tuning.channel_max,
            frame_max: tuning.frame_max,
            heartbeat: tuning.heartbeat,
            connected_at: SystemTime::now(),
        };
        let _turn = ONE_AT_A_TIME.lock();
        let session = self.broker.session(&login, vhost, Some(self.client))?;
        Ok(Agreement { session, abilities, tuning, registration: self.broker.registry().enter(info) })
    }

    fn authenticate(&self, mechanism: Mechanism, response: &[u8]) -> Result<Login, Fault> {
        let (name, Caller { peer, is_loopback, certified_user, .. }) = (mechanism.name(), self.caller);
        let by_password = |credentials: Option<(&[u8], &[u8])>| {
            credentials
                .and_then(|(user, password)| Some((str::from_utf8(user).ok()?, password)))
                .map(|(user, password)| self.broker.authenticate(user, password, *is_loopback))
                .ok_or_else(|| Fault::new(ReplyCode::SyntaxError, format!("malformed {name} response")))
        };
        let verdict = match (mechanism, certified_user) {
            (Mechanism::Plain, _) => by_password(plain(response))?,
            (Mechanism::AmqPlain, _) => by_password(amqplain(response))?,
            (Mechanism::External, Some(user)) => self.broker.authenticate_external(user, *is_loopback),
            (Mechanism::External, None) => {
                Err(Error::access_refused("the certificate lacks the name that ssl_cert_login_from asks for"))
            }
        };
        verdict.map_err(|error| {
            // The reason stays in the log: it would tell a stranger which users exist.
            tracing::warn!(%peer, reason = ?error.text, "login refused");
            let text =
                format!("Login was refused using authentication mechanism {name}. For details see the broker logfile.");
            Fault::new(ReplyCode::AccessRefused, text)
        })
    }
}

/// An identity to act as, which is ignored, the user and the password, with a zero byte between them.
fn plain(response: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = response.splitn(3, |&byte| byte == 0).skip(1);
    parts.next().zip(parts.next())
}

fn amqplain(response: &[u8]) -> Option<(&[u8], &[u8])> {
    let field = |name: &[u8]| RawTable(response).get(name)?.as_string();
    field(b"LOGIN").zip(field(b"PASSWORD"))
}

fn abilities(properties: &FieldTable) -> Abilities {
    let capabilities = properties.get("capabilities").and_then(FieldValue::as_table);
    let can = |name| capabilities.and_then(|table| table.get(name)?.as_bool()).unwrap_or(false);
    Abilities {
        hears_of_blocking: can("connection.blocked"),
        hears_of_cancels: can("consumer_cancel_notify"),
        qos_reaches_consumers: properties.get("product").and_then(FieldValue::as_str) == Some("py-amqp"),
    }
}

/// Zero means that the client has no limit of its own.
fn negotiate(name: &str, asked: u32, min: u32, max: u32) -> Result<u32, Fault> {
    let problem = match asked {
        0 => return Ok(max),
        _ if asked < min => format!("lower than the minimum allowed value ({min})"),
        _ if asked > max => format!("higher than the maximum allowed value ({max})"),
        _ => return Ok(asked),
    };
    let text = format!("failed to negotiate connection parameters: negotiated {name} = {asked} is {problem}");
    Err(Fault::new(ReplyCode::NotAllowed, text))
}
