//! A connection to another broker, through lapin.

mod head;
mod relay;
mod returns;
mod sink;
mod source;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use async_compat::Compat;
use lapin::options::QueueDeclareOptions;
use lapin::protocol::AMQPSoftError;
use lapin::types::{FieldTable, ShortString};
use lapin::uri::{AMQPScheme, AMQPUri, SASLMechanism};
use lapin::{AsyncTcpStream, Channel, Connection, ConnectionProperties, Consumer, ErrorKind, Queue};
use leveret_broker::Broker;
use leveret_broker::ops::{Login, Role};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::returns::Returns;
pub use self::sink::RemoteSink;
pub use self::source::RemoteSource;
use crate::allow::Allowed;
use crate::amqp::endpoint::TlsOptions;
use crate::engine::lock;
use crate::net::tls;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const CLOSE_TIME: Duration = Duration::from_secs(5);
const HEARTBEAT_SECONDS: u16 = 10;
const REPLY_SUCCESS: u16 = 200;

/// Only an administrator may borrow what this machine is trusted with: its keys, and users such as `guest`, who can log
/// in from nowhere else.
#[derive(Clone, Copy)]
pub struct Trust {
    with_keys: bool,
    with_loopback: bool,
    /// A flow reaches only these hosts.
    pub allowed: Option<&'static Allowed>,
}

impl Trust {
    pub fn of(broker: &Broker, login: Option<&Login>, uri: &AMQPUri) -> Self {
        let is_administrator = login.is_some_and(|login| login.has_role(Role::Administrator));
        // RabbitMQ takes an anonymous client for `guest`, whatever name the URI has.
        let is_loopback_user = uri.query.auth_mechanism == Some(SASLMechanism::Anonymous)
            || broker.house_rules().loopback_users.contains(&uri.authority.userinfo.username);
        Self { with_keys: is_administrator, with_loopback: is_administrator || !is_loopback_user, allowed: None }
    }
}

/// Its socket closes when it is dropped, even if the other side has stopped reading.
pub struct Link {
    connection: Connection,
    returns: Arc<Returns>,
    _relay: JoinSet<()>,
}

impl Link {
    pub async fn open(uri: &AMQPUri, tls: &TlsOptions, name: &str, trust: Trust) -> Result<Self> {
        let limit = uri.query.connection_timeout().unwrap_or(CONNECT_TIME);
        let late = |_| anyhow!("no answer within {limit:?}");
        timeout(limit, Self::connect(uri.clone(), tls, name, trust)).await.map_err(late)?
    }

    async fn connect(mut uri: AMQPUri, tls: &TlsOptions, name: &str, trust: Trust) -> Result<Self> {
        let host = uri.authority.host.clone();
        let socket = match trust.allowed {
            Some(allowed) => TcpStream::connect(&*allowed.resolve(&host, uri.authority.port).await?).await?,
            None => TcpStream::connect((&*host, uri.authority.port)).await?,
        };
        socket.set_nodelay(true)?;
        let is_loopback = socket.peer_addr()?.ip().to_canonical().is_loopback();
        ensure!(trust.with_loopback || !is_loopback, "only an administrator may log in as that user on this machine");
        ensure!(trust.with_keys || tls.identity.is_none(), "only an administrator may use certfile and keyfile");

        // lapin takes only a TCP stream.
        let (near, far) = leveret_os::net::private_pair().await?;
        let (returns, mut relay) = (Arc::<Returns>::default(), JoinSet::new());
        match uri.scheme {
            AMQPScheme::AMQP => relay.spawn(relay::run(far, socket, returns.clone())),
            AMQPScheme::AMQPS => {
                let (name, config) = (tls.server_name.as_ref().unwrap_or(&host), tls::from_files(tls.clone()).await?);
                relay.spawn(relay::run(far, tls::secure(socket, name, config.into()).await?, returns.clone()))
            }
        };
        let near = Mutex::new(Some(near));
        let dial = async move |_, _| {
            let near = lock(&near).take();
            let near = near.ok_or(std::io::Error::from(std::io::ErrorKind::NotConnected))?;
            Ok(AsyncTcpStream::Plain(Compat::new(near)))
        };
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        match Connection::connector(uri, lapin::runtime::default_runtime()?, dial, properties).await {
            Ok(connection) => Ok(Self { connection, returns, _relay: relay }),
            Err(error) if error.is_io_error() => bail!("it hung up, or does not speak AMQP 0-9-1 on this port"),
            Err(error) => Err(plain(error)),
        }
    }

    pub async fn channel(&self) -> Result<Channel> {
        self.connection.create_channel().await.map_err(plain)
    }

    /// `None` if there is no such queue.
    pub async fn inspect(&self, queue: &str) -> Result<Option<Queue>> {
        let channel = self.channel().await?;
        let found = inspect(&channel, queue).await;
        close(&channel).await;
        found
    }

    pub async fn close(&self) {
        drop(timeout(CLOSE_TIME, self.connection.close(REPLY_SUCCESS, ShortString::default())).await);
    }
}

/// `None` if there is no such queue, which closes the channel.
pub async fn inspect(channel: &Channel, queue: &str) -> Result<Option<Queue>> {
    let options = QueueDeclareOptions { passive: true, ..Default::default() };
    match channel.queue_declare(short(queue)?, options, FieldTable::default()).await {
        Ok(queue) => Ok(Some(queue)),
        Err(error) if is_missing_queue(&error) => Ok(None),
        Err(error) => Err(plain(error)),
    }
}

/// An empty `tag` has the broker choose one.
pub async fn consume(
    channel: &Channel,
    queue: &str,
    tag: &str,
    arguments: &leveret_protocol::FieldTable,
    prefetch: u16,
) -> Result<Consumer> {
    channel.basic_qos(prefetch, Default::default()).await.map_err(plain)?;
    channel.basic_consume(short(queue)?, short(tag)?, Default::default(), table(arguments)?).await.map_err(plain)
}

/// A queue whose node is down is not found either, but in other words.
fn is_missing_queue(error: &lapin::Error) -> bool {
    let ErrorKind::ProtocolError(refusal) = error.kind() else { return false };
    refusal.get_id() == AMQPSoftError::NOTFOUND.get_id() && refusal.get_message().as_str().contains("no queue")
}

async fn close(channel: &Channel) {
    drop(timeout(CLOSE_TIME, channel.close(REPLY_SUCCESS, ShortString::default())).await);
}

pub fn short(text: &str) -> Result<ShortString> {
    ShortString::try_new(text).ok().context("a name is longer than 255 bytes")
}

pub fn table(table: &leveret_protocol::FieldTable) -> Result<FieldTable> {
    let mut encoded = Vec::new();
    table.encode(&mut encoded);
    Ok(lapin::types::parsing::parse_field_table(&*encoded).ok().context("the arguments are nested too deeply")?.1)
}

/// The other broker's own words, if it gave any.
pub fn plain(error: lapin::Error) -> Error {
    match error.kind() {
        ErrorKind::ProtocolError(refusal) => anyhow!("{}", refusal.get_message()),
        ErrorKind::IOError(_) | ErrorKind::InvalidConnectionState(_) => anyhow!("the connection was lost"),
        ErrorKind::InvalidChannelState(..) => anyhow!("the channel was closed"),
        _ => anyhow!("{error}"),
    }
}
