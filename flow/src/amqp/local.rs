//! A source and a sink in this cluster. They call the broker's operations, and use no connection.

use std::collections::VecDeque;
use std::future::ready;

use anyhow::{Context, Result};
use async_trait::async_trait;
use leveret_broker::Broker;
use leveret_broker::engine::api::{ConsumerOptions, Credit, Delivery, Settlement};
use leveret_broker::id_set::IdList;
use leveret_broker::message;
use leveret_broker::ops::{Inlet, Load, Login, Publication, Published, Session};
use leveret_broker::runtime::Client;
use leveret_broker::stream::Reading;
use leveret_protocol::hot::Route;

use super::config::Readdressing;
use super::conveyor::Conveyor;
use crate::engine::pump::{Outcomes, Sink, Source};
use crate::message::{Batch, Id, Message};

/// Bounds what a source holds when messages are large, whatever its prefetch.
const WINDOW_BYTES: i64 = 3 << 20;

/// Stands in for a connection. Its exclusive queues end with it.
pub struct Local {
    pub broker: Broker,
    pub session: Session,
    _owner: Option<Client>,
}

impl Local {
    pub fn open(broker: &Broker, login: &Login, vhost: &str) -> Result<Self> {
        let owner = broker.client();
        Ok(Self {
            broker: broker.clone(),
            session: broker.session(login, vhost, Some(owner.id()))?,
            _owner: Some(owner),
        })
    }

    /// It counts as no connection, and can own no queue.
    pub fn within(broker: &Broker, session: &Session) -> Self {
        Self { broker: broker.clone(), session: session.clone(), _owner: None }
    }

    fn check_still_allowed(&self) -> Result<()> {
        Ok(self.session.check_still_allowed(&self.broker.topology())?)
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        drop(self.session.close());
    }
}

pub enum Taking {
    Queue(ConsumerOptions),
    Stream(Reading),
}

pub struct LocalSource {
    inlet: Inlet,
    local: Local,
    queue: String,
    /// The messages and bytes of each delivery whose credit is still out.
    deliveries: VecDeque<(usize, usize)>,
    acknowledged: usize,
}

impl LocalSource {
    pub async fn open(local: Local, queue: String, prefetch: u16, taking: Taking) -> Result<Self> {
        let (mut inlet, credit) =
            (local.session.inlet(&queue)?, Credit { messages: prefetch.into(), bytes: WINDOW_BYTES });
        match taking {
            Taking::Queue(options) => inlet.consume(options, credit).await?,
            Taking::Stream(reading) => inlet.read(reading, credit).await?,
        }
        Ok(Self { inlet, local, queue, deliveries: VecDeque::new(), acknowledged: 0 })
    }
}

#[async_trait]
impl Source for LocalSource {
    async fn next(&mut self) -> Result<Vec<Message>> {
        let Some(Delivery { run, .. }) = self.inlet.next_or_end().await? else { return Ok(Vec::new()) };
        self.local.check_still_allowed()?;
        self.local.session.queue_to_read(&self.queue)?;
        self.deliveries.push_back((run.count as usize, run.bytes.len()));
        let messages = run.ids().zip(message::messages(&run.bytes)).map(|(tag, message)| {
            let (exchange, key) = Route(message.head.route).parts();
            let [exchange, key, properties, body] =
                [exchange, key, message.head.properties, message.body].map(|part| run.bytes.slice_ref(part));
            Message { tag, exchange, key, properties, body, ..Message::default() }
        });
        Ok(messages.collect())
    }

    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        let (mut sorted, mut ids) = (Vec::from_iter(messages.iter().map(|message| message.tag)), IdList::default());
        sorted.sort_unstable();
        sorted.into_iter().for_each(|id| ids.push(id..id + 1));
        self.inlet.settle(Settlement::Ack, ids);

        let mut credit = Credit { messages: messages.len() as i64, bytes: 0 };
        self.acknowledged += messages.len();
        while let Some((count, bytes)) = self.deliveries.pop_front_if(|(count, _)| *count <= self.acknowledged) {
            self.acknowledged -= count;
            credit.bytes += bytes as i64;
        }
        self.inlet.grant(credit);
        Ok(())
    }

    async fn close(&mut self) {}

    fn names(&self) -> Vec<Option<Id>> {
        let queue = self.local.session.queue_to_read(&self.queue).ok();
        vec![queue.map(|queue| Id::at(queue.name.as_bytes(), queue.id.0))]
    }
}

/// No application has seen what it holds, so that counts towards no delivery limit.
impl Drop for LocalSource {
    fn drop(&mut self) {
        self.inlet.settle_all(Settlement::Unseen);
    }
}

pub struct LocalSink {
    local: Local,
    readdressing: Readdressing,
    conveyor: Conveyor,
}

impl LocalSink {
    pub fn new(local: Local, readdressing: Readdressing) -> Self {
        Self { conveyor: Conveyor::new(&local.session, &local.broker), local, readdressing }
    }

    fn load(&self, batch: &Batch) -> Result<Load> {
        self.local.check_still_allowed()?;
        Ok(self.local.session.load(&Vec::from_iter(batch.iter().map(|it| self.readdressing.apply(it))))?)
    }
}

#[async_trait]
impl Sink for LocalSink {
    fn send(&mut self, batch: &Batch) -> Outcomes {
        match self.load(batch) {
            Ok(load) => self.conveyor.send(load),
            Err(error) => Box::pin(ready(Err(error))),
        }
    }
}

pub fn publications(batch: &[Message]) -> Vec<Publication<'_>> {
    batch.iter().map(Message::publication).collect()
}

pub async fn until_unblocked(broker: &Broker) -> Result<()> {
    broker.conditions().wait_for(|conditions| !conditions.blocks_publishers()).await.context("the node is stopping")?;
    Ok(())
}

pub async fn store(broker: &Broker, session: &Session, load: Load) -> Result<Vec<Published>> {
    Conveyor::new(session, broker).send(load).await
}
