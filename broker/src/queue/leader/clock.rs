//! Acts on the machine's deadlines as their time comes.

use std::ops::Range;

use leveret_cluster::raft::Millis;

use crate::engine::Context;
use crate::id_set::{IdList, IdSet};
use crate::ids::QueueId;
use crate::queue::contents::Contents;
use crate::queue::dispatcher::Dispatcher;
use crate::queue::machine::{Machine, Span};
use crate::time::earliest;

/// Delayed messages are read from the disk between one and two of these before they are due.
const READ_AHEAD: Millis = 700;

pub struct Clock {
    /// The deadlines up to here have been acted on.
    through: Millis,
    read_ahead_through: Millis,
    /// They became ready after their time, and get one chance with the consumers that are waiting.
    last_chance: IdList,
}

impl Clock {
    pub fn new(machine: &Machine, dispatcher: &mut Dispatcher, now: Millis) -> Self {
        machine.expiries.between(0, now).for_each(|ids| dispatcher.on_expiry(ids));
        Self { through: now, read_ahead_through: now, last_chance: IdList::default() }
    }

    /// Must come before [`Self::on_arrival`] of what has been applied since.
    pub fn advance(&mut self, machine: &Machine, dispatcher: &mut Dispatcher, now: Millis) {
        let after = std::mem::replace(&mut self.through, now);
        if after < now && machine.has_deadlines() {
            let mut expired = IdSet::default();
            machine.expiries.between(after, now).for_each(|ids| expired.insert(ids));
            for ids in machine.dues.between(after, now) {
                expired.take(ids.clone(), |part| self.last_chance.push(part));
                dispatcher.on_due(ids);
            }
            expired.ranges().for_each(|ids| dispatcher.on_expiry(ids));
        }
    }

    pub fn on_arrival(&mut self, ids: Range<u64>, span: Span, dispatcher: &mut Dispatcher) {
        match span.due.filter(|&due| due > self.through) {
            Some(_) => dispatcher.delay(ids.clone()),
            None => dispatcher.make_ready(ids.clone()),
        }
        if span.expires.is_some_and(|expires| expires <= self.through) {
            self.last_chance.push(ids);
        }
    }

    /// A retry's time is in the log, which may not have it before it has passed.
    pub fn on_retry(&mut self, ids: Range<u64>, due: Millis, dispatcher: &mut Dispatcher) {
        if due <= self.through {
            dispatcher.on_due(ids);
        }
    }

    pub fn end_last_chance(&mut self, dispatcher: &mut Dispatcher) {
        std::mem::take(&mut self.last_chance).ranges().for_each(|ids| dispatcher.on_expiry(ids));
    }

    /// Returns when to call it, and [`Self::advance`], again.
    pub fn look_ahead(
        &mut self,
        queue: QueueId,
        dispatcher: &Dispatcher,
        Contents { machine, stores, .. }: &mut Contents,
        context: &mut Context,
    ) -> Option<Millis> {
        if !machine.has_deadlines() {
            return None;
        }
        let read_at = |through: Millis| machine.dues.next_after(through).map(|due| due.saturating_sub(READ_AHEAD));
        self.read_ahead_through = self.read_ahead_through.max(self.through);
        if read_at(self.read_ahead_through).is_some_and(|at| at <= self.through) {
            let after = std::mem::replace(&mut self.read_ahead_through, self.through + 2 * READ_AHEAD);
            let soon =
                machine.dues.between(after, self.read_ahead_through).flat_map(|ids| dispatcher.delayed().within(ids));
            if stores.files().next().is_some() {
                stores.gather(queue, &IdSet::from(soon.collect::<IdList>()), context);
            }
        }
        let (due, expiry) = (machine.dues.next_after(self.through), machine.expiries.next_after(self.through));
        earliest([due, expiry, read_at(self.read_ahead_through)])
    }
}
