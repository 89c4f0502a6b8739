//! Takes messages from a queue, an exchange or a stream.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use leveret_broker::stream::{OFFSET, Start};
use leveret_protocol::{FieldTable, FieldValue, Properties};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::allow::Allowed;
use crate::amqp::config::{DeleteAfter, Origin, QueueConfig, SourceConfig};
use crate::amqp::endpoint::Endpoint;
use crate::amqp::ends::Caller;
use crate::component::{Category, Component, Context, Id, Input, Message, Part, Secret, State};
use crate::engine::Merged;
use crate::engine::pump::Source;

const MEMORY: &[u8] = b"memory";
const LOCAL_PREFETCH: u16 = 8192;
/// Nothing but this bounds what another broker sends.
const REMOTE_PREFETCH: u16 = 1000;

/// Takes messages from a queue, an exchange or a stream, here or at another AMQP 0-9-1 broker.
///
/// A message is acknowledged once it is safe in the flow, and keeps its properties, exchange and routing key. What is
/// missing is declared, as a quorum queue or a stream. A stream is read on from where the component stopped, and its
/// records have the header `x-stream-offset`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueIn {
    /// The queue to consume. With `exchange` the default is `FLOW.COMPONENT`, which stays when the flow is deleted.
    queue: Option<String>,
    /// In place of `queue`: a stream, or a super stream of this cluster with all its partitions.
    stream: Option<String>,
    /// An exchange to bind the queue or stream to.
    exchange: Option<String>,
    /// The keys of those bindings. One that is taken off the list is unbound.
    #[serde(default = "every_key")]
    binding_keys: Vec<String>,
    /// Where a stream is read from the first time: `first`, `last`, `next`, an offset, or an age such as `1h`.
    #[serde(default = "first")]
    start: String,
    /// How many messages it may hold unacknowledged. The default is 8,192 and up to 3 MiB here, and 1,000 at another broker.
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
    const SECRETS_GO_TO: &[&str] = &["queue", "stream", "exchange"];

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
        let (mut caller, endpoint) = (Caller::of(&context), Endpoint::of(self.uri.as_ref(), context.vhost())?);
        let own = format!("{}.{}", context.flow(), context.name());
        let name = self.stream.as_ref().or(self.queue.as_ref()).unwrap_or(&own);
        let is_local = endpoint.is_local();
        let stream = caller.broker.topology().stream(&endpoint.uri.vhost, name).filter(|_| is_local);
        let partitions = match stream.as_ref().filter(|stream| stream.is_super && self.stream.is_some()) {
            Some(_) if self.exchange.is_some() => bail!("a super stream has its own exchange: bind that to the other"),
            Some(stream) => stream.partitions.iter().map(|it| it.queue.name.to_string()).collect(),
            None => vec![name.clone()],
        };
        ensure!(!partitions.is_empty(), "the super stream has no partition");
        if endpoint.uri.vhost != context.vhost() && is_local {
            // That vhost may have a flow of the same name.
            caller.name = format!("{}:{:.8}", caller.name, Id::at(context.vhost().as_bytes(), 0).to_string());
        }

        let is_stream = self.stream.is_some() || stream.is_some_and(|stream| !stream.is_super);
        let state = if is_stream || self.exchange.is_some() { Some(context.state().await?) } else { None };
        let place = endpoint.address_of(name);
        let known = Memory::load(state.as_ref()).await?.filter(|memory| memory.place == place);
        let keys = self.binding_keys.iter();
        let bindings = self.exchange.iter().flat_map(|it| keys.clone().map(|key| (it.clone(), key.clone()))).collect();
        let memory = Memory { place, bindings, next_offset: known.as_ref().and_then(|known| known.next_offset) };
        let mut sources = Vec::<Box<dyn Source>>::new();
        for partition in partitions {
            let origin = endpoint.address_of(&partition).into();
            let (source, ..) = caller.open_source(&self.config(&endpoint, partition, &memory, known.as_ref())?).await?;
            // This cluster's streams keep their readers' positions, but RabbitMQ's do not.
            let position = state.clone().filter(|_| is_stream && !is_local).map(|state| (state, memory.clone()));
            sources.push(Box::new(Receiving { source, origin, is_local, is_stream, position }));
        }
        if let Some(state) = state.filter(|_| known.as_ref() != Some(&memory)) {
            memory.save(&state).await?;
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

    fn config(&self, endpoint: &Endpoint, name: String, now: &Memory, before: Option<&Memory>) -> Result<SourceConfig> {
        let old_bindings =
            before.iter().flat_map(|it| &it.bindings).filter(|it| !now.bindings.contains(it)).cloned().collect();
        let queue = QueueConfig {
            bindings: now.bindings.clone(),
            old_bindings,
            ..QueueConfig::replicated(name, self.stream.is_some())
        };
        let (start, is_local) = (now.next_offset.map_or(self.start()?, Into::into), endpoint.is_local());
        Ok(SourceConfig {
            uris: vec![endpoint.clone()],
            origin: Origin::Queue(queue),
            prefetch: self.prefetch.unwrap_or(if is_local { LOCAL_PREFETCH } else { REMOTE_PREFETCH }),
            consumer_name: None,
            // A queue of this cluster takes no notice of it.
            consumer_arguments: FieldTable::from_iter((is_local || self.stream.is_some()).then_some((OFFSET, start))),
            delete_after: DeleteAfter::Never,
            starts_afresh: before.is_none(),
        })
    }
}

/// What it remembers of a stream, or of a queue that it has bound.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Memory {
    place: String,
    bindings: Vec<(String, String)>,
    /// At another broker.
    next_offset: Option<i64>,
}

impl Memory {
    async fn load(state: Option<&State>) -> Result<Option<Self>> {
        let Some(state) = state else { return Ok(None) };
        Ok(state.load().await?.remove(MEMORY).map(|stored| postcard::from_bytes(&stored)).transpose()?)
    }

    async fn save(&self, state: &State) -> Result<()> {
        state.save(vec![(MEMORY.into(), Some(postcard::to_stdvec(self)?.into()))]).await
    }
}

struct Receiving {
    source: Box<dyn Source>,
    origin: Arc<str>,
    is_local: bool,
    is_stream: bool,
    position: Option<(State, Memory)>,
}

#[async_trait]
impl Source for Receiving {
    async fn next(&mut self) -> Result<Vec<Message>> {
        let mut batch = self.source.next().await?;
        ensure!(!batch.is_empty(), "the consumer has ended");
        batch.iter_mut().for_each(|message| message.origin = Some(self.origin.clone()));
        if !self.is_local {
            for message in batch.iter_mut().filter(|message| Properties::validate(&message.properties).is_err()) {
                message.properties = Message::new("").properties;
                *message = message.failed("its properties could not be read");
            }
        } else if self.is_stream {
            Message::change_headers(&mut batch, |message, headers| {
                headers.integer(OFFSET, message.tag.cast_signed());
            });
        }
        Ok(batch)
    }

    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        if let Some(((state, memory), last)) = self.position.as_mut().zip(messages.last()) {
            let offset = last.header(OFFSET).and_then(|it| it.decode().ok()?.as_integer());
            memory.next_offset = Some(offset.context("it is a queue there, and not a stream")?.saturating_add(1));
            memory.save(state).await?;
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
