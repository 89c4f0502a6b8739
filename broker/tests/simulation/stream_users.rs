//! A stream's writers and readers, one of each kind on every node, and what they may and must see.
//!
//! Each writer has keys of its own, so the order of its numbers is the order of a key's records.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use leveret_broker::engine::api::{Credit, Event, QueueError, Request, Settlement};
use leveret_broker::ids::{ClientId, NodeId, Origin, QueueId};
use leveret_broker::message::{self, Batch, Head, Run};
use leveret_broker::stream::{KEY, Reading, Start, TOMBSTONE};
use leveret_protocol::{FieldTable, Properties, RawTable};
use rand::RngExt;

use crate::world::World;

/// The writer, and its number for the record.
pub type Name = (ClientId, u64);

const TAIL: u64 = 0;
const MEMBER: u64 = 1;
const WHOLE: u64 = 2;

/// Keys go out of use, so that a deleted one has every chance to come back.
pub fn key_of((writer, number): Name) -> String {
    format!("{}.{}.{}", writer.0, number / 150, number * 7 % 30)
}

pub fn is_tombstone((_, number): Name) -> bool {
    number % 7 < 2
}

fn record(name @ (writer, number): Name, out: &mut Vec<u8>) {
    let headers = FieldTable::new().with(KEY, key_of(name).as_str()).with(TOMBSTONE, is_tombstone(name)).to_raw();
    let properties = &Properties { headers: Some(RawTable(&headers)), ..Properties::default() }.to_bytes();
    let mut body = [writer.0.to_le_bytes(), number.to_le_bytes()].concat();
    body.extend(std::iter::repeat_n(number as u8, (number * 37 % 120) as usize));
    Head { route: b"\0\x01k", envelope: &[], properties }.write(body.len(), out);
    out.extend(body);
}

struct User {
    origin: Origin,
    published: u64,
    unconfirmed: VecDeque<(u64, Range<u64>)>,
    reading: BTreeSet<u64>,
    /// After the last that the tail has had.
    next: u64,
}

#[derive(Default)]
pub struct Whole {
    pub records: BTreeMap<u64, Name>,
    pub is_read: bool,
}

pub struct Users {
    pub queue: QueueId,
    pub publish: bool,
    users: BTreeMap<ClientId, User>,
    pub confirmed: BTreeSet<Name>,
    pub sent: BTreeSet<Name>,
    /// By whichever reader.
    seen: BTreeMap<u64, Name>,
    pub acked_by_group: BTreeSet<u64>,
    pub whole: Whole,
}

impl Users {
    pub fn new(queue: QueueId) -> Self {
        let (users, confirmed, sent, seen, acked_by_group, whole) = Default::default();
        Self { queue, publish: true, users, confirmed, sent, seen, acked_by_group, whole }
    }

    pub fn is_settled(&self) -> bool {
        self.users.values().all(|user| user.unconfirmed.is_empty())
    }

    fn read(&self, consumer: u64, reading: Reading) -> Request {
        let credit = Credit { messages: 40, bytes: 6000 };
        Request::Read { queue: self.queue, consumer, reading: Box::new(reading), credit }
    }

    /// Begins to read all that the node has, into `whole`.
    pub fn read_whole(&mut self, node: NodeId, world: &mut World) {
        let (&id, _) = self.users.iter().find(|(_, user)| user.origin.node == node).unwrap();
        self.whole = Whole::default();
        world.request(
            node,
            id,
            self.read(WHOLE, Reading { start: Start::First, stops_at_end: true, ..Reading::default() }),
        );
    }

    pub fn act(&mut self, nodes: &[NodeId], world: &mut World) {
        self.users.retain(|_, user| world.is_ready(user.origin.node) && world.origin(user.origin.node) == user.origin);
        for &node in nodes {
            if world.is_ready(node) && !self.users.values().any(|user| user.origin.node == node) {
                let (origin, (published, unconfirmed, reading, next)) = (world.origin(node), Default::default());
                self.users.insert(ClientId(world.unique()), User { origin, published, unconfirmed, reading, next });
            }
        }
        let mut users = std::mem::take(&mut self.users);
        for (&id, user) in &mut users {
            let node = user.origin.node;
            if user.reading.insert(TAIL) {
                let start = if user.next == 0 { Start::Time(1) } else { Start::Offset(user.next) };
                world.request(node, id, self.read(TAIL, Reading { start, ..Reading::default() }));
            }
            if user.reading.insert(MEMBER) {
                let reading =
                    Reading { start: Start::First, name: Some("g".into()), is_grouped: true, ..Reading::default() };
                world.request(node, id, self.read(MEMBER, reading));
            }
            if self.publish && user.unconfirmed.len() < 6 && world.random.random_ratio(1, 3) {
                let numbers = user.published..user.published + world.random.random_range(1..8);
                let (mut bytes, ticket) = (Vec::new(), world.unique());
                numbers.clone().for_each(|number| record((id, number), &mut bytes));
                let count = (numbers.end - numbers.start) as u32;
                let batch = Batch { count, persistent: true, bytes: bytes.into(), ..Batch::default() };
                world.request(node, id, Request::Publish { queue: self.queue, ticket, batch });
                self.sent.extend(numbers.clone().map(|number| (id, number)));
                user.published = numbers.end;
                user.unconfirmed.push_back((ticket, numbers));
            }
        }
        self.users = users;
    }

    /// Returns the event if it is for somebody else.
    pub fn hear(&mut self, id: ClientId, event: Event, world: &mut World) -> Option<Event> {
        let Some(user) = self.users.get_mut(&id) else { return Some(event) };
        match event {
            Event::Published { ticket, stored } => {
                let (oldest, numbers) = user.unconfirmed.pop_front().unwrap();
                assert_eq!(ticket, oldest);
                self.confirmed.extend(numbers.take(stored as usize).map(|number| (id, number)));
            }
            Event::Deliver { queue, consumer, delivery } => {
                let (run, node) = (delivery.run, user.origin.node);
                if consumer == TAIL {
                    assert!(std::mem::replace(&mut user.next, run.end()) <= run.first, "a reader was sent back");
                }
                let names = self.check(&run);
                match consumer {
                    MEMBER => self.acked_by_group.extend(run.ids()),
                    WHOLE => self.whole.records.extend(run.ids().zip(names)),
                    _ => {}
                }
                let (how, ids) = (Settlement::Ack, run.ids().into());
                world.request(node, id, Request::Settle { queue, consumer: Some(consumer), how, ids });
                let credit = Credit { messages: run.count.into(), bytes: run.bytes.len() as i64 };
                world.request(node, id, Request::Grant { queue, consumer, credit });
            }
            Event::ConsumerEnded { consumer: WHOLE, cause } => {
                assert_eq!(cause, None);
                self.whole.is_read = true;
            }
            Event::ConsumerEnded { consumer, cause } => {
                assert_eq!(cause, Some(QueueError::NoLeader));
                user.reading.remove(&consumer);
            }
            _ => {}
        }
        None
    }

    /// Every record is whole, and an offset means the same to all.
    fn check(&mut self, run: &Run) -> Vec<Name> {
        let number = |bytes: &[u8]| u64::from_le_bytes(*bytes.first_chunk().unwrap());
        let names: Vec<Name> =
            message::messages(&run.bytes).map(|it| (ClientId(number(it.body)), number(&it.body[8..]))).collect();
        let mut expected = Vec::new();
        names.iter().for_each(|&name| record(name, &mut expected));
        assert!(names.len() == run.count as usize && expected == run.bytes, "{:?} is damaged", run.ids());
        for (offset, &name) in run.ids().zip(&names) {
            assert_eq!(*self.seen.entry(offset).or_insert(name), name, "offset {offset} was used twice");
        }
        names
    }
}
