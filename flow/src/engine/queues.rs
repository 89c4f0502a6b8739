//! The queues that belong to flows: what they are declared with, and the engine's own way to them.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use leveret_broker::engine::api::{Query, QueryKind};
use leveret_broker::ids::ClientId;
use leveret_broker::meta::QueueDef;
use leveret_broker::ops::{Consignment, Login, Published, Session};
use leveret_broker::runtime::Client;
use leveret_broker::{Broker, Error};
use leveret_protocol::FieldTable;

use crate::amqp::conveyor::Conveyor;
use crate::component::UnderWay;
use crate::document::graph::Link;
use crate::document::{Provenance, names};

const MOST_PRIORITY: i32 = 9;
/// A component reads all its state when it starts, and the newest segment is not compacted.
const STATE_SEGMENT_BYTES: i64 = 2 << 20;
/// Retention drops a segment at a time.
const PROVENANCE_SEGMENTS: i64 = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct QueueSpec {
    pub name: Arc<str>,
    arguments: FieldTable,
}

impl QueueSpec {
    fn new(name: impl Into<Arc<str>>, kind: &str) -> Self {
        Self { name: name.into(), arguments: FieldTable::new().with("x-queue-type", kind) }
    }

    pub fn connection(flow: &str, link: &Link) -> Self {
        let mut spec = Self::new(link.queue.clone(), if link.is_replicated { "quorum" } else { "classic" });
        if link.has_priority {
            spec.arguments.insert("x-max-priority", MOST_PRIORITY);
        }
        if let Some(expiry) = link.expiry {
            spec.arguments.insert("x-message-ttl", expiry.as_millis().max(1) as i64);
        }
        if link.may_expire() {
            spec.arguments.insert("x-dead-letter-exchange", "");
            spec.arguments.insert("x-dead-letter-routing-key", names::expired(flow));
        }
        spec
    }

    pub fn expired(flow: &str) -> Self {
        Self::new(names::expired(flow), "quorum")
    }

    pub fn failures(flow: &str, component: &str) -> Self {
        Self::new(names::failures(flow, component), "quorum")
    }

    pub fn state(flow: &str, component: &str, kind: &str) -> Self {
        let mut spec = Self::new(names::state(flow, component, kind), "stream");
        spec.arguments.insert("x-stream-cleanup-policy", "compact");
        spec.arguments.insert("x-stream-max-segment-size-bytes", STATE_SEGMENT_BYTES);
        // Nobody follows it, so a tombstone has only to outlast one reading.
        spec.arguments.insert("x-stream-tombstone-retention-ms", 120_000);
        spec
    }

    pub fn provenance(flow: &str, settings: &Provenance) -> Self {
        let (mut spec, most) = (Self::new(names::provenance(flow), "stream"), settings.max_bytes.0 as i64);
        spec.arguments.insert("x-max-length-bytes", most);
        spec.arguments.insert("x-stream-max-segment-size-bytes", (most / PROVENANCE_SEGMENTS).min(500_000_000));
        spec
    }
}

/// What a queue holds, whether or not it has been delivered.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub messages: u64,
    pub bytes: u64,
}

#[derive(Clone)]
pub struct Queues {
    pub broker: Broker,
    pub session: Session,
    client: Arc<Client>,
}

impl Queues {
    pub fn of(broker: &Broker, vhost: &str) -> Result<Self, Error> {
        Ok(Self {
            session: broker.session(&Login::cookie_holder(), vhost, None)?,
            broker: broker.clone(),
            client: Arc::new(broker.client()),
        })
    }

    pub fn find(&self, name: &str) -> Option<Arc<QueueDef>> {
        self.broker.topology().queue(self.session.vhost(), name).cloned()
    }

    pub async fn ensure(&self, spec: &QueueSpec) -> Result<Arc<QueueDef>> {
        Ok(self.session.provide_flow_queue(&spec.name, &spec.arguments).await?)
    }

    /// A queue that is not there holds nothing.
    pub async fn depth(&self, name: &str) -> Result<Depth, Error> {
        self.ask(name, None).await
    }

    /// Asked as a client, a queue leaves out the bytes, for which it would look at each message in memory.
    pub async fn length(&self, name: &str) -> Result<u64, Error> {
        Ok(self.ask(name, Some(self.client.id())).await?.messages)
    }

    async fn ask(&self, name: &str, client: Option<ClientId>) -> Result<Depth, Error> {
        let Some(queue) = self.find(name) else { return Ok(Depth::default()) };
        let status = self.broker.query(Query { queue: queue.id, client, kind: QueryKind::Status }).await;
        let status = status.map_err(|error| self.session.queue_error(&queue, error))?;
        Ok(Depth { messages: status.ready + status.unacknowledged + status.delayed, bytes: status.message_bytes })
    }

    /// Its caller heeds alarms, unless it stores next to nothing.
    pub fn store(&self, conveyor: &Conveyor, consignments: Vec<Consignment>) -> UnderWay {
        if consignments.iter().all(|consignment| consignment.bytes() == 0) {
            return Box::pin(std::future::ready(Ok(())));
        }
        let outcomes = self.session.consign(consignments).map(|load| conveyor.send(load));
        Box::pin(async move {
            let outcomes = outcomes?.await.context("cannot store in the flow's queues")?;
            ensure!(
                outcomes.iter().all(|it| *it == Published::Stored),
                "a queue of the flow is gone, or its node is down"
            );
            Ok(())
        })
    }
}
