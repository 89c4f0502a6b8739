//! The batches that a handle has been given and the queue has not yet made safe.

use std::collections::VecDeque;

use super::Session;
use crate::engine::Context;
use crate::ids::ClientId;
use crate::message::Batch;
use crate::queue::note::{self, Ask};

/// How much may be on its way to the leader or in its log uncommitted. This is the queue's credit on the link.
const WINDOW: usize = 4 << 20;
/// Each client bounds its own publishes, but those of clients that have left stay. Without a leader they would pile up.
const MOST_WAITING: usize = 256 << 20;
const BATCH_OVERHEAD: usize = 128;

struct Publish {
    client: ClientId,
    ticket: u64,
    number: u64,
    is_repeat: bool,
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

    pub fn add(&mut self, client: ClientId, ticket: u64, batch: Batch, is_repeat: bool, context: &Context) {
        if self.waiting.is_empty() {
            self.last_stored_at = context.host.now;
        }
        let is_stuck = self.waiting_bytes > MOST_WAITING && self.last_stored_at + super::PATIENCE < context.host.now;
        let is_accepted = !is_stuck && context.liveness.disks_can_take(batch.bytes.len());
        self.last_number += 1;
        let publish =
            Publish { client, ticket, number: self.last_number, is_repeat, batch: is_accepted.then_some(batch) };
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
                let (number, is_repeat, answered_below) = (publish.number, publish.is_repeat, self.first_unanswered());
                let publish = note::Publish { number, answered_below, is_repeat, batch };
                session.ask(Ask::Publish(publish), context);
            }
            self.sent += 1;
            self.sent_bytes += publish.cost();
        }
    }

    pub fn on_stored(&mut self, through: u64, refusals: &[(u64, u32)], context: &mut Context) {
        self.last_stored_at = context.host.now;
        let accepted =
            |number| refusals.binary_search_by_key(&number, |refusal| refusal.0).ok().map(|at| refusals[at].1);
        self.answer_while(
            |publish| publish.number <= through,
            |number, count| Some(accepted(number).unwrap_or(count)),
            context,
        );
    }

    pub fn fail(&mut self, context: &mut Context) {
        self.answer_while(|_| true, |_, _| None, context);
    }

    pub fn answer_refused(&mut self, context: &mut Context) {
        self.answer_while(|publish| publish.batch.is_none(), |_, _| None, context);
    }

    /// `stored` says how many of a batch's messages the queue took, if it has judged them.
    fn answer_while(
        &mut self,
        is_due: impl Fn(&Publish) -> bool,
        stored: impl Fn(u64, u32) -> Option<u32>,
        context: &mut Context,
    ) {
        while let Some(publish) = self.waiting.pop_front_if(|publish| is_due(publish)) {
            self.waiting_bytes -= publish.cost();
            if self.sent > 0 {
                self.sent -= 1;
                self.sent_bytes -= publish.cost();
            }
            let stored = publish.batch.and_then(|batch| stored(publish.number, batch.count));
            context.answer_publish(publish.client, publish.ticket, stored);
        }
        if self.waiting.is_empty() {
            self.waiting.shrink_to(64);
        }
    }
}
