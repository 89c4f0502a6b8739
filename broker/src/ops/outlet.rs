//! Publishing without a connection: in batches, in order, and with a confirm for each message.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use leveret_protocol::put_short_string;
use tokio::time::timeout;

use super::{Admitted, Consignment, Handling, MAX_NAME_BYTES, Routes, Session, check_size, failure};
use crate::Error;
use crate::engine::api::{Event, Request};
use crate::ids::QueueId;
use crate::message::{Batch, Head, Message};
use crate::registry::{About, Counter, Meter, Routed};
use crate::runtime::Client;

const CONFIRM_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Publication<'a> {
    pub exchange: &'a [u8],
    pub key: &'a [u8],
    /// As in a content header.
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

/// In ascending order of what counts, when a message goes to several queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Published {
    /// It reached no queue, or only one that was being deleted.
    Unroutable,
    Stored,
    /// Nacked by at least one of its queues.
    Refused,
}

/// Messages that have been checked and routed.
pub struct Load {
    count: usize,
    is_forwarded: bool,
    parts: Vec<Part>,
    /// The last part of each queue.
    open: BTreeMap<QueueId, usize>,
    routed: Routed,
    /// The first part is made this large, since it is mostly the only one.
    expected_bytes: usize,
}

/// One batch, which its queues share.
struct Part {
    queues: Vec<QueueId>,
    batch: Batch,
    has_keys: bool,
    bytes: Vec<u8>,
    /// The places of its messages in the load.
    places: Vec<usize>,
}

impl Load {
    pub(super) fn new(count: usize, is_forwarded: bool) -> Self {
        Self {
            count,
            is_forwarded,
            parts: Vec::new(),
            open: BTreeMap::new(),
            routed: Routed::default(),
            expected_bytes: 0,
        }
    }

    pub(super) fn of(consignments: impl Iterator<Item = Consignment>) -> Self {
        let mut load = Self::new(0, true);
        for Consignment { queue, batch, bytes, .. } in consignments {
            let places = Vec::from_iter(load.count..load.count + batch.count as usize);
            load.count += places.len();
            load.parts.push(Part { queues: vec![queue], batch, has_keys: false, bytes, places });
        }
        load
    }

    pub(super) fn add(
        &mut self,
        place: usize,
        queues: &[QueueId],
        Message { head, body }: Message,
        handling: Handling,
    ) {
        let Some(open) = queues.first().map(|first| self.open.get(first).copied()) else { return };
        let fits = |&index: &usize| {
            let Part { queues: own, batch, has_keys, .. } = &self.parts[index];
            (batch.persistent, *has_keys) == (handling.persistent, handling.has_key)
                && own == queues
                && queues.iter().all(|queue| self.open.get(queue) == Some(&index))
        };
        let index = open.filter(fits).unwrap_or_else(|| {
            let batch = Batch { persistent: handling.persistent, is_forwarded: self.is_forwarded, ..Batch::default() };
            self.open.extend(queues.iter().map(|&queue| (queue, self.parts.len())));
            self.parts.push(Part {
                queues: queues.to_vec(),
                batch,
                has_keys: handling.has_key,
                bytes: Vec::with_capacity(std::mem::take(&mut self.expected_bytes)),
                places: Vec::new(),
            });
            self.parts.len() - 1
        });
        let part = &mut self.parts[index];
        part.batch.count += 1;
        part.batch.has_deadlines |= handling.has_deadline;
        part.places.push(place);
        head.write(body.len(), &mut part.bytes);
        part.bytes.extend_from_slice(body);
    }

    fn requests(&self) -> usize {
        self.parts.iter().map(|part| part.queues.len()).sum()
    }
}

/// A publisher. Its owner bounds what it has sent and not yet seen confirmed, and heeds alarms.
pub struct Outlet {
    session: Session,
    client: Client,
    meter: Meter,
    /// For each load, the outcomes so far and the number of its requests that are unanswered.
    loads: VecDeque<(Vec<Published>, usize)>,
    first_load: u64,
    /// By ticket: the load, the queue and the places.
    parts: BTreeMap<u64, (u64, QueueId, Arc<[usize]>)>,
    last_ticket: u64,
}

impl Outlet {
    pub fn send(&mut self, load: Load) {
        let number = self.first_load + self.loads.len() as u64;
        self.loads.push_back((vec![Published::Unroutable; load.count], load.requests()));
        self.meter.routed = load.routed;
        self.meter.add(About::Client, Counter::Publish, load.count as u64);
        self.meter.add(About::Client, Counter::PublishToConfirm, load.count as u64);
        let mut requests = Vec::new();
        for Part { queues, batch, bytes, places, .. } in load.parts {
            let (batch, places) =
                (Batch { bytes: bytes.into_boxed_slice().into(), ..batch }, Arc::<[usize]>::from(places));
            for queue in queues {
                self.meter.add(About::Queue(queue), Counter::Publish, batch.count.into());
                self.last_ticket += 1;
                self.parts.insert(self.last_ticket, (number, queue, places.clone()));
                requests.push(Request::Publish { queue, ticket: self.last_ticket, batch: batch.clone() });
            }
        }
        self.client.send(requests);
        self.meter.flush();
    }

    /// What became of each message of the oldest load. It never returns while there is none, and is safe to cancel.
    pub async fn outcomes(&mut self) -> Result<Vec<Published>, Error> {
        loop {
            if let Some((outcomes, _)) = self.loads.pop_front_if(|(_, unanswered)| *unanswered == 0) {
                self.first_load += 1;
                self.count(&outcomes);
                return Ok(outcomes);
            }
            let Some(Event::Published { ticket, stored }) = self.client.recv().await else {
                return Err(failure("the node is stopping"));
            };
            let Some((load, queue, places)) = self.parts.remove(&ticket) else { continue };
            let (outcomes, unanswered) = &mut self.loads[(load - self.first_load) as usize];
            *unanswered -= 1;
            // A deleted queue confirms all that it is sent.
            if self.session.0.broker.topology().queue_by_id(queue).is_some() {
                for (index, &place) in places.iter().enumerate() {
                    let outcome = if index < stored as usize { Published::Stored } else { Published::Refused };
                    outcomes[place] = outcomes[place].max(outcome);
                }
            }
        }
    }

    fn count(&mut self, outcomes: &[Published]) {
        let count = |wanted| outcomes.iter().filter(|outcome| **outcome == wanted).count() as u64;
        self.meter.add(About::Client, Counter::Confirm, outcomes.len() as u64 - count(Published::Refused));
        self.meter.add(About::Client, Counter::Nack, count(Published::Refused));
        self.meter.add(About::Client, Counter::ReturnUnroutable, count(Published::Unroutable));
        self.meter.flush();
    }
}

impl Session {
    pub fn outlet(&self) -> Outlet {
        let (loads, parts) = Default::default();
        Outlet {
            session: self.clone(),
            client: self.0.broker.client(),
            meter: self.meter(),
            loads,
            first_load: 0,
            parts,
            last_ticket: 0,
        }
    }

    /// Checks and routes them as a channel would. If one is refused, so are all.
    pub fn load(&self, publications: &[Publication]) -> Result<Load, Error> {
        let is_topology_current = self.0.broker.is_topology_current();
        let topology = self.0.broker.topology();
        let (mut routes, mut load, mut route) =
            (Routes::new(&topology), Load::new(publications.len(), false), Vec::new());
        let stored_len = |it: &Publication| {
            Head { route: &[0; 2], envelope: &[], properties: it.properties }
                .stored_len(it.exchange.len() + it.key.len() + it.body.len())
        };
        load.expected_bytes = publications.iter().map(stored_len).sum();
        for (place, &Publication { exchange, key, properties, body }) in publications.iter().enumerate() {
            check_size("an exchange's name", exchange.len(), MAX_NAME_BYTES)?;
            check_size("a routing key", key.len(), MAX_NAME_BYTES)?;
            check_size("the message", body.len(), self.0.broker.house_rules().max_message_size)?;
            route.clear();
            put_short_string(exchange, &mut route);
            put_short_string(key, &mut route);
            let sent = Head { route: &route, envelope: &[], properties };
            let Admitted { queues, handling, amendment } = routes.admit(self, &sent, None)?;
            if queues.is_empty() && !is_topology_current {
                return Err(failure("cannot route the message: this node cannot reach a majority of the nodes"));
            }
            load.routed.add(handling.exchange, queues.len());
            let head = amendment.as_ref().map_or(sent, |amendment| amendment.apply(sent));
            let (undelayed, others) = queues.split_at(handling.undelayed as usize);
            load.add(place, undelayed, Message { head: Head { envelope: &[], ..head }, body }, handling);
            load.add(place, others, Message { head, body }, handling);
        }
        Ok(load)
    }

    /// Returns once every queue has confirmed. After an error for lack of time, the messages may still be stored.
    pub async fn store(&self, load: Load) -> Result<Vec<Published>, Error> {
        if self.0.broker.conditions().borrow().blocks_publishers() {
            return Err(failure("publishers are blocked by a memory or disk alarm"));
        }
        let mut outlet = self.outlet();
        outlet.send(load);
        let late = |_| failure("no confirm came in time; what was sent may still be stored");
        timeout(CONFIRM_WAIT, outlet.outcomes()).await.map_err(late)?
    }

    /// [`Self::load`] and [`Self::store`].
    pub async fn publish(&self, publications: &[Publication<'_>]) -> Result<Vec<Published>, Error> {
        self.store(self.load(publications)?).await
    }
}
