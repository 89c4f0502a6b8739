//! Takes messages from a queue, an exchange or a stream.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use leveret_broker::stream::{OFFSET, Start};
use leveret_protocol::{FieldTable, FieldValue};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::allow::Allowed;
use crate::amqp::config::{DeleteAfter, Origin, QueueConfig, SourceConfig};
use crate::amqp::endpoint::{Endpoint, Place};
use crate::amqp::ends::Caller;
use crate::component::{Category, Component, Context, Id, Input, Message, Part, Secret, State};
use crate::engine::Merged;
use crate::engine::pump::Source;

const POSITION: &[u8] = b"position";
const LOCAL_PREFETCH: u16 = 8192;
/// Nothing but this bounds what another broker sends.
const REMOTE_PREFETCH: u16 = 1000;

/// Takes messages from a queue, an exchange or a stream, here or at another AMQP 0-9-1 broker.
///
/// A message is acknowledged once it is safe in the flow, and keeps its properties, exchange and routing key. What is
/// missing is declared, as a quorum queue or a stream. A stream is read on from where the component stopped.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueIn {
    /// The queue to consume. With `exchange` the default is `FLOW.COMPONENT`, which stays when the flow is deleted.
    queue: Option<String>,
    /// In place of `queue`: a stream, or a super stream of this cluster with all its partitions.
    stream: Option<String>,
    /// An exchange to bind the queue or stream to.
    exchange: Option<String>,
    /// The keys of those bindings.
    #[serde(default = "every_key")]
    binding_keys: Vec<String>,
    /// Where a stream is read from the first time: `first`, `last`, `next`, an offset, or an age such as `1h`.
    #[serde(default = "first")]
    start: String,
    /// How many messages it may hold unacknowledged. The default is 8,192 and up to 16 MiB here, and 1,000 at another broker.
    prefetch: Option<u16>,
    /// Another broker or vhost, as for a shovel: `amqps://user:password@host/vhost`. The default is the flow's vhost.
    uri: Option<Secret>,
}

fn every_key() -> Vec<String> {
    vec!["#".to_owned()]
}

fn first() -> String {
    "first".to_owned()
}

#[async_trait]
impl Component for QueueIn {
    const TYPE: &str = "queue-in";
    const CATEGORY: Category = Category::Queues;
    const INPUT: Input = Input::Never;

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.queue.is_none() || self.stream.is_none(), "give queue or stream, not both");
        let names = Vec::from_iter([&self.queue, &self.stream, &self.exchange].into_iter().flatten());
        ensure!(!names.is_empty(), "give a queue, a stream or an exchange");
        ensure!(names.iter().all(|name| (1..=255).contains(&name.len())), "a name has 1 to 255 bytes");
        ensure!(self.exchange.is_none() || !self.binding_keys.is_empty(), "binding_keys is empty");
        ensure!(self.prefetch != Some(0), "prefetch must be 1 or more");
        self.start().and(Endpoint::of(self.uri.as_ref(), "/")).map(drop)
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        Endpoint::of(self.uri.as_ref(), "/")?.check_allowed(allowed)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let (caller, endpoint) = (Caller::of(&context), Endpoint::of(self.uri.as_ref(), context.vhost())?);
        let own = format!("{}.{}", context.flow(), context.name());
        let name = self.stream.as_ref().or(self.queue.as_ref()).unwrap_or(&own);
        let is_local = matches!(endpoint.place, Place::Local(_));
        let partitions = match caller.broker.topology().stream(&endpoint.uri.vhost, name) {
            Some(stream) if is_local && self.stream.is_some() => {
                stream.partitions.iter().map(|it| it.queue.name.to_string()).collect()
            }
            _ => vec![name.clone()],
        };
        ensure!(!partitions.is_empty(), "the super stream has no partition");
        // This cluster's streams keep their readers' positions, but RabbitMQ's do not.
        let state = if is_local || self.stream.is_none() { None } else { Some(context.state().await?) };
        let place = format!("{} {name}", endpoint.shown);
        let start = match &state {
            Some(state) if let Some(next) = stored_position(state, &place).await? => next.into(),
            _ => self.start()?,
        };
        let mut sources = Vec::<Box<dyn Source>>::new();
        for partition in partitions {
            let config = self.config(&endpoint, partition.clone(), start.clone(), is_local);
            let (source, _, _) = caller.open_source(&config).await?;
            let (origin, state) =
                (endpoint.address_of(&partition).into(), state.clone().map(|state| (state, place.clone())));
            sources.push(Box::new(Receiving { source, origin, state }));
        }
        Ok(Part::Source(Merged::of(sources)))
    }
}

impl QueueIn {
    fn start(&self) -> Result<FieldValue> {
        match self.start.parse::<i64>() {
            Ok(offset) => Ok(offset.into()),
            Err(_) if Start::parse(&self.start, 0).is_some() => Ok(self.start.as_str().into()),
            Err(_) => bail!("start: give first, last, next, an offset, or an age such as 30m, 1h or 7D"),
        }
    }

    fn config(&self, endpoint: &Endpoint, name: String, start: FieldValue, is_local: bool) -> SourceConfig {
        let mut queue = QueueConfig::replicated(name, self.stream.is_some());
        let keys = self.binding_keys.iter();
        queue.bindings =
            self.exchange.iter().flat_map(|it| keys.clone().map(|key| (it.clone(), key.clone()))).collect();
        // A queue of this cluster takes no notice of it.
        let start = (is_local || self.stream.is_some()).then_some((OFFSET, start));
        SourceConfig {
            uris: vec![endpoint.clone()],
            origin: Origin::Queue(queue),
            prefetch: self.prefetch.unwrap_or(if is_local { LOCAL_PREFETCH } else { REMOTE_PREFETCH }),
            consumer_name: None,
            consumer_arguments: FieldTable::from_iter(start),
            delete_after: DeleteAfter::Never,
        }
    }
}

/// `None` also if it is that of another stream.
async fn stored_position(state: &State, place: &str) -> Result<Option<i64>> {
    let stored =
        state.load().await?.remove(POSITION).map(|it| postcard::from_bytes::<(String, i64)>(&it)).transpose()?;
    Ok(stored.filter(|(stream, _)| stream == place).map(|(_, next)| next))
}

struct Receiving {
    source: Box<dyn Source>,
    origin: Arc<str>,
    /// With the stream whose position it keeps.
    state: Option<(State, String)>,
}

#[async_trait]
impl Source for Receiving {
    async fn next(&mut self) -> Result<Vec<Message>> {
        let mut batch = self.source.next().await?;
        ensure!(!batch.is_empty(), "the consumer has ended");
        batch.iter_mut().for_each(|message| message.origin = Some(self.origin.clone()));
        Ok(batch)
    }

    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        if let Some(((state, place), last)) = self.state.as_ref().zip(messages.last()) {
            let offset = last.header(OFFSET).and_then(|it| it.decode().ok()?.as_integer());
            let position = (place, offset.context("it is a queue there, and not a stream")?.saturating_add(1));
            state.save(vec![(POSITION.into(), Some(postcard::to_stdvec(&position)?.into()))]).await?;
        }
        self.source.acknowledge(messages).await
    }

    async fn close(&mut self) {
        self.source.close().await;
    }

    fn names(&self) -> Vec<Option<Id>> {
        self.source.names()
    }
}
