//! The batches that a connection has accepted and the engine has not yet answered, and the bytes that they cost.

use foldhash::HashMap;

use super::batcher::{Sealed, Sender};
use crate::amqp::limits::UNANSWERED_PUBLISHES;
use crate::engine::api::Request;
use crate::id_set::IdList;

/// What a request is taken to cost beside its messages, so that tiny batches are bounded too.
const REQUEST_COST: usize = 256;

/// A batch that all its queues have answered.
pub struct Receipt {
    pub sender: Sender,
    pub tags: IdList,
    pub stored: bool,
    awaited: usize,
    cost: usize,
}

#[derive(Default)]
pub struct Unanswered {
    /// Not yet given to the engine. They stay here during a disk alarm.
    held: Vec<Request>,
    receipts: HashMap<u64, Receipt>,
    last_ticket: u64,
    cost: usize,
}

impl Unanswered {
    pub fn add(&mut self, Sealed { sender, queues, tags, batch }: Sealed) {
        self.last_ticket += 1;
        let (ticket, cost) = (self.last_ticket, batch.bytes.len() + queues.len() * REQUEST_COST);
        self.cost += cost;
        self.receipts.insert(ticket, Receipt { sender, tags, stored: true, awaited: queues.len(), cost });
        let copies = std::iter::repeat_n(batch, queues.len());
        self.held.extend(queues.into_iter().zip(copies).map(|(queue, batch)| Request::Publish {
            queue,
            ticket,
            batch,
        }));
    }

    pub fn release(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.held)
    }

    pub fn answer(&mut self, ticket: u64, stored: bool) -> Option<Receipt> {
        let receipt = self.receipts.get_mut(&ticket)?;
        receipt.stored &= stored;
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

    pub fn has_room(&self) -> bool {
        self.cost < UNANSWERED_PUBLISHES
    }
}
