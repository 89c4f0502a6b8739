//! Messages that have been checked, routed and batched for an [`Outlet`](super::Outlet).

use std::collections::BTreeMap;

use leveret_protocol::hot::Route;

use super::{Admitted, Consignment, Handling, MAX_NAME_BYTES, Routes, Session, check_size, failure};
use crate::Error;
use crate::ids::QueueId;
use crate::message::{Batch, Head, Message};
use crate::registry::Routed;

#[derive(Clone, Copy)]
pub struct Publication<'a> {
    pub exchange: &'a [u8],
    pub key: &'a [u8],
    /// As in a content header.
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

pub struct Load {
    pub(super) count: usize,
    is_forwarded: bool,
    pub(super) parts: Vec<Part>,
    /// The last part of each queue.
    open: BTreeMap<QueueId, usize>,
    pub(super) routed: Routed,
    /// The first part is made this large, since it is mostly the only one.
    expected_bytes: usize,
}

/// One batch, which its queues share.
pub(super) struct Part {
    pub(super) queues: Vec<QueueId>,
    pub(super) batch: Batch,
    has_keys: bool,
    pub(super) bytes: Vec<u8>,
    /// The places of its messages in the load.
    pub(super) places: Vec<usize>,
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

    pub(super) fn add(&mut self, place: usize, queues: &[QueueId], message: Message, handling: Handling) {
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
        message.write(&mut part.bytes);
    }

    pub(super) fn requests(&self) -> usize {
        self.parts.iter().map(|part| part.queues.len()).sum()
    }
}

impl Session {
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
            let sent = Head { route: Route::encode(exchange, key, &mut route).0, envelope: &[], properties };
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
}
