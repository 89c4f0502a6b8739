//! The checker: what was sent, what was confirmed, and what arrived where and in which order.

use std::ops::Range;

use anyhow::{Result, ensure};
use rangemap::RangeSet;
use serde::Serialize;

use super::body::Stamp;
use super::plan::Shape;
use super::seen::Seen;

/// Totals since the start of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub published: u64,
    pub confirmed: u64,
    pub nacked: u64,
    /// A message counts once for each queue that it reaches.
    pub delivered: u64,
    pub out_of_order: u64,
    /// Allowed after a fault.
    pub redelivered_duplicates: u64,
    pub unflagged_duplicates: u64,
    /// Of the wrong size, content or stream offset, or in a queue that it was not sent to.
    pub damaged: u64,
}

pub struct Ledger {
    shape: Shape,
    accounts: Vec<Account>,
    /// For each consumer and publisher, the highest sequence number delivered.
    newest: Vec<u64>,
    counts: Counts,
}

/// One publisher's messages.
#[derive(Clone, Default)]
struct Account {
    sent: u64,
    answered: Seen,
    answered_count: u64,
    nacked: RangeSet<u64>,
    /// For each queue that the publisher reaches.
    arrived: Vec<Seen>,
}

/// A consumer as the ledger knows it.
#[derive(Clone, Copy)]
pub struct Recipient {
    consumer: usize,
    queue: usize,
    has_rivals: bool,
}

impl Ledger {
    pub fn new(shape: Shape) -> Self {
        let account = Account { arrived: vec![Seen::default(); shape.copies()], ..Account::default() };
        let newest = vec![0; shape.consumers * shape.publishers];
        Self { shape, accounts: vec![account; shape.publishers], newest, counts: Counts::default() }
    }

    pub fn recipient(&self, consumer: usize) -> Recipient {
        let queue = self.shape.queue_of(consumer);
        Recipient { consumer, queue, has_rivals: queue + self.shape.queues < self.shape.consumers }
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn sent(&self, publisher: usize) -> u64 {
        self.accounts[publisher].sent
    }

    pub fn unconfirmed(&self, publisher: usize) -> u64 {
        let account = &self.accounts[publisher];
        account.sent - account.answered_count
    }

    /// How far a publisher is ahead of its slowest queue. What was lost or nacked does not hold it back.
    pub fn lead(&self, publisher: usize) -> u64 {
        let account = &self.accounts[publisher];
        let slowest = account.arrived.iter().map(Seen::end).min().unwrap_or_default();
        account.sent - slowest.max(account.nacked.last().map_or(0, |range| range.end))
    }

    pub fn record_sent(&mut self, publisher: usize, count: u64) {
        self.accounts[publisher].sent += count;
        self.counts.published += count;
    }

    /// A `basic.ack` if `accepted`, or else a `basic.nack`. Tags start at 1.
    pub fn record_answer(&mut self, publisher: usize, tag: u64, multiple: bool, accepted: bool) -> Result<()> {
        let Account { sent, answered, answered_count, nacked, .. } = &mut self.accounts[publisher];
        let tag = if multiple && tag == 0 { *sent } else { tag };
        ensure!((1..=*sent).contains(&tag), "the broker answered publish {tag}, but only {sent} were sent");
        let mut settle = |range: Range<u64>| {
            let total = if accepted { &mut self.counts.confirmed } else { &mut self.counts.nacked };
            *total += range.end - range.start;
            *answered_count += range.end - range.start;
            if !accepted {
                nacked.insert(range);
            }
        };
        if multiple {
            answered.absent_below(tag).for_each(settle);
            answered.insert_all_below(tag);
        } else {
            ensure!(answered.insert(tag - 1), "the broker answered publish {tag} twice");
            settle(tag - 1..tag);
        }
        Ok(())
    }

    /// Whether this is a sound message's first arrival in its queue. A damaged body has no stamp.
    #[inline]
    pub fn record_delivery(&mut self, to: Recipient, stamp: Option<Stamp>, redelivered: bool) -> bool {
        let Some((stamp, arrived)) = stamp.and_then(|stamp| Some((stamp, self.arrivals(stamp, to.queue)?))) else {
            self.counts.damaged += 1;
            return false;
        };
        if !arrived.insert(stamp.sequence) {
            self.counts.redelivered_duplicates += u64::from(redelivered);
            self.counts.unflagged_duplicates += u64::from(!redelivered);
            return false;
        }
        self.counts.delivered += 1;
        let newest = &mut self.newest[to.consumer * self.shape.publishers + stamp.publisher as usize];
        if stamp.sequence >= *newest {
            *newest = stamp.sequence;
        } else if !(redelivered && to.has_rivals) {
            // Only a message that was first meant for a rival may fairly come late.
            self.counts.out_of_order += 1;
        }
        true
    }

    /// `None` if no such message was sent to that queue.
    #[inline]
    fn arrivals(&mut self, stamp: Stamp, queue: usize) -> Option<&mut Seen> {
        let publisher = usize::try_from(stamp.publisher).ok()?;
        let account = self.accounts.get_mut(publisher).filter(|account| stamp.sequence < account.sent)?;
        if self.shape.broadcast {
            account.arrived.get_mut(queue)
        } else {
            account.arrived.first_mut().filter(|_| publisher == queue || self.shape.queue_of(publisher) == queue)
        }
    }

    /// How many deliveries are still owed: one from each queue for every message that was sent and not nacked.
    pub fn owed(&self) -> u64 {
        let mut owed = 0;
        for account in &self.accounts {
            for absent in account.arrived.iter().flat_map(|arrived| arrived.absent_below(account.sent)) {
                owed += account.nacked.gaps(&absent).map(|range| range.end - range.start).sum::<u64>();
            }
        }
        owed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SINGLE: Shape = Shape { publishers: 1, queues: 1, consumers: 1, broadcast: false };
    const CLEAN: Counts = Counts {
        published: 5,
        confirmed: 0,
        nacked: 0,
        delivered: 5,
        out_of_order: 0,
        redelivered_duplicates: 0,
        unflagged_duplicates: 0,
        damaged: 0,
    };

    fn five_sent(shape: Shape) -> Ledger {
        let mut ledger = Ledger::new(shape);
        ledger.record_sent(0, 5);
        ledger
    }

    /// Delivers the first publisher's messages, written as in `0 1r 2`, where `r` is the redelivered flag.
    fn deliver(ledger: &mut Ledger, consumer: usize, script: &str) {
        for word in script.split(' ') {
            let stamp =
                word.trim_end_matches('r').parse().ok().map(|sequence| Stamp { publisher: 0, sequence, due: 0 });
            ledger.record_delivery(ledger.recipient(consumer), stamp, word.ends_with('r'));
        }
    }

    fn judge(script: &str) -> (Counts, u64) {
        let mut ledger = five_sent(SINGLE);
        deliver(&mut ledger, 0, script);
        (ledger.counts(), ledger.owed())
    }

    #[test]
    fn messages_in_order_pass() {
        assert_eq!(judge("0 1 2 3r 4"), (CLEAN, 0));
    }

    #[test]
    fn loss_is_caught_at_the_start_in_the_middle_and_at_the_end() {
        for script in ["2 3 4", "0 2 4", "0 1 2"] {
            assert_eq!(judge(script), (Counts { delivered: 3, ..CLEAN }, 2), "{script}");
        }
    }

    #[test]
    fn reordering_is_caught_even_when_flagged() {
        assert_eq!(judge("0 3 1 2r 4"), (Counts { out_of_order: 2, ..CLEAN }, 0));
    }

    #[test]
    fn duplicates_are_told_apart_by_their_flag_and_hide_no_loss() {
        assert_eq!(judge("0 1 2 1r 2r 3 4"), (Counts { redelivered_duplicates: 2, ..CLEAN }, 0));
        assert_eq!(judge("0 1 1 3 4"), (Counts { unflagged_duplicates: 1, delivered: 4, ..CLEAN }, 1));
    }

    #[test]
    fn damaged_invented_and_misrouted_messages_are_caught() {
        assert_eq!(judge("0 1 ? 3 4 5"), (Counts { damaged: 2, delivered: 4, ..CLEAN }, 1));
        let mut ledger = five_sent(Shape { publishers: 2, queues: 2, consumers: 2, broadcast: false });
        deliver(&mut ledger, 1, "0");
        assert_eq!(ledger.counts(), Counts { damaged: 1, delivered: 0, ..CLEAN });
    }

    #[test]
    fn rival_consumers_are_each_held_to_their_own_order() {
        let mut ledger = five_sent(Shape { consumers: 2, ..SINGLE });
        deliver(&mut ledger, 0, "4 1r");
        deliver(&mut ledger, 1, "0 3");
        assert_eq!((ledger.counts().out_of_order, ledger.owed()), (0, 1));
        deliver(&mut ledger, 1, "2 4");
        assert_eq!(ledger.counts(), Counts { out_of_order: 1, unflagged_duplicates: 1, ..CLEAN });
    }

    #[test]
    fn a_broadcast_is_owed_to_every_queue_and_waits_for_the_slowest() {
        let mut ledger = five_sent(Shape { queues: 2, consumers: 2, broadcast: true, ..SINGLE });
        deliver(&mut ledger, 0, "0 1 2 3 4");
        deliver(&mut ledger, 1, "0 1");
        assert_eq!((ledger.owed(), ledger.lead(0)), (3, 3));
    }

    #[test]
    fn answers_come_in_any_order_and_nacked_messages_are_not_owed() {
        let mut ledger = five_sent(SINGLE);
        ledger.record_answer(0, 2, false, true).unwrap();
        ledger.record_answer(0, 3, true, false).unwrap();
        assert_eq!((ledger.unconfirmed(0), ledger.lead(0)), (2, 2));
        ledger.record_answer(0, 5, true, true).unwrap();
        deliver(&mut ledger, 0, "0 3 4");
        assert_eq!(ledger.counts(), Counts { confirmed: 3, nacked: 2, delivered: 3, ..CLEAN });
        assert_eq!((ledger.unconfirmed(0), ledger.owed()), (0, 1));
    }

    #[test]
    fn an_answer_to_nothing_is_an_error() {
        let mut ledger = five_sent(SINGLE);
        ledger.record_answer(0, 1, false, true).unwrap();
        for tag in [0, 1, 6] {
            assert!(ledger.record_answer(0, tag, false, true).is_err(), "{tag}");
        }
    }
}
