//! Hands the queue's dead letters to the engine's courier, a window at a time, and removes those that have arrived.

use std::collections::BTreeMap;
use std::ops::Range;

use super::deliver::Read;
use super::{Leader, Queue};
use crate::engine::api::Reason;
use crate::id_set::{IdList, IdSet};
use crate::ids::QueueId;
use crate::message::Run;
use crate::queue::lane::lane_of;
use crate::queue::machine::{Command, Machine};

const WINDOW: usize = 1 << 20;
const AT_ONCE: usize = 64 << 10;

pub struct DeadLetters {
    pub source: QueueId,
    /// Of the source's leader that sent them.
    pub term: u64,
    pub reason: Reason,
    pub run: Run,
    /// An earlier leader may have sent them too.
    pub is_repeat: bool,
}

/// Dead letters that every target has confirmed.
pub struct Arrived {
    pub term: u64,
    pub ids: IdList,
    /// Their share of the window.
    pub bytes: usize,
    /// How many of them had no target.
    pub unroutable: u64,
}

pub struct Outbox {
    /// Not yet handed over, by reason and by whether they are inherited.
    waiting: BTreeMap<(Reason, bool), IdSet>,
    bytes_under_way: usize,
    /// The point of the log at which the last ones were proposed.
    pub proposed_at: u64,
}

impl Outbox {
    pub fn new(machine: &Machine) -> Self {
        Self {
            waiting: machine.outbox.iter().map(|(&reason, ids)| ((reason, true), ids.clone())).collect(),
            bytes_under_way: 0,
            proposed_at: 0,
        }
    }

    pub fn add(&mut self, reason: Reason, ids: Range<u64>) {
        self.waiting.entry((reason, false)).or_default().insert(ids);
    }

    pub fn forget(&mut self, ids: &IdList) {
        self.waiting.values_mut().for_each(|waiting| waiting.remove_all(ids));
    }
}

impl Leader {
    pub(super) fn send_dead_letters(&mut self, queue: &mut Queue) {
        // The oldest first, so that the inherited ones go before those that died after them.
        while self.outbox.bytes_under_way < WINDOW
            && let Some((&(reason, is_repeat), ids, waiting)) = self
                .outbox
                .waiting
                .iter()
                .filter_map(|(key, ids)| Some((key, ids.first()?, ids)))
                .min_by_key(|it| it.1.start)
        {
            // After a fault, one node may have acknowledged what another rejected.
            let live = queue.contents.machine.live.within(ids.clone()).next().unwrap_or(ids.end..ids.end);
            if live.start > ids.start {
                self.outbox.forget(&(ids.start..live.start).into());
                continue;
            }
            queue.contents.stores.gather_if_scattered(self.queue, waiting, queue.context);
            match self.read(live, AT_ONCE, queue) {
                Read::Run(run) => {
                    // A local queue may have sent what it has recovered, and lost the record of that.
                    let machine = &queue.contents.machine;
                    let is_recovered = !queue.log.is_replicated() && run.first < machine.lane(lane_of(run.first)).mark;
                    let is_repeat = is_repeat || is_recovered || machine.repeats.overlaps(run.ids());
                    self.outbox.forget(&run.ids().into());
                    self.outbox.bytes_under_way += run.bytes.len();
                    queue.context.dead_letters.push(DeadLetters {
                        source: self.queue,
                        term: self.term,
                        reason,
                        run,
                        is_repeat,
                    });
                }
                Read::Dropped => {}
                Read::Later => return,
            }
        }
    }

    pub(super) fn has_dead_letters(&self, Queue { log, contents, .. }: &Queue) -> bool {
        self.agenda.has_dead_letters()
            || log.applied_through() < self.outbox.proposed_at
            || contents.machine.outbox.values().any(|ids| !ids.is_empty())
    }

    pub fn on_arrived(&mut self, arrived: Arrived) {
        if arrived.term == self.term {
            self.outbox.bytes_under_way -= arrived.bytes;
        }
        self.outbox.forget(&arrived.ids);
        self.agenda.add(Command::Remove(arrived.ids), 0);
        if arrived.unroutable > 0 {
            self.agenda.add(Command::Unroutable(arrived.unroutable), 0);
        }
    }

    pub fn term(&self) -> u64 {
        self.term
    }
}
