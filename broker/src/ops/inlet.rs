//! Getting and consuming messages without a connection.

use std::sync::Arc;

use super::{Session, stopping};
use crate::Error;
use crate::engine::api::{ConsumerOptions, Credit, Delivery, Event, QueueError, Request, Settlement};
use crate::id_set::{IdList, IdSet};
use crate::meta::QueueDef;
use crate::registry::{About, Counter, Meter};
use crate::runtime::Client;
use crate::stream::Reading;

/// One call that answers with messages stops at either bound.
pub(super) const MAX_FETCHED_BYTES: usize = 16 << 20;
pub(super) const MAX_FETCHED_MESSAGES: u64 = 10_000;

/// A client of one queue. What it holds goes back when it is dropped.
pub struct Inlet {
    session: Session,
    pub(super) queue: Arc<QueueDef>,
    client: Client,
    meter: Meter,
    pub(super) held: IdSet,
    is_consuming: bool,
}

impl Inlet {
    /// Makes it a consumer, which is sent messages as far as the credit goes.
    pub async fn consume(&mut self, options: ConsumerOptions, credit: Credit) -> Result<(), Error> {
        if self.queue.is_stream() {
            return self.read(Reading::default(), credit).await;
        }
        self.is_consuming = true;
        self.send(Request::Consume { queue: self.queue.id, consumer: 0, options, credit });
        self.next_event().await.map(drop)
    }

    /// The same for a stream.
    pub async fn read(&mut self, reading: Reading, credit: Credit) -> Result<(), Error> {
        if !self.queue.is_stream() {
            return Err(self.queue.no_stream());
        }
        self.is_consuming = true;
        self.send(Request::Read { queue: self.queue.id, consumer: 0, reading: Box::new(reading), credit });
        self.next_event().await.map(drop)
    }

    pub fn grant(&self, credit: Credit) {
        self.send(Request::Grant { queue: self.queue.id, consumer: 0, credit });
    }

    /// A consumer's next messages. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Delivery, Error> {
        self.next_or_end().await?.ok_or_else(|| self.session.queue_error(&self.queue, QueueError::Gone))
    }

    /// `None` once a reading that stops at the end is there.
    pub async fn next_or_end(&mut self) -> Result<Option<Delivery>, Error> {
        loop {
            match self.next_event().await? {
                Event::Deliver { delivery, .. } => {
                    self.held.insert(delivery.run.ids());
                    self.count_delivery(Counter::Deliver, &delivery);
                    return Ok(Some(delivery));
                }
                Event::ConsumerEnded { .. } => return Ok(None),
                _ => {}
            }
        }
    }

    pub fn settle(&mut self, how: Settlement, ids: IdList) {
        if !ids.is_empty() {
            if self.is_consuming && how == Settlement::Ack {
                self.count(Counter::Ack, ids.count());
            }
            self.held.remove_all(&ids);
            self.send(Request::Settle { queue: self.queue.id, consumer: self.is_consuming.then_some(0), how, ids });
        }
    }

    pub fn settle_all(&mut self, how: Settlement) {
        self.settle(how, self.held.to_list());
    }

    fn count_delivery(&mut self, counter: Counter, delivery: &Delivery) {
        self.count(counter, delivery.run.count.into());
        if delivery.redelivered {
            self.count(Counter::Redeliver, delivery.run.count.into());
        }
    }

    fn count(&mut self, counter: Counter, messages: u64) {
        self.meter.add(About::Client, counter, messages);
        self.meter.add(About::Queue(self.queue.id), counter, messages);
        self.meter.flush();
    }

    pub(super) fn send(&self, request: Request) {
        self.client.send(vec![request]);
    }

    pub(super) async fn next_event(&mut self) -> Result<Event, Error> {
        let error = match self.client.recv().await.ok_or_else(stopping)? {
            Event::ConsumerEnded { cause: Some(cause), .. } => cause,
            Event::Got { result: Err(error), .. } | Event::Browsed { result: Err(error), .. } => error,
            event => return Ok(event),
        };
        Err(self.session.queue_error(&self.queue, error))
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        if self.is_consuming {
            self.send(Request::Cancel { queue: self.queue.id, consumer: 0 });
        }
        // A consumer passes its messages on before it settles them. Every other use settles first.
        self.settle_all(if self.is_consuming { Settlement::Requeue } else { Settlement::Unseen });
    }
}

impl Session {
    pub fn inlet(&self, queue: &str) -> Result<Inlet, Error> {
        let (queue, client) = (self.queue_to_read(queue)?, self.0.broker.client());
        Ok(Inlet {
            session: self.clone(),
            queue,
            client,
            meter: self.meter(),
            held: IdSet::default(),
            is_consuming: false,
        })
    }

    /// Takes up to `count` messages, and settles them together so that none is taken twice. Each comes with the number
    /// of messages that were ready behind it.
    pub async fn get_messages(&self, queue: &str, count: u64, how: Settlement) -> Result<Vec<(Delivery, u64)>, Error> {
        let (mut inlet, mut fetched, mut bytes) = (self.inlet(queue)?, Vec::new(), 0);
        inlet.queue.refuse_if_stream("basic.get")?;
        while (fetched.len() as u64) < count.min(MAX_FETCHED_MESSAGES) && bytes < MAX_FETCHED_BYTES {
            inlet.send(Request::Get { queue: inlet.queue.id, ticket: 0 });
            let Event::Got { result: Ok(Some((delivery, remaining))), .. } = inlet.next_event().await? else {
                inlet.count(Counter::GetEmpty, fetched.is_empty().into());
                break;
            };
            inlet.count_delivery(if how == Settlement::Ack { Counter::GetNoAck } else { Counter::Get }, &delivery);
            bytes += delivery.run.bytes.len();
            inlet.held.insert(delivery.run.ids());
            fetched.push((delivery, remaining));
        }
        inlet.settle_all(how);
        Ok(fetched)
    }
}
