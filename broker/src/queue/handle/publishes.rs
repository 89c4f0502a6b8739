//! The batches that a handle has been given and the queue has not yet made safe.

use std::collections::VecDeque;

use super::Session;
use crate::engine::Context;
use crate::engine::api::Event;
use crate::ids::ClientId;
use crate::message::Batch;
use crate::queue::note::Ask;

/// How much may be on its way to the leader or in its log uncommitted. This is the queue's credit on the link.
const WINDOW: usize = 4 << 20;
/// Each client bounds its own publishes, but those of clients that have left stay. Without a leader they would pile up.
const MOST_WAITING: usize = 256 << 20;
const BATCH_OVERHEAD: usize = 128;

struct Publish {
    client: ClientId,
    ticket: u64,
    number: u64,
    /// `None` if it is refused, and only waits for its turn to be answered.
    batch: Option<Batch>,
}

impl Publish {
    fn cost(&self) -> usize {
        self.batch.as_ref().map_or(0, |batch| BATCH_OVERHEAD + batch.bytes.len())
    }
}

#[derive(Default)]
pub struct Publishes {
    waiting: VecDeque<Publish>,
    waiting_bytes: usize,
    /// How many of them the present session has been sent.
    sent: usize,
    sent_bytes: usize,
    last_number: u64,
    last_stored_at: u64,
}

impl Publishes {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn first_unanswered(&self) -> u64 {
        self.waiting.front().map_or(u64::MAX, |publish| publish.number)
    }

    pub fn last_of(&self, client: ClientId) -> Option<u64> {
        self.waiting.iter().rev().find(|publish| publish.client == client).map(|publish| publish.number)
    }

    pub fn add(&mut self, client: ClientId, ticket: u64, batch: Batch, context: &Context) {
        if self.waiting.is_empty() {
            self.last_stored_at = context.host.now;
        }
        let is_stuck = self.waiting_bytes > MOST_WAITING && self.last_stored_at + super::PATIENCE < context.host.now;
        let is_accepted = !is_stuck && context.liveness.disks_can_take(batch.bytes.len());
        self.last_number += 1;
        let publish = Publish { client, ticket, number: self.last_number, batch: is_accepted.then_some(batch) };
        self.waiting_bytes += publish.cost();
        self.waiting.push_back(publish);
    }

    pub fn begin_again(&mut self) {
        (self.sent, self.sent_bytes) = (0, 0);
    }

    pub fn send(&mut self, session: Session, context: &mut Context) {
        while self.sent_bytes < WINDOW
            && let Some(publish) = self.waiting.get(self.sent)
        {
            if let Some(batch) = publish.batch.clone() {
                session.ask(Ask::Publish { number: publish.number, batch }, context);
            }
            self.sent += 1;
            self.sent_bytes += publish.cost();
        }
    }

    pub fn answer_through(&mut self, number: u64, stored: bool, context: &mut Context) {
        self.last_stored_at = context.host.now;
        self.answer_while(|publish| publish.number <= number, stored, context);
    }

    pub fn answer_refused(&mut self, context: &mut Context) {
        self.answer_while(|publish| publish.batch.is_none(), false, context);
    }

    fn answer_while(&mut self, is_due: impl Fn(&Publish) -> bool, stored: bool, context: &mut Context) {
        while let Some(publish) = self.waiting.pop_front_if(|publish| is_due(publish)) {
            self.waiting_bytes -= publish.cost();
            if self.sent > 0 {
                self.sent -= 1;
                self.sent_bytes -= publish.cost();
            }
            let stored = stored && publish.batch.is_some();
            context.tell(publish.client, Event::Published { ticket: publish.ticket, stored });
        }
        if self.waiting.is_empty() {
            self.waiting.shrink_to(64);
        }
    }
}
