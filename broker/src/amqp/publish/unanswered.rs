//! The batches that a connection has accepted and the engine has not yet answered, and the bytes that they cost.

use foldhash::HashMap;

use super::Withheld;
use super::batcher::{Sealed, Sender};
use crate::amqp::limits::{REQUEST_COST, UNANSWERED_PUBLISHES};
use crate::engine::api::Request;
use crate::id_set::IdList;

/// A batch that all its queues have answered.
pub struct Receipt {
    pub sender: Sender,
    pub tags: IdList,
    count: u32,
    /// How many of its first messages every queue has stored.
    stored: u32,
    awaited: usize,
    cost: usize,
}

impl Receipt {
    /// The tags to ack and to nack. Messages from before `confirm.select` have none, so they are counted from the end.
    pub fn into_verdicts(self) -> (IdList, IdList) {
        if self.stored == self.count {
            return (self.tags, IdList::default());
        }
        let mut left = self.tags.count().saturating_sub((self.count - self.stored).into());
        let (mut acked, mut nacked) = (IdList::default(), IdList::default());
        for tags in self.tags.ranges() {
            let middle = tags.end.min(tags.start + left);
            left -= middle - tags.start;
            acked.push(tags.start..middle);
            nacked.push(middle..tags.end);
        }
        (acked, nacked)
    }
}

#[derive(Default)]
pub struct Unanswered {
    receipts: HashMap<u64, Receipt>,
    last_ticket: u64,
    cost: usize,
}

impl Unanswered {
    pub fn add(&mut self, Sealed { sender, queues, tags, batch }: Sealed, held: &mut Withheld) {
        self.last_ticket += 1;
        let (ticket, cost) = (self.last_ticket, batch.bytes.len() + queues.len() * REQUEST_COST);
        self.cost += cost;
        let count = batch.count;
        self.receipts.insert(ticket, Receipt { sender, tags, count, stored: count, awaited: queues.len(), cost });
        let copies = std::iter::repeat_n(batch, queues.len());
        held.add(queues.into_iter().zip(copies).map(|(queue, batch)| Request::Publish { queue, ticket, batch }), cost);
    }

    /// The number of requests, withheld ones included.
    pub fn awaited(&self) -> usize {
        self.receipts.values().map(|receipt| receipt.awaited).sum()
    }

    pub fn answer(&mut self, ticket: u64, stored: u32) -> Option<Receipt> {
        let receipt = self.receipts.get_mut(&ticket)?;
        receipt.stored = receipt.stored.min(stored);
        receipt.awaited -= 1;
        if receipt.awaited > 0 {
            return None;
        }
        self.cost -= receipt.cost;
        let receipt = self.receipts.remove(&ticket);
        if self.receipts.is_empty() {
            self.receipts.shrink_to(4);
        }
        receipt
    }

    pub fn is_empty(&self) -> bool {
        self.receipts.is_empty()
    }

    /// More than small messages can add up to.
    pub fn is_bulky(&self) -> bool {
        self.cost > 2 * UNANSWERED_PUBLISHES
    }

    pub fn has_room(&self) -> bool {
        self.cost < UNANSWERED_PUBLISHES
    }
}
