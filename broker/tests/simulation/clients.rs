//! Publishers and consumers of one queue, and the checks on all that they see.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use leveret_broker::engine::api::{Browse, ConsumerOptions, Credit, Delivery, Event, QueueError, Request, Settlement};
use leveret_broker::ids::{ClientId, NodeId, Origin, QueueId};
use leveret_broker::message::{Batch, Envelope, Head, Message, messages};
use leveret_protocol::Properties;
use rand::RngExt;

use crate::world::{MILLI, Micros, World};

/// A publisher, and the message's place among its messages.
type Name = (ClientId, u64);

const WINDOW: usize = 6;
const PREFETCH: Credit = Credit { messages: 40, bytes: 8 << 10 };

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Plain,
    /// Messages have priorities, delays and expirations, and some are rejected. What dies must reach a `Graveyard`.
    Eventful,
    /// It is only consumed, and a dead letter may be stored in it twice.
    Graveyard,
}

/// One connection, which publishes and consumes.
struct Client {
    origin: Origin,
    published: u64,
    /// With whether each batch is persistent.
    unconfirmed: VecDeque<(u64, Vec<Name>, bool)>,
    consumer: Option<u64>,
    /// The highest id that it got as new.
    newest: u64,
    held: VecDeque<u64>,
    hoarded: Vec<u64>,
}

pub struct Clients {
    pub queue: QueueId,
    pub mode: Mode,
    /// Whether no fault may show as more than a pause.
    pub is_replicated: bool,
    pub publish: bool,
    pub consume: bool,
    /// Whether consumers keep every 40th message unacknowledged.
    pub hoard: bool,
    /// What was on its way to a cancelled consumer, or to a `Get` that has timed out, goes back unflagged, behind others that were delivered meanwhile.
    has_cancelled: bool,
    clients: BTreeMap<ClientId, Client>,
    sent_at: BTreeMap<Name, Micros>,
    confirmed: BTreeSet<Name>,
    refused: BTreeSet<Name>,
    unflagged: BTreeSet<Name>,
    acked: BTreeSet<u64>,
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

fn delay((_, number): Name) -> Option<u64> {
    number.is_multiple_of(3).then_some(number * 53 % 900)
}

impl Clients {
    pub fn new(queue: QueueId, is_replicated: bool) -> Self {
        let (clients, confirmed, delivered, names_by_id) = Default::default();
        let (publish, consume, has_cancelled, last_confirm, longest_pause) = (true, true, false, 0, 0);
        Self {
            queue,
            mode: Mode::Plain,
            sent_at: BTreeMap::new(),
            refused: BTreeSet::new(),
            unflagged: BTreeSet::new(),
            acked: BTreeSet::new(),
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

    pub fn missing_count(&self) -> usize {
        self.confirmed.iter().filter(|name| !self.delivered.contains_key(name)).count()
    }

    /// All that was confirmed has been delivered, and nothing is under way.
    pub fn is_settled(&self) -> bool {
        self.clients.values().all(|client| client.unconfirmed.is_empty() && client.held.is_empty())
            && (self.mode != Mode::Plain || self.missing_count() == 0)
    }

    /// Every confirmed message has been acknowledged here, or has reached the graveyard.
    pub fn is_accounted_for_with(&self, graveyard: &Self) -> bool {
        let is_acked = |name| self.delivered.get(name).is_some_and(|id| self.acked.contains(id));
        self.confirmed.iter().all(|name| is_acked(name) || graveyard.delivered.contains_key(name))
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
            if self.publish
                && self.mode != Mode::Graveyard
                && client.unconfirmed.len() < WINDOW
                && !world.has_disk_alarm(client.origin.node)
            {
                let first = client.published;
                requests.push(client.publish(id, queue, self.mode, world));
                self.sent_at.extend((first..client.published).map(|number| ((id, number), world.now)));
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
            if self.publish && world.random.random_ratio(1, 50) {
                // Taking a message and giving it back lets others overtake it.
                let how = if self.has_cancelled { Browse::Take } else { Browse::Read };
                requests.push(Request::Browse { queue, ticket: 0, browse: Box::new(how((0..u64::MAX).into())) });
            }
            client.settle(queue, self.mode, self.hoard, &mut requests, world);
            for request in &requests {
                if let Request::Settle { how: Settlement::Ack, ids, .. } = request {
                    self.acked.extend(ids.ranges().flatten());
                }
            }
            requests.into_iter().for_each(|request| world.request(client.origin.node, id, request));
        }
    }

    pub fn hear(&mut self, id: ClientId, event: Event, world: &mut World) -> Option<Event> {
        let Some(client) = self.clients.get_mut(&id) else { return Some(event) };
        match event {
            Event::Published { ticket, stored } => {
                let (expected, mut names, persistent) =
                    client.unconfirmed.pop_front().expect("an answer needs a publish");
                assert_eq!(ticket, expected, "publishes are answered in order");
                let rest = names.split_off(stored as usize);
                assert!(
                    rest.is_empty() || !self.is_replicated || self.mode == Mode::Eventful,
                    "it must wait, not refuse"
                );
                if self.is_replicated {
                    assert!(
                        rest.iter().all(|name| !self.delivered.contains_key(name)),
                        "a refused message was delivered"
                    );
                    self.refused.extend(rest);
                }
                if stored > 0 {
                    // Nothing is promised for a transient message, but it must not disturb the others.
                    self.confirmed.extend(names.into_iter().filter(|_| persistent));
                    self.longest_pause = self.longest_pause.max(world.now - self.last_confirm);
                    self.last_confirm = world.now;
                }
            }
            Event::Deliver { queue, consumer, delivery } => {
                let credit = Credit { messages: 0, bytes: delivery.run.bytes.len() as i64 };
                world.request(client.origin.node, id, Request::Grant { queue, consumer, credit });
                client.held.extend(delivery.run.ids());
                if !delivery.redelivered && !self.has_cancelled && self.mode == Mode::Plain {
                    let (ids, newest, node) = (delivery.run.ids(), client.newest, client.origin.node);
                    assert!(ids.start >= newest, "{ids:?} of {queue:?} came as new after {newest} on {node:?}");
                    client.newest = delivery.run.end();
                }
                self.check(&delivery, world);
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
                world.request(client.origin.node, id, Request::Settle { queue, consumer: None, how, ids });
                self.acked.insert(delivery.run.first);
                self.check(&delivery, world);
            }
            Event::Browsed { queue, result: Ok(browsed), .. } => {
                world.request(
                    client.origin.node,
                    id,
                    Request::Settle { queue, consumer: None, how: Settlement::Unseen, ids: browsed.taken },
                );
                browsed.runs.iter().for_each(|(_, delivery)| drop(self.identify(delivery)));
            }
            Event::Got { result: Err(_), .. } => self.has_cancelled = true,
            Event::Consuming { .. } | Event::Got { .. } | Event::Browsed { .. } => {}
        }
        None
    }

    fn identify(&mut self, delivery: &Delivery) -> Vec<(Name, u64)> {
        assert_eq!(messages(&delivery.run.bytes).count(), delivery.run.count as usize);
        let identify = |(message, id): (Message, u64)| {
            let number_at = |at: usize| u64::from_le_bytes(message.body[at..at + 8].try_into().unwrap());
            let name = (ClientId(number_at(0)), number_at(8));
            assert_eq!(message.body, body(name), "a message is damaged");
            assert_eq!(*self.names_by_id.entry(id).or_insert(name), name, "an id was used for two messages");
            (name, id)
        };
        messages(&delivery.run.bytes).zip(delivery.run.ids()).map(identify).collect()
    }

    fn check(&mut self, delivery: &Delivery, world: &World) {
        for (name, id) in self.identify(delivery) {
            assert!(!self.refused.contains(&name), "a refused message was delivered");
            assert!(
                delivery.redelivered || self.unflagged.insert(name),
                "{name:?} came twice as new from {:?}",
                self.queue
            );
            let earlier = self.delivered.insert(name, id);
            match self.mode {
                Mode::Graveyard => continue,
                Mode::Eventful => {
                    let due = self.sent_at[&name] + delay(name).unwrap_or(0) * MILLI;
                    assert!(world.now + MILLI > due || world.has_wrong_clocks, "too early")
                }
                Mode::Plain => {}
            }
            if let Some(earlier) = earlier {
                assert!(delivery.redelivered, "{name:?} came twice without the flag from {:?} as {id}", self.queue);
                assert_eq!(earlier, id, "{name:?} was stored twice");
            }
            let before = self.delivered.range((name.0, 0)..name).next_back();
            let after = self.delivered.range((name.0, name.1 + 1)..(name.0, u64::MAX)).next();
            let is_in_order = before.is_none_or(|(_, &other)| other < id) && after.is_none_or(|(_, &other)| other > id);
            assert!(is_in_order || self.mode == Mode::Eventful, "{name:?} is out of order in the queue");
        }
    }
}

impl Client {
    fn publish(&mut self, id: ClientId, queue: QueueId, mode: Mode, world: &mut World) -> Request {
        let count = world.random.random_range(1..8);
        let names: Vec<Name> = (self.published..self.published + count).map(|number| (id, number)).collect();
        self.published += count;
        let mut bytes = Vec::new();
        let has_deadlines = mode == Mode::Eventful;
        for &name in &names {
            let (body, mut properties, mut envelope) = (body(name), Properties::default(), Envelope::default());
            if mode == Mode::Eventful {
                properties.priority = Some((name.1 * 7 % 5) as u8);
                properties.expiration = name.1.is_multiple_of(4).then_some(b"3");
                properties.delivery_mode = Some(Properties::PERSISTENT);
                envelope.delay = delay(name);
            }
            let (envelope, properties) = (&envelope.encode(), &properties.to_bytes());
            Head { route: b"\0\x01k", envelope, properties }.write(body.len(), &mut bytes);
            bytes.extend(body);
        }
        let (ticket, persistent) = (world.unique(), world.random.random_ratio(9, 10));
        self.unconfirmed.push_back((ticket, names, persistent));
        Request::Publish {
            queue,
            ticket,
            batch: Batch { count: count as u32, persistent, has_deadlines, is_forwarded: false, bytes: bytes.into() },
        }
    }

    /// Mostly acknowledges from the front, and now and then leaves one behind or puts one back.
    fn settle(&mut self, queue: QueueId, mode: Mode, hoard: bool, requests: &mut Vec<Request>, world: &mut World) {
        let skipped = usize::from(world.random.random_ratio(9, 10) && self.held.len() > 1);
        let settled: Vec<u64> = self.held.drain(skipped..).collect();
        let (mut requeued, mut acked): (Vec<u64>, Vec<u64>) =
            settled.iter().partition(|_| world.random.random_ratio(1, 50));
        match hoard {
            true => self.hoarded.extend(acked.extract_if(.., |id| *id % 40 == 0)),
            false => requeued.append(&mut self.hoarded),
        }
        let rejected = acked.extract_if(.., |_| mode == Mode::Eventful && world.random.random_ratio(1, 10)).collect();
        for (how, ids) in [(Settlement::Requeue, requeued), (Settlement::Discard, rejected), (Settlement::Ack, acked)] {
            if !ids.is_empty() {
                requests.push(Request::Settle {
                    queue,
                    consumer: None,
                    how,
                    ids: ids.into_iter().map(|id| id..id + 1).collect(),
                });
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
