//! Publishing and getting messages without a connection.

use std::time::Duration;

use leveret_protocol::{ReplyCode, put_short_string};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::{Admitted, Handling, Routes, Session, check_name};
use crate::Error;
use crate::engine::api::{Delivery, Event, Request, Settlement};
use crate::ids::QueueId;
use crate::message::{Batch, Head, Message};
use crate::runtime::Client;

const CONFIRM_WAIT: Duration = Duration::from_secs(10);
/// One call stops getting at either bound.
const MAX_FETCHED_BYTES: usize = 16 << 20;
const MAX_FETCHED_MESSAGES: u64 = 10_000;

/// A queue that cannot store keeps what it was sent, also when the publisher has given up. In KiB.
static UNCONFIRMED: Semaphore = Semaphore::const_new(UNCONFIRMED_KIB);
const UNCONFIRMED_KIB: usize = 64 << 10;

pub struct Publication<'a> {
    pub exchange: &'a str,
    pub key: &'a str,
    /// As in a content header.
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    Stored,
    Unroutable,
    /// Nacked by at least one of its queues.
    Refused,
}

pub struct Fetched {
    delivery: Delivery,
    /// How many messages were ready behind it.
    pub remaining: u64,
}

impl Fetched {
    pub fn message(&self) -> Message<'_> {
        Message::split(&self.delivery.run.bytes).expect("a run holds as many messages as it counts").0
    }

    pub fn is_redelivered(&self) -> bool {
        self.delivery.redelivered
    }
}

impl Session {
    /// Returns once every queue has confirmed. After an error for lack of time, the message may still be stored.
    pub async fn publish(&self, publication: Publication<'_>) -> Result<Published, Error> {
        let broker = &self.0.broker;
        let is_topology_current = broker.is_topology_current();
        let size = publication.properties.len() + publication.body.len();
        let requests = self.requests_for(publication)?;
        if broker.conditions().borrow().blocks_publishers() {
            return Err(unavailable("publishers are blocked by a memory or disk alarm"));
        }
        if requests.is_empty() {
            broker.registry().unroutable().add(true);
            let stale = || unavailable("cannot route the message: this node cannot reach a majority of the nodes");
            return is_topology_current.then_some(Published::Unroutable).ok_or_else(stale);
        }
        let confirmed = async {
            let kib = (size / 1024 + requests.len()).min(UNCONFIRMED_KIB);
            let room = UNCONFIRMED.acquire_many(kib as u32).await.ok()?;
            tokio::spawn(store(broker.client(), requests, room)).await.ok()?
        };
        let late = || unavailable("the message was not confirmed in time; it may still be stored");
        timeout(CONFIRM_WAIT, confirmed).await.ok().flatten().ok_or_else(late)
    }

    /// Takes up to `count` messages, and settles them together so that none is taken twice.
    pub async fn get_messages(&self, queue: &str, count: u64, how: Settlement) -> Result<Vec<Fetched>, Error> {
        let queue = self.queue_to_read(queue)?;
        let mut hand = Hand { client: self.0.broker.client(), queue: queue.id, held: Vec::new() };
        let mut bytes = 0;
        for ticket in 0..count.min(MAX_FETCHED_MESSAGES) {
            hand.client.send(vec![Request::Get { queue: queue.id, ticket }]);
            let Some(Event::Got { result, .. }) = hand.client.recv().await else {
                return Err(unavailable("the node is stopping"));
            };
            let Some((delivery, remaining)) = result.map_err(|error| self.queue_error(&queue, error))? else { break };
            bytes += delivery.run.bytes.len();
            hand.held.push(Fetched { delivery, remaining });
            if bytes >= MAX_FETCHED_BYTES {
                break;
            }
        }
        Ok(hand.settle(how))
    }

    fn requests_for(
        &self,
        Publication { exchange, key, properties, body }: Publication,
    ) -> Result<Vec<Request>, Error> {
        check_name("an exchange's name", exchange)?;
        check_name("a routing key", key)?;
        let mut route = Vec::new();
        put_short_string(exchange.as_bytes(), &mut route);
        put_short_string(key.as_bytes(), &mut route);
        let (sent, topology) = (Head { route: &route, envelope: &[], properties }, self.0.broker.topology());
        let mut routes = Routes::new(&topology);
        let Admitted { queues, handling, amendment } = routes.admit(self, &sent, None)?;

        let head = amendment.as_ref().map_or(sent, |amendment| amendment.apply(sent));
        let (undelayed, others) = queues.split_at(handling.undelayed as usize);
        let mut requests = Vec::new();
        for (queues, head) in [(undelayed, Head { envelope: &[], ..head }), (others, head)] {
            if !queues.is_empty() {
                let batch = batch_of(Message { head, body }, handling);
                requests.extend(queues.iter().map(|&queue| Request::Publish {
                    queue,
                    ticket: 0,
                    batch: batch.clone(),
                }));
            }
        }
        Ok(requests)
    }
}

fn batch_of(Message { head, body }: Message, handling: Handling) -> Batch {
    let mut bytes = Vec::with_capacity(head.stored_len(body.len()));
    head.write(body.len(), &mut bytes);
    bytes.extend_from_slice(body);
    Batch { count: 1, persistent: handling.persistent, has_deadlines: handling.has_deadline, bytes: bytes.into() }
}

/// `None` if the engine stops first.
async fn store(mut client: Client, requests: Vec<Request>, _room: SemaphorePermit<'_>) -> Option<Published> {
    let (answers, mut outcome) = (requests.len(), Published::Stored);
    client.send(requests);
    for _ in 0..answers {
        if matches!(client.recv().await?, Event::Published { stored: 0, .. }) {
            outcome = Published::Refused;
        }
    }
    Some(outcome)
}

/// Gives back what it holds if the call fails or is abandoned.
struct Hand {
    client: Client,
    queue: QueueId,
    held: Vec<Fetched>,
}

impl Hand {
    fn settle(&mut self, how: Settlement) -> Vec<Fetched> {
        if !self.held.is_empty() {
            let ids = self.held.iter().map(|fetched| fetched.delivery.run.ids()).collect();
            self.client.send(vec![Request::Settle { queue: self.queue, how, ids }]);
        }
        std::mem::take(&mut self.held)
    }
}

impl Drop for Hand {
    fn drop(&mut self) {
        self.settle(Settlement::Unseen);
    }
}

fn unavailable(text: &str) -> Error {
    Error::new(ReplyCode::InternalError, text)
}
