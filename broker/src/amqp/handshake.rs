//! From `connection.start` to `connection.open-ok`: who the client is, and what both sides agree on.

use leveret_protocol::{FieldTable, FieldValue, Frame, FrameKind, LongString, Method, RawTable, ReplyCode};

use super::fault::Fault;
use super::limits::{CHANNEL_MAX, FRAME_MAX, FRAME_MIN, HEARTBEAT_SECONDS};
use crate::Broker;
use crate::ids::ClientId;
use crate::ops::{Login, Session};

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
}

enum Expecting {
    StartOk,
    TuneOk(Login, Abilities),
    Open(Login, Abilities, Tuning),
}

pub struct Handshake<'b> {
    broker: &'b Broker,
    client: ClientId,
    loopback: bool,
    expecting: Expecting,
}

impl<'b> Handshake<'b> {
    /// Greets a client that has sent the protocol header.
    pub fn start(broker: &'b Broker, client: ClientId, loopback: bool, out: &mut Vec<u8>) -> Self {
        let server_properties = FieldTable::new()
            .with("capabilities", CAPABILITIES.into_iter().map(|name| (name, true)).collect::<FieldTable>())
            .with("cluster_name", broker.topology().cluster_name())
            .with("platform", "Rust")
            .with("product", "Leveret")
            .with("version", env!("CARGO_PKG_VERSION"));
        let (mechanisms, locales) = (LongString(b"PLAIN AMQPLAIN"), LongString(b"en_US"));
        Method::ConnectionStart { version_major: 0, version_minor: 9, server_properties, mechanisms, locales }
            .encode(0, out);
        Self { broker, client, loopback, expecting: Expecting::StartOk }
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
        self.expecting = match (std::mem::replace(&mut self.expecting, Expecting::StartOk), method) {
            (Expecting::StartOk, Method::ConnectionStartOk { client_properties, mechanism, response, .. }) => {
                let login = self.authenticate(mechanism, response.0)?;
                Method::ConnectionTune { channel_max: CHANNEL_MAX, frame_max: FRAME_MAX, heartbeat: HEARTBEAT_SECONDS }
                    .encode(0, out);
                Expecting::TuneOk(login, abilities(client_properties))
            }
            (Expecting::TuneOk(login, abilities), &Method::ConnectionTuneOk { channel_max, frame_max, heartbeat }) => {
                let channel_max = negotiate("channel_max", channel_max.into(), 1, CHANNEL_MAX.into())? as u16;
                let frame_max = negotiate("frame_max", frame_max, FRAME_MIN, FRAME_MAX)?;
                Expecting::Open(login, abilities, Tuning { channel_max, frame_max, heartbeat })
            }
            (Expecting::Open(login, abilities, tuning), Method::ConnectionOpen { virtual_host }) => {
                let session = self.broker.session(&login, virtual_host, Some(self.client))?;
                Method::ConnectionOpenOk.encode(0, out);
                return Ok(Some(Agreement { session, abilities, tuning }));
            }
            _ => {
                let text = format!("unexpected '{}' during the handshake", method.name());
                return Err(Fault::new(ReplyCode::CommandInvalid, text));
            }
        };
        Ok(None)
    }

    fn authenticate(&self, mechanism: &str, response: &[u8]) -> Result<Login, Fault> {
        let credentials = match mechanism {
            "PLAIN" => plain(response),
            "AMQPLAIN" => amqplain(response),
            _ => {
                let text = format!("unknown authentication mechanism '{mechanism}'");
                return Err(Fault::new(ReplyCode::CommandInvalid, text));
            }
        };
        let (user, password) = credentials
            .and_then(|(user, password)| Some((str::from_utf8(user).ok()?, password)))
            .ok_or_else(|| Fault::new(ReplyCode::SyntaxError, format!("malformed {mechanism} response")))?;
        self.broker.authenticate(user, password, self.loopback).map_err(|error| {
            // The reason stays in the log: it would tell a stranger which users exist.
            tracing::warn!(user, reason = ?error.text, "login refused");
            let text = format!(
                "Login was refused using authentication mechanism {mechanism}. For details see the broker logfile."
            );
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
