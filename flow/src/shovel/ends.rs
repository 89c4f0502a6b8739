//! Opens a shovel's source and sink: connects, and declares what is missing.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::options::QueueDeclareOptions;
use leveret_broker::Broker;
use leveret_broker::engine::api::ConsumerOptions;
use leveret_broker::meta::{Author, QueueDef};
use leveret_broker::ops::{Binding, Destination, Login, QueueDeclaration, Role};
use leveret_broker::stream::{OFFSET, Reading, Start};
use leveret_protocol::{FieldTable, FieldValue};
use rand::seq::SliceRandom;
use tracing::warn;

use super::config::{DeleteAfter, Origin, QueueConfig, SourceConfig};
use crate::endpoint::{Endpoint, LocalLogin, Place};
use crate::local::{Local, LocalSink, LocalSource, Taking};
use crate::pump::{Sink, Source};
use crate::remote::{Link, RemoteSink, RemoteSource, Trust, plain, short, table};

pub enum End {
    Local(Local),
    Remote(Box<Link>),
}

/// Whether `setter` may use the endpoint, as far as can be told without connecting.
pub fn check(broker: &Broker, setter: &Login, endpoint: &Endpoint) -> Result<()> {
    let Place::Local(given) = endpoint.place else { return Ok(()) };
    let (login, vhost) = (local_login(broker, setter, endpoint, given)?, &endpoint.uri.vhost);
    let refusal = |_| anyhow!("user {:?} may not connect to vhost {vhost:?}", login.name());
    broker.session(&login, vhost, None).map(drop).map_err(refusal)
}

fn local_login(broker: &Broker, setter: &Login, endpoint: &Endpoint, given: LocalLogin) -> Result<Login> {
    let (named, is_administrator) = (&endpoint.uri.authority.userinfo, setter.has_role(Role::Administrator));
    match given {
        LocalLogin::None => Ok(setter.clone()),
        LocalLogin::User => {
            ensure!(is_administrator || named.username == setter.name(), "another user's password is needed");
            Ok(broker.login_on_behalf_of(&named.username)?)
        }
        LocalLogin::UserAndPassword => {
            broker.authenticate(&named.username, named.password.as_bytes(), is_administrator).map_err(|error| {
                warn!(by = ?setter.name(), reason = ?error.text, "refused the login in a shovel's URI");
                anyhow!("the login was refused; the node's log says why")
            })
        }
    }
}

impl End {
    /// Tries the URIs in random order, and says which one answered.
    pub async fn open(broker: &Broker, set_by: &Author, name: &str, uris: &[Endpoint]) -> Result<(Self, String)> {
        let (mut uris, mut failures) = (Vec::from_iter(uris), Vec::new());
        uris.shuffle(&mut rand::rng());
        for endpoint in uris {
            match Self::connect(broker, set_by, name, endpoint).await {
                Ok(end) => return Ok((end, endpoint.shown.clone())),
                Err(error) => failures.push(format!("{}: {error:#}", endpoint.shown)),
            }
        }
        failures.sort();
        Err(anyhow!("cannot connect to {}", failures.join("; ")))
    }

    async fn connect(broker: &Broker, set_by: &Author, name: &str, endpoint: &Endpoint) -> Result<Self> {
        let setter = broker.login_of(set_by);
        Ok(match &endpoint.place {
            &Place::Local(given) => {
                let setter = setter.context("the shovel has the rights of the user who set it")?;
                Self::Local(Local::open(broker, &local_login(broker, &setter, endpoint, given)?, &endpoint.uri.vhost)?)
            }
            Place::Remote(tls) => {
                let trust = Trust::of(broker, setter.as_ref().ok(), &endpoint.uri);
                Self::Remote(Box::new(Link::open(&endpoint.uri, tls, &format!("Shovel {name}"), trust).await?))
            }
        })
    }

    pub async fn into_sink(self, queue: Option<&QueueConfig>) -> Result<Box<dyn Sink>> {
        if let Some(queue) = queue {
            self.ensure_queue(queue).await?;
        }
        Ok(match self {
            Self::Local(local) => Box::new(LocalSink(local)),
            Self::Remote(link) => Box::new(RemoteSink::open(*link).await?),
        })
    }

    /// With the source comes the number of messages that it has ready, at most. `shovel` is the shovel's name.
    pub async fn into_source(self, shovel: &str, config: &SourceConfig) -> Result<(Box<dyn Source>, u64)> {
        let (queue, length) = match &config.origin {
            Origin::Queue(queue) => (queue.name.clone(), self.ensure_queue(queue).await?),
            Origin::Exchange { name, key } => (self.subscribe(name, key.as_deref().unwrap_or_default()).await?, 0),
        };
        Ok(match self {
            Self::Local(local) => {
                let taking = taking(&*local.session.queue_to_read(&queue)?, shovel, config)?;
                // Only the reading knows how much lies between its start and the stream's end.
                let length = if matches!(taking, Taking::Stream(_)) { u64::MAX } else { length };
                (Box::new(LocalSource::open(local, queue, config.prefetch, taking).await?), length)
            }
            Self::Remote(link) => (Box::new(consume(*link, &queue, config).await?), length),
        })
    }

    /// Returns its length. A queue that exists stays as it is, whatever its arguments.
    async fn ensure_queue(&self, QueueConfig { name, arguments }: &QueueConfig) -> Result<u64> {
        if let Some(length) = self.length_of(name).await? {
            return Ok(length);
        }
        let arguments = arguments.clone().with_context(|| format!("the queue {name:?} has not been declared"))?;
        self.declare(QueueDeclaration { name: name.clone(), durable: true, arguments, ..Default::default() }).await?;
        Ok(0)
    }

    async fn length_of(&self, queue: &str) -> Result<Option<u64>> {
        match self {
            Self::Local(Local { broker, session, .. }) => {
                if broker.topology().queue(session.vhost(), queue).is_none() {
                    return Ok(None);
                }
                let passive = QueueDeclaration { name: queue.to_owned(), passive: true, ..Default::default() };
                Ok(Some(session.declare_queue(passive).await?.1.ready))
            }
            Self::Remote(link) => Ok(link.inspect(queue).await?.map(|queue| queue.message_count().into())),
        }
    }

    /// Returns its name.
    async fn declare(&self, queue: QueueDeclaration) -> Result<String> {
        match self {
            Self::Local(local) => Ok(local.session.declare_queue(queue).await?.0.name.to_string()),
            Self::Remote(link) => {
                let options =
                    QueueDeclareOptions { durable: queue.durable, exclusive: queue.exclusive, ..Default::default() };
                let (name, arguments) = (short(&queue.name)?, table(&queue.arguments)?);
                let declared = link.channel().await?.queue_declare(name, options, arguments).await;
                Ok(declared.map_err(plain)?.name().to_string())
            }
        }
    }

    /// Binds a queue that lasts as long as this end, and returns its name.
    async fn subscribe(&self, exchange: &str, key: &str) -> Result<String> {
        let queue = self.declare(QueueDeclaration { exclusive: true, ..Default::default() }).await?;
        match self {
            Self::Local(local) => {
                let (source, destination) = (exchange.to_owned(), Destination::Queue(queue.clone()));
                let binding = Binding { source, destination, key: key.to_owned(), arguments: FieldTable::new() };
                local.session.bind(binding).await?;
            }
            Self::Remote(link) => {
                let (channel, queue, exchange, key) =
                    (link.channel().await?, short(&queue)?, short(exchange)?, short(key)?);
                channel
                    .queue_bind(queue, exchange, key, Default::default(), Default::default())
                    .await
                    .map_err(plain)?;
            }
        }
        Ok(queue)
    }
}

/// A stream is always read under a name, so that the shovel goes on where it stopped.
fn taking(queue: &QueueDef, shovel: &str, config: &SourceConfig) -> Result<Taking> {
    let arguments = &config.consumer_arguments;
    if !queue.is_stream() {
        let priority = arguments.get("x-priority").and_then(FieldValue::as_integer);
        return Ok(Taking::Queue(ConsumerOptions { exclusive: false, priority: priority.unwrap_or(0) }));
    }
    let tag = config.consumer_name.as_deref().filter(|name| !name.is_empty()).unwrap_or(shovel);
    let mut reading = Reading::from_arguments(arguments, tag, queue)?;
    reading.name.get_or_insert_with(|| tag.into());
    reading.stops_at_end = matches!(config.delete_after, DeleteAfter::QueueLength);
    if reading.stops_at_end && arguments.get(OFFSET).is_none() {
        reading.start = Start::First;
    }
    Ok(Taking::Stream(reading))
}

async fn consume(link: Link, queue: &str, config: &SourceConfig) -> Result<RemoteSource> {
    let (channel, tag) = (link.channel().await?, short(config.consumer_name.as_deref().unwrap_or_default())?);
    channel.basic_qos(config.prefetch, Default::default()).await.map_err(plain)?;
    let consumer = channel.basic_consume(short(queue)?, tag, Default::default(), table(&config.consumer_arguments)?);
    let cancelled = stream::once(async { Err(anyhow!("the consumer was cancelled; its queue may have been deleted")) });
    let deliveries = consumer.await.map_err(plain)?.map_err(plain).chain(cancelled);
    Ok(RemoteSource::new(Arc::new(link), channel, deliveries, config.prefetch))
}
