//! Takes dead letters to the queues that their exchange routes them to, and tells their source when all have confirmed.

use std::collections::{BTreeMap, VecDeque};

use leveret_cluster::raft::Millis;

use super::Engine;
use super::sorting::{must_arrive, sort};
use crate::ids::{ClientId, QueueId};
use crate::message::{self, Batch};
use crate::queue::{Arrived, DeadLetters, Overflow, Rules};

/// The courier's name as a publisher. Real clients count from 1.
pub const COURIER: ClientId = ClientId(0);
const RETRY_AFTER: Millis = 250;

/// The answer to one of the courier's publishes.
pub struct Receipt {
    pub ticket: u64,
    pub stored: u32,
    /// The target was reached, so the rest was refused by its length limit.
    pub is_judged: bool,
}

/// One batch for one target.
struct Letter {
    /// Its place among the letters of its [`Round`].
    number: u64,
    errand: u64,
    source: QueueId,
    target: QueueId,
    batch: Batch,
    is_repeat: bool,
}

/// The letters from one queue to another, which must arrive in order.
#[derive(Default)]
struct Round {
    waiting: BTreeMap<u64, Letter>,
    under_way: usize,
    /// One has failed, and nothing goes until it is tried again.
    is_paused: bool,
}

struct Errand {
    source: QueueId,
    arrived: Arrived,
    unconfirmed: usize,
}

enum Retry {
    Route(DeadLetters),
    /// The round from the first queue to the second.
    Send((QueueId, QueueId)),
}

#[derive(Default)]
pub struct Courier {
    errands: BTreeMap<u64, Errand>,
    rounds: BTreeMap<(QueueId, QueueId), Round>,
    /// By ticket.
    sent: BTreeMap<u64, Letter>,
    retries: VecDeque<(Millis, Retry)>,
    last_number: u64,
}

impl Courier {
    pub fn deadline(&self) -> Option<Millis> {
        self.retries.front().map(|&(due, _)| due)
    }

    fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

impl Engine {
    pub(super) fn run_courier(&mut self) {
        let now = self.context.host.now;
        while let Some((_, retry)) = self.courier.retries.pop_front_if(|(due, _)| *due <= now) {
            match retry {
                Retry::Route(letters) => self.route_dead_letters(letters),
                Retry::Send(ends) => {
                    self.courier.rounds.entry(ends).or_default().is_paused = false;
                    self.send_letters(ends);
                }
            }
        }
        std::mem::take(&mut self.context.dead_letters).into_iter().for_each(|letters| self.route_dead_letters(letters));
        std::mem::take(&mut self.context.receipts).into_iter().for_each(|receipt| self.on_receipt(receipt));
    }

    fn retry_later(&mut self, retry: Retry) {
        self.courier.retries.push_back((self.context.host.now + RETRY_AFTER, retry));
    }

    /// Another leader sends them again, so this node may as well stop trying.
    fn still_leads(&mut self, source: QueueId, term: u64) -> bool {
        self.queues.replica(source).is_some_and(|replica| replica.leads_in(term))
    }

    fn route_dead_letters(&mut self, letters: DeadLetters) {
        if !self.still_leads(letters.source, letters.term) {
            return;
        }
        let topology = self.metadata.topology();
        let Some(source) = topology.queue_by_id(letters.source) else { return };
        let sorted = sort(&letters, source, topology, self.context.host.now);
        if sorted.unroutable > 0 && !self.metadata.is_current() {
            return self.retry_later(Retry::Route(letters));
        }
        sorted.kept.into_iter().for_each(|run| self.retry_later(Retry::Route(DeadLetters { run, ..letters })));
        let (errand, is_repeat) = (self.courier.new_number(), letters.is_repeat);
        let arrived =
            Arrived { term: letters.term, ids: sorted.ids, bytes: sorted.bytes, unroutable: sorted.unroutable };
        self.courier
            .errands
            .insert(errand, Errand { source: letters.source, arrived, unconfirmed: 1 + sorted.batches.len() });
        for (target, batch, bytes) in sorted.batches {
            let batch = Batch { bytes: bytes.into_boxed_slice().into(), ..batch };
            let (number, source) = (self.courier.new_number(), letters.source);
            let round = self.courier.rounds.entry((source, target)).or_default();
            round.waiting.insert(number, Letter { number, errand, source, target, batch, is_repeat });
            self.send_letters((source, target));
        }
        self.count_down(errand);
    }

    fn rules_of(&self, queue: QueueId) -> Option<Rules> {
        self.metadata.topology().queue_by_id(queue).map(|def| Rules::of(def))
    }

    fn send_letters(&mut self, ends: (QueueId, QueueId)) {
        let Some(mut round) = self.courier.rounds.remove(&ends) else { return };
        // A target that may refuse one letter could otherwise take the next.
        let is_choosy = self.rules_of(ends.1).is_some_and(|rules| rules.refuses_when_full());
        while !round.is_paused
            && (round.under_way == 0 || !is_choosy)
            && let Some((_, letter)) = round.waiting.pop_first()
        {
            round.under_way += usize::from(self.send_letter(letter));
        }
        if round.is_paused || round.under_way > 0 {
            self.courier.rounds.insert(ends, round);
        }
    }

    /// False if it is no longer this node's to send.
    fn send_letter(&mut self, letter: Letter) -> bool {
        let Some(errand) = self.courier.errands.get(&letter.errand) else { return false };
        if !self.still_leads(errand.source, errand.arrived.term) {
            self.courier.errands.remove(&letter.errand);
            return false;
        }
        let (ticket, batch, is_repeat) = (self.courier.new_number(), letter.batch.clone(), letter.is_repeat);
        self.with_handle(letter.target, |handle, context| handle.publish(COURIER, ticket, batch, is_repeat, context));
        self.courier.sent.insert(ticket, letter);
        true
    }

    fn on_receipt(&mut self, Receipt { ticket, mut stored, is_judged }: Receipt) {
        let Some(mut letter) = self.courier.sent.remove(&ticket) else { return };
        let (ends, is_short) = ((letter.source, letter.target), stored < letter.batch.count);
        let mut must_wait = is_short;
        if let Some(rules) = (is_short && is_judged).then(|| self.rules_of(letter.target)).flatten() {
            let refused = message::messages(&letter.batch.bytes).nth(stored as usize);
            let source = self.metadata.topology().queue_by_id(letter.source);
            if rules.overflow == Overflow::RefuseAndDeadLetter {
                (stored, must_wait) = (letter.batch.count, false);
            } else if refused.is_some_and(|refused| rules.never_takes(refused.body.len()))
                && !source.is_some_and(|source| must_arrive(source))
            {
                // The target has counted it.
                (stored, must_wait) = (stored + 1, false);
            }
        }
        let round = self.courier.rounds.entry(ends).or_default();
        round.under_way -= 1;
        let has_paused = must_wait && !std::mem::replace(&mut round.is_paused, true);
        if stored == letter.batch.count {
            self.count_down(letter.errand);
        } else {
            let (_, offset) = message::skip(&letter.batch.bytes, 0, stored.into(), usize::MAX);
            (letter.batch.count, letter.batch.bytes) =
                (letter.batch.count - stored, letter.batch.bytes.slice(offset..));
            // A target that could not be reached may have stored them all the same.
            letter.is_repeat |= !is_judged;
            round.waiting.insert(letter.number, letter);
        }
        if has_paused {
            self.retry_later(Retry::Send(ends));
        }
        self.send_letters(ends);
    }

    fn count_down(&mut self, number: u64) {
        let Some(errand) = self.courier.errands.get_mut(&number) else { return };
        errand.unconfirmed -= 1;
        if errand.unconfirmed == 0
            && let Some(Errand { source, arrived, .. }) = self.courier.errands.remove(&number)
            && !arrived.ids.is_empty()
            && let Some(replica) = self.queues.replica(source)
        {
            replica.on_arrived(arrived);
        }
    }
}
