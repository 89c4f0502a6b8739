//! Opens a queue as a source or a sink: connects, and declares what is missing.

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

use super::config::{DeleteAfter, DestinationConfig, Origin, QueueConfig, SourceConfig};
use super::rewrite::Rewriting;
use crate::allow::Allowed;
use crate::amqp::endpoint::{Endpoint, LocalLogin, Place};
use crate::amqp::local::{Local, LocalSink, LocalSource, Taking};
use crate::amqp::remote::{self, Link, RemoteSink, RemoteSource, Trust, plain, short, table};
use crate::component;
use crate::engine::pump::{Sink, Source};

/// The shovel or the component on whose behalf an end is opened.
pub struct Caller {
    pub broker: Broker,
    pub owner: Author,
    /// Under which it reads a stream.
    pub name: String,
    /// Of its connection to another broker.
    pub title: String,
    pub allowed: Option<&'static Allowed>,
}

enum End {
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
                warn!(by = ?setter.name(), reason = ?error.text, "refused the login in a URI of a shovel or a flow");
                anyhow!("the login was refused; the node's log says why")
            })
        }
    }
}

impl Caller {
    pub fn of(context: &component::Context) -> Self {
        let (name, broker) = (format!("flow:{}:{}", context.flow(), context.name()), context.queues.broker.clone());
        Self { broker, owner: context.plan.owner.clone(), title: name.clone(), name, allowed: Some(context.allowed()) }
    }

    /// With the source come the number of messages that it has ready, at most, and the URI that answered.
    pub async fn open_source(&self, config: &SourceConfig) -> Result<(Box<dyn Source>, u64, String)> {
        let (end, uri) = self.open(&config.uris).await?;
        end.into_source(&self.name, config).await.map(|(source, length)| (source, length, uri))
    }

    pub async fn open_sink(&self, config: &DestinationConfig) -> Result<(Rewriting, String)> {
        let (end, uri) = self.open(&config.uris).await?;
        Ok((Rewriting::new(end.into_sink(config).await?, config), uri))
    }

    /// Tries the URIs in random order.
    async fn open(&self, uris: &[Endpoint]) -> Result<(End, String)> {
        let (mut uris, mut failures) = (Vec::from_iter(uris), Vec::new());
        uris.shuffle(&mut rand::rng());
        for endpoint in uris {
            match self.connect(endpoint).await {
                Ok(end) => return Ok((end, endpoint.shown.clone())),
                Err(error) => failures.push(format!("{}: {error:#}", endpoint.shown)),
            }
        }
        failures.sort();
        Err(anyhow!("cannot connect to {}", failures.join("; ")))
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<End> {
        let (broker, setter) = (&self.broker, self.broker.login_of(&self.owner));
        Ok(match &endpoint.place {
            &Place::Local(given) => {
                let setter = setter.context("it has the rights of the user who set it")?;
                End::Local(Local::open(broker, &local_login(broker, &setter, endpoint, given)?, &endpoint.uri.vhost)?)
            }
            Place::Remote(tls) => {
                let mut trust = Trust::of(broker, setter.as_ref().ok(), &endpoint.uri);
                trust.allowed = self.allowed;
                End::Remote(Box::new(Link::open(&endpoint.uri, tls, &self.title, trust).await?))
            }
        })
    }
}

impl End {
    async fn into_sink(self, config: &DestinationConfig) -> Result<Box<dyn Sink>> {
        if let Some(queue) = &config.queue {
            self.ensure_queue(queue).await?;
        }
        Ok(match self {
            Self::Local(local) => Box::new(LocalSink::new(local, config.readdressing())),
            Self::Remote(link) => Box::new(RemoteSink::open(*link, config.readdressing()).await?),
        })
    }

    async fn into_source(self, reader: &str, config: &SourceConfig) -> Result<(Box<dyn Source>, u64)> {
        let (queue, length) = match &config.origin {
            Origin::Queue(queue) => (queue.name.clone(), self.ensure_queue(queue).await?),
            Origin::Exchange { name, key } => (self.subscribe(name, key.as_deref().unwrap_or_default()).await?, 0),
        };
        Ok(match self {
            Self::Local(local) => {
                let taking = taking(&*local.session.queue_to_read(&queue)?, reader, config)?;
                if config.starts_afresh && matches!(taking, Taking::Stream(_)) {
                    local.session.set_position(&queue, reader, None).await?;
                }
                // Only the reading knows how much lies between its start and the stream's end.
                let length = if matches!(taking, Taking::Stream(_)) { u64::MAX } else { length };
                (Box::new(LocalSource::open(local, queue, config.prefetch, taking).await?), length)
            }
            Self::Remote(link) => (Box::new(consume(*link, &queue, config).await?), length),
        })
    }

    /// Returns its length. A queue that exists stays as it is, whatever its arguments.
    async fn ensure_queue(&self, QueueConfig { name, arguments, bindings, old_bindings }: &QueueConfig) -> Result<u64> {
        let length = self.length_of(name).await?;
        if length.is_none() {
            let arguments = arguments.clone().with_context(|| format!("the queue {name:?} has not been declared"))?;
            self.declare(QueueDeclaration { name: name.clone(), durable: true, arguments, ..Default::default() })
                .await?;
        }
        for (exchange, key) in bindings {
            self.set_binding(name, exchange, key, true).await?;
        }
        for (exchange, key) in old_bindings {
            self.set_binding(name, exchange, key, false).await?;
        }
        Ok(length.unwrap_or(0))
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
        self.set_binding(&queue, exchange, key, true).await.map(|()| queue)
    }

    async fn set_binding(&self, queue: &str, exchange: &str, key: &str, is_wanted: bool) -> Result<()> {
        match self {
            Self::Local(Local { session, .. }) => {
                let (source, destination) = (exchange.to_owned(), Destination::Queue(queue.to_owned()));
                let binding = Binding { source, destination, key: key.to_owned(), arguments: FieldTable::new() };
                Ok(if is_wanted { session.bind(binding).await } else { session.unbind(binding).await }?)
            }
            Self::Remote(link) => {
                let (channel, queue, exchange, key) =
                    (link.channel().await?, short(queue)?, short(exchange)?, short(key)?);
                let done = match is_wanted {
                    true => channel.queue_bind(queue, exchange, key, Default::default(), Default::default()).await,
                    false => channel.queue_unbind(queue, exchange, key, Default::default()).await,
                };
                done.map_err(plain)
            }
        }
    }
}

/// A stream is always read under a name, so that its reader goes on where it stopped.
fn taking(queue: &QueueDef, reader: &str, config: &SourceConfig) -> Result<Taking> {
    let arguments = &config.consumer_arguments;
    if !queue.is_stream() {
        let priority = arguments.get("x-priority").and_then(FieldValue::as_integer);
        return Ok(Taking::Queue(ConsumerOptions { exclusive: false, priority: priority.unwrap_or(0) }));
    }
    let tag = config.consumer_name.as_deref().filter(|name| !name.is_empty()).unwrap_or(reader);
    let mut reading = Reading::from_arguments(arguments, tag, queue)?;
    reading.name.get_or_insert_with(|| tag.into());
    reading.stops_at_end = matches!(config.delete_after, DeleteAfter::QueueLength);
    if reading.stops_at_end && arguments.get(OFFSET).is_none() {
        reading.start = Start::First;
    }
    Ok(Taking::Stream(reading))
}

async fn consume(link: Link, queue: &str, config: &SourceConfig) -> Result<RemoteSource> {
    let (channel, tag) = (link.channel().await?, config.consumer_name.as_deref().unwrap_or_default());
    let consumer = remote::consume(&channel, queue, tag, &config.consumer_arguments, config.prefetch).await?;
    let cancelled = stream::once(async { Err(anyhow!("the consumer was cancelled; its queue may have been deleted")) });
    let deliveries = consumer.map_err(plain).chain(cancelled);
    Ok(RemoteSource::new(Arc::new(link), channel, deliveries, config.prefetch))
}
