//! Publishers and consumers of one queue, and the checks on all that they see.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use leveret_broker::engine::api::{ConsumerOptions, Credit, Delivery, Event, QueueError, Request, Settlement};
use leveret_broker::ids::{ClientId, NodeId, Origin, QueueId};
use leveret_broker::message::{Batch, Head, messages};
use rand::RngExt;

use crate::world::{Micros, World};

/// A publisher, and the message's place among its messages.
type Name = (ClientId, u64);

const WINDOW: usize = 6;
const PREFETCH: Credit = Credit { messages: 40, bytes: 8 << 10 };

/// One connection, which publishes and consumes.
struct Client {
    origin: Origin,
    published: u64,
    unconfirmed: VecDeque<(u64, Vec<Name>)>,
    consumer: Option<u64>,
    /// The highest id that it got as new.
    newest: u64,
    held: VecDeque<u64>,
    hoarded: Vec<u64>,
}

pub struct Clients {
    pub queue: QueueId,
    /// Whether no fault may show as more than a pause.
    pub is_replicated: bool,
    pub publish: bool,
    pub consume: bool,
    /// Whether consumers keep every 40th message unacknowledged.
    pub hoard: bool,
    /// What was on its way to a cancelled consumer goes back unflagged, behind others that were delivered meanwhile.
    has_cancelled: bool,
    clients: BTreeMap<ClientId, Client>,
    confirmed: BTreeSet<Name>,
    delivered: BTreeMap<Name, u64>,
    names_by_id: BTreeMap<u64, Name>,
    pub last_confirm: Micros,
    pub longest_pause: Micros,
}

fn body((publisher, number): Name) -> Vec<u8> {
    let mut body = [publisher.0.to_le_bytes(), number.to_le_bytes()].concat();
    body.extend(std::iter::repeat_n(number as u8, (number * 37 % 200) as usize));
    body
}

impl Clients {
    pub fn new(queue: QueueId, is_replicated: bool) -> Self {
        let (clients, confirmed, delivered, names_by_id) = Default::default();
        let (publish, consume, has_cancelled, last_confirm, longest_pause) = (true, true, false, 0, 0);
        Self {
            queue,
            is_replicated,
            publish,
            consume,
            hoard: false,
            has_cancelled,
            clients,
            confirmed,
            delivered,
            names_by_id,
            last_confirm,
            longest_pause,
        }
    }

    pub fn confirmed_count(&self) -> usize {
        self.confirmed.len()
    }

    /// All that was confirmed has been delivered, and nothing is under way.
    pub fn is_settled(&self) -> bool {
        self.clients.values().all(|client| client.unconfirmed.is_empty() && client.held.is_empty())
            && self.confirmed.iter().all(|name| self.delivered.contains_key(name))
    }

    /// Keeps one client on each of `nodes` that is up, and lets each do a little.
    pub fn act(&mut self, nodes: &[NodeId], world: &mut World) {
        self.clients.retain(|_, client| {
            world.is_ready(client.origin.node) && world.origin(client.origin.node) == client.origin
        });
        for &node in nodes {
            if world.is_ready(node) && !self.clients.values().any(|client| client.origin.node == node) {
                let (origin, (published, unconfirmed, consumer, newest, held)) =
                    (world.origin(node), Default::default());
                self.clients.insert(
                    ClientId(world.unique()),
                    Client { origin, published, unconfirmed, consumer, newest, held, hoarded: Vec::new() },
                );
            }
        }
        let queue = self.queue;
        for (&id, client) in &mut self.clients {
            let mut requests = Vec::new();
            if self.publish && client.unconfirmed.len() < WINDOW && !world.has_disk_alarm(client.origin.node) {
                requests.push(client.publish(id, queue, world));
            }
            match client.consumer {
                None if self.consume => {
                    let consumer = *client.consumer.insert(world.unique());
                    requests.push(Request::Consume {
                        queue,
                        consumer,
                        options: ConsumerOptions::default(),
                        credit: PREFETCH,
                    });
                }
                Some(_) if self.consume && world.random.random_ratio(1, 100) => {
                    requests.push(Request::Get { queue, ticket: 0 });
                }
                Some(consumer) if !self.consume => requests.push(Request::Cancel { queue, consumer }),
                _ => {}
            }
            client.settle(queue, self.hoard, &mut requests, world);
            requests.into_iter().for_each(|request| world.request(client.origin.node, id, request));
        }
    }

    pub fn hear(&mut self, id: ClientId, event: Event, world: &mut World) -> Option<Event> {
        let Some(client) = self.clients.get_mut(&id) else { return Some(event) };
        match event {
            Event::Published { ticket, stored } => {
                let (expected, names) = client.unconfirmed.pop_front().expect("an answer needs a publish");
                assert_eq!(ticket, expected, "publishes are answered in order");
                assert!(stored || !self.is_replicated, "a replicated queue waits instead of refusing");
                if stored {
                    self.confirmed.extend(names);
                    self.longest_pause = self.longest_pause.max(world.now - self.last_confirm);
                    self.last_confirm = world.now;
                }
            }
            Event::Deliver { queue, consumer, delivery } => {
                let credit = Credit { messages: 0, bytes: delivery.run.bytes.len() as i64 };
                world.request(client.origin.node, id, Request::Grant { queue, consumer, credit });
                client.held.extend(delivery.run.ids());
                if !delivery.redelivered && !self.has_cancelled {
                    assert!(delivery.run.first >= client.newest, "new messages come in order");
                    client.newest = delivery.run.end();
                }
                self.check(&delivery);
            }
            Event::ConsumerEnded { consumer, cause } => {
                assert!(
                    !self.is_replicated || matches!(cause, None | Some(QueueError::NoLeader)),
                    "a consumer was dropped: {cause:?}"
                );
                client.consumer.take_if(|current| *current == consumer);
                self.has_cancelled = true;
            }
            Event::Got { queue, result: Ok(Some((delivery, _))), .. } => {
                let (how, ids) = (Settlement::Ack, delivery.run.ids().into());
                world.request(client.origin.node, id, Request::Settle { queue, how, ids });
                self.check(&delivery);
            }
            Event::Consuming { .. } | Event::Got { .. } => {}
        }
        None
    }

    fn check(&mut self, delivery: &Delivery) {
        assert_eq!(messages(&delivery.run.bytes).count(), delivery.run.count as usize);
        for (message, id) in messages(&delivery.run.bytes).zip(delivery.run.ids()) {
            let number_at = |at: usize| u64::from_le_bytes(message.body[at..at + 8].try_into().unwrap());
            let name = (ClientId(number_at(0)), number_at(8));
            assert_eq!(message.body, body(name), "a message is damaged");
            assert_eq!(*self.names_by_id.entry(id).or_insert(name), name, "an id was used for two messages");
            if let Some(earlier) = self.delivered.insert(name, id) {
                assert!(delivery.redelivered, "{name:?} came twice without the flag from {:?} as {id}", self.queue);
                assert_eq!(earlier, id, "{name:?} was stored twice");
            }
            let before = self.delivered.range((name.0, 0)..name).next_back();
            let after = self.delivered.range((name.0, name.1 + 1)..(name.0, u64::MAX)).next();
            let is_in_order = before.is_none_or(|(_, &other)| other < id) && after.is_none_or(|(_, &other)| other > id);
            assert!(is_in_order, "{name:?} is out of order in the queue");
        }
    }
}

impl Client {
    fn publish(&mut self, id: ClientId, queue: QueueId, world: &mut World) -> Request {
        let count = world.random.random_range(1..8);
        let names: Vec<Name> = (self.published..self.published + count).map(|number| (id, number)).collect();
        self.published += count;
        let mut bytes = Vec::new();
        for body in names.iter().copied().map(body) {
            Head { route: b"\0\x01k", envelope: &[], properties: &[0, 0] }.write(body.len(), &mut bytes);
            bytes.extend(body);
        }
        let (ticket, persistent) = (world.unique(), world.random.random_ratio(9, 10));
        // Nothing is promised for a transient message, but it must not disturb the others.
        self.unconfirmed.push_back((ticket, if persistent { names } else { Vec::new() }));
        Request::Publish { queue, ticket, batch: Batch { count: count as u32, persistent, bytes: bytes.into() } }
    }

    /// Mostly acknowledges from the front, and now and then leaves one behind or puts one back.
    fn settle(&mut self, queue: QueueId, hoard: bool, requests: &mut Vec<Request>, world: &mut World) {
        let skipped = usize::from(world.random.random_ratio(9, 10) && self.held.len() > 1);
        let settled: Vec<u64> = self.held.drain(skipped..).collect();
        let (mut requeued, mut acked): (Vec<u64>, Vec<u64>) =
            settled.iter().partition(|_| world.random.random_ratio(1, 50));
        match hoard {
            true => self.hoarded.extend(acked.extract_if(.., |id| *id % 40 == 0)),
            false => requeued.append(&mut self.hoarded),
        }
        for (how, ids) in [(Settlement::Requeue, requeued), (Settlement::Ack, acked)] {
            if !ids.is_empty() {
                requests.push(Request::Settle { queue, how, ids: ids.into_iter().map(|id| id..id + 1).collect() });
            }
        }
        if let Some(consumer) = self.consumer.filter(|_| !settled.is_empty()) {
            requests.push(Request::Grant {
                queue,
                consumer,
                credit: Credit { messages: settled.len() as i64, bytes: 0 },
            });
        }
    }
}
