//! Takes messages out of the queue when their time or the queue's room has run out, or they have come back too often.

use std::collections::BTreeMap;

use leveret_cluster::raft::Millis;

use super::deliver::Read;
use super::intake::COARSEST_DUE;
use super::{Leader, Queue};
use crate::engine::api::{Reason, Settlement};
use crate::id_set::IdList;
use crate::ids::NodeId;
use crate::message::{self, Run};
use crate::queue::machine::{Command, deadline};
use crate::queue::rules::Overflow;

/// How much is read at once only to learn its size.
const WEIGHED_AT_ONCE: usize = 256 << 10;

impl Leader {
    pub(super) fn forget(&mut self, ids: &IdList) {
        self.dispatcher.remove(ids);
        if !self.returns.is_empty() {
            ids.ranges().for_each(|ids| self.returns.extract_if(ids, |_, _| true).for_each(drop));
        }
    }

    pub(super) fn drop_messages(&mut self, reason: Reason, ids: IdList) {
        self.forget(&ids);
        let is_death = matches!(reason, Reason::Expired | Reason::MaxLength | Reason::Rejected | Reason::DeliveryLimit);
        self.agenda.drop_now(reason, ids, is_death && self.rules.dead_letters);
    }

    pub(super) fn drop_run(&mut self, reason: Reason, run: &Run) {
        self.dispatcher.ready.take_run(run);
        self.drop_messages(reason, run.ids().into());
    }

    pub(super) fn weigh(&mut self, queue: &mut Queue) {
        while let Some(unweighed) = self.dispatcher.ready.unweighed()
            && let Some(ids) = unweighed.first()
        {
            queue.contents.stores.gather_if_scattered(self.queue, unweighed, queue.context);
            match self.read(ids, WEIGHED_AT_ONCE, queue) {
                Read::Run(run) => self.dispatcher.ready.weigh(&run),
                Read::Dropped => {}
                Read::Later => return,
            }
        }
    }

    /// Returns false if some are left, because the disk has yet to say what they weigh.
    pub(super) fn drop_expired(&mut self, queue: &mut Queue) -> bool {
        while let Some(ids) = self.dispatcher.expired().first() {
            if self.dispatcher.ready.bytes().is_none() {
                self.drop_messages(Reason::Expired, self.dispatcher.expired().to_list());
                continue;
            }
            queue.contents.stores.gather_if_scattered(self.queue, self.dispatcher.expired(), queue.context);
            match self.read(ids, WEIGHED_AT_ONCE, queue) {
                Read::Run(run) => self.drop_run(Reason::Expired, &run),
                Read::Dropped => {}
                Read::Later => return false,
            }
        }
        true
    }

    pub(super) fn drop_head(&mut self, queue: &mut Queue) {
        let excess = |have: u64, most: Option<u64>| most.map_or(0, |most| have.saturating_sub(most));
        while self.rules.overflow == Overflow::DropHead
            && let Some(mut ids) = self.dispatcher.ready.ids().first()
        {
            let ready = &self.dispatcher.ready;
            let too_many = excess(ready.ids().count(), self.rules.max_length);
            let mut too_heavy = excess(ready.bytes().unwrap_or(0), self.rules.max_bytes);
            if too_many == 0 && too_heavy == 0 {
                return;
            }
            if too_many > 0 {
                ids.end = ids.end.min(ids.start + too_many);
            }
            if ready.bytes().is_none() {
                self.drop_messages(Reason::MaxLength, ids.into());
                continue;
            }
            let run = match self.read(ids, WEIGHED_AT_ONCE, queue) {
                Read::Run(run) => run,
                Read::Dropped => continue,
                Read::Later => return,
            };
            let in_excess = message::messages(&run.bytes).take_while(|message| {
                let must_go = too_many > 0 || too_heavy > 0;
                too_heavy = too_heavy.saturating_sub(message.body.len() as u64);
                must_go
            });
            let ids = run.first..run.first + in_excess.count() as u64;
            message::parts(&run, [ids].into_iter()).for_each(|run| self.drop_run(Reason::MaxLength, &run));
        }
    }

    /// Gives each message that a node hands back its next place: ready, delayed for a retry, or dead.
    pub(super) fn put_back(&mut self, node: NodeId, ids: &IdList, how: Settlement, now: Millis, due_to_log: Millis) {
        let ids = self.dispatcher.take_back(node, ids);
        if how != Settlement::Unseen {
            ids.ranges().for_each(|ids| self.dispatcher.flag(ids));
        }
        if how == Settlement::Unseen || !self.rules.counts_deliveries {
            return ids.ranges().for_each(|ids| self.dispatcher.make_ready(ids));
        }
        let (mut spent, mut by_due) = (IdList::default(), BTreeMap::<_, IdList>::new());
        for id in ids.ranges().flatten() {
            let count = self.returns.entry(id).or_default();
            *count = count.saturating_add(1);
            if self.rules.delivery_limit.is_some_and(|limit| u64::from(*count) > limit) {
                spent.push(id..id + 1);
            } else {
                let delay = self.rules.retry.and_then(|retry| retry.delay(how, *count));
                by_due.entry(delay.map(|delay| deadline(now, delay, COARSEST_DUE))).or_default().push(id..id + 1);
            }
        }
        if !spent.is_empty() {
            self.drop_messages(Reason::DeliveryLimit, spent);
        }
        for (due, ids) in by_due {
            match due {
                None => ids.ranges().for_each(|ids| self.dispatcher.make_ready(ids)),
                Some(_) => ids.ranges().for_each(|ids| self.dispatcher.delay(ids)),
            }
            self.agenda.add(Command::Returned { ids, due }, due_to_log);
        }
    }
}
