//! Publishes to a queue, an exchange or a stream.

use std::sync::Arc;

use anyhow::{Error, Result, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use leveret_broker::ops::{Published, Stream};
use leveret_broker::stream::{KEY, KeySource};
use leveret_protocol::ReplyCode;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::allow::Allowed;
use crate::amqp::config::{DestinationConfig, QueueConfig};
use crate::amqp::endpoint::Endpoint;
use crate::amqp::ends::Caller;
use crate::amqp::rewrite::Rewriting;
use crate::component::{
    Batch, Category, Component, Context, Headers, Message, Outcome, Part, Processor, Secret, UnderWay,
};
use crate::engine::pump::Sink;
use crate::expression::Template;

/// Publishes to a queue, an exchange or a stream, here or at another AMQP 0-9-1 broker.
///
/// A message leaves the flow once it is confirmed there. A nack is tried again, and a message that an exchange cannot
/// route goes to `failure`. What is missing is declared, as a quorum queue or a stream.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueOut {
    /// The queue to publish to.
    queue: Option<String>,
    /// In place of `queue`: a stream, or a super stream of this cluster, whose partition the key picks.
    stream: Option<String>,
    /// In place of `queue`: an exchange.
    exchange: Option<String>,
    /// For an exchange. By default a message keeps its own.
    routing_key: Option<Template>,
    /// For a stream: sets the header `x-stream-key`.
    key: Option<Template>,
    /// Another broker or vhost, as for a shovel: `amqps://user:password@host/vhost`. The default is the flow's vhost.
    uri: Option<Secret>,
}

#[async_trait]
impl Component for QueueOut {
    const TYPE: &str = "queue-out";
    const CATEGORY: Category = Category::Queues;
    const OUTPUTS: &[&str] = &[];
    const SECRETS_GO_TO: &[&str] = &["queue", "stream", "exchange"];

    fn check(&self, _has_input: bool) -> Result<()> {
        let [name] = Vec::from_iter([&self.queue, &self.stream, &self.exchange].into_iter().flatten())[..] else {
            bail!("give one of queue, stream and exchange")
        };
        ensure!(name.len() <= 255 && (self.exchange.is_some() || !name.is_empty()), "a name has 1 to 255 bytes");
        ensure!(self.routing_key.is_none() || self.exchange.is_some(), "routing_key needs exchange");
        Endpoint::of(self.uri.as_ref(), "/").map(drop)
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        Endpoint::of(self.uri.as_ref(), "/")?.check_allowed(allowed)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let (caller, endpoint) = (Caller::of(&context), Endpoint::of(self.uri.as_ref(), context.vhost())?);
        let name = self.stream.as_ref().or(self.queue.as_ref());
        let stream = name.filter(|_| endpoint.is_local());
        let stream = stream.and_then(|name| caller.broker.topology().stream(&endpoint.uri.vhost, name));
        let rules = stream.iter().flat_map(|it| &it.partitions).filter_map(|it| it.queue.stream_rules());
        let needs_key = rules.into_iter().any(|rules| rules.compacts && rules.key_source == KeySource::Header);
        let partitioned = stream.filter(|stream| stream.is_super && self.stream.is_some());
        let config = DestinationConfig {
            uris: vec![endpoint.clone()],
            queue: name
                .filter(|_| partitioned.is_none())
                .map(|name| QueueConfig::replicated(name.clone(), self.stream.is_some())),
            exchange: partitioned.as_ref().map(|stream| stream.name.to_string()).or(self.exchange.clone()),
            sets_keys: self.routing_key.is_some() || partitioned.is_some(),
            ..DestinationConfig::default()
        };
        let (sink, _) = caller.open_sink(&config).await?;
        let address = endpoint.address_of(name.or(self.exchange.as_ref()).map_or("", String::as_str)).into();
        let is_local_stream = self.stream.is_some() && endpoint.is_local();
        let addressing = Addressing { settings: self, partitioned, needs_key, turn: 0 };
        Ok(Part::Processor(Box::new(Publishing {
            sink,
            addressing,
            address,
            most: usize::MAX,
            is_local_stream,
            under_way: None,
        })))
    }
}

struct Addressing {
    settings: Arc<QueueOut>,
    partitioned: Option<Stream>,
    /// A compacted stream would refuse a message without one for ever.
    needs_key: bool,
    /// Keyless messages stay on one partition for a batch.
    turn: usize,
}

impl Addressing {
    fn changes_nothing(&self) -> bool {
        self.settings.key.is_none()
            && self.settings.routing_key.is_none()
            && self.partitioned.is_none()
            && !self.needs_key
    }

    fn address(&self, message: &Message) -> Result<Message> {
        let mut addressed = match &self.settings.key {
            Some(key) => message.with_headers(Headers::default().text(KEY, key.render(message)?)),
            None => message.clone(),
        };
        let key = addressed.header(KEY).map(|key| key.content());
        ensure!(key.is_some() || !self.needs_key, "the stream is compacted, and the message has no {KEY}");
        if let Some(stream) = &self.partitioned {
            let in_turn = || stream.partitions.get(self.turn % stream.partitions.len().max(1));
            let Some(partition) = key.map_or_else(in_turn, |key| stream.partition_of(key)) else {
                bail!("the super stream has no partition")
            };
            addressed.key = Bytes::copy_from_slice(stream.route_to(partition).1.as_bytes());
        } else if let Some(key) = &self.settings.routing_key {
            addressed.key = key.render(message)?.into();
            ensure!(addressed.key.len() <= 255, "the routing key would take more than 255 bytes");
        }
        Ok(addressed)
    }
}

struct Publishing {
    sink: Rewriting,
    addressing: Addressing,
    address: Arc<str>,
    /// It shrinks until a message that this cluster will not take is alone.
    most: usize,
    /// It is never full, so no batch overtakes one that it has refused, and none need wait for the last.
    is_local_stream: bool,
    under_way: Option<UnderWay>,
}

#[async_trait]
impl Processor for Publishing {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        self.addressing.turn += 1;
        loop {
            let some = batch.up_to(self.most);
            match self.publish(&some, outcomes).await {
                Err(error) if is_about_a_message(&error) && some.len() > 1 => self.most = some.len() / 2,
                Err(error) if is_about_a_message(&error) => {
                    outcomes.push(Outcome::failure(&error));
                    return Ok(());
                }
                ended => {
                    self.most = self.most.saturating_mul(2);
                    return ended;
                }
            }
        }
    }

    fn overlaps(&self) -> bool {
        self.is_local_stream
    }

    fn under_way(&mut self) -> Option<UnderWay> {
        self.under_way.take()
    }

    async fn close(&mut self) -> Result<()> {
        self.sink.close().await;
        Ok(())
    }
}

impl Publishing {
    async fn publish(&mut self, batch: &Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let (mut faults, mut addressed) = (Vec::new(), batch.clone());
        if !self.addressing.changes_nothing() {
            let mut good = Vec::with_capacity(batch.len());
            faults =
                batch.iter().map(|message| self.addressing.address(message).map(|it| good.push(it)).err()).collect();
            addressed = good.into();
        }
        let (mut published, mut faults) = (self.send(&addressed).await?.into_iter(), faults.into_iter());
        let mut trouble = Ok(());
        for message in batch.iter() {
            if let Some(fault) = faults.next().flatten() {
                outcomes.push(Outcome::failure(&fault));
                continue;
            }
            outcomes.push(match published.next() {
                Some(Published::Stored) => Outcome::Sent(self.address.clone(), None),
                Some(Published::Unroutable) if let Err(gone) = self.sink.check_retry(Published::Unroutable) => {
                    trouble = Err(gone);
                    Outcome::Again
                }
                Some(Published::Unroutable) => {
                    let key = self.addressing.address(message)?.key;
                    Outcome::Failure(
                        format!("the exchange has no queue for the key {:?}", String::from_utf8_lossy(&key)),
                        None,
                    )
                }
                _ => {
                    trouble = Err(Error::msg("the destination refuses (nacks) a message; its queue may be full"));
                    Outcome::Again
                }
            });
        }
        trouble
    }

    /// After trouble a message comes alone, and then its own outcome is waited for.
    async fn send(&mut self, batch: &Batch) -> Result<Vec<Published>> {
        let mut sending = self.sink.send(batch);
        if !self.is_local_stream || batch.len() == 1 {
            return sending.await;
        }
        (&mut sending).now_or_never().unwrap_or_else(|| {
            self.under_way = Some(Box::pin(async move {
                ensure!(
                    sending.await?.iter().all(|it| *it == Published::Stored),
                    "the stream is gone, or refuses a message"
                );
                Ok(())
            }));
            Ok(vec![Published::Stored; batch.len()])
        })
    }
}

/// This cluster then has stored none of the batch.
fn is_about_a_message(error: &Error) -> bool {
    error.downcast_ref::<leveret_broker::Error>().is_some_and(|error| error.code == ReplyCode::PreconditionFailed)
}
