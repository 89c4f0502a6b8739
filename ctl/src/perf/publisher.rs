//! One publishing connection: how much it may send, and the confirms that come back.

use std::ops::Range;

use anyhow::Result;
use leveret_protocol::{FrameKind, Method};

use super::batch::Batch;
use super::body::{Pattern, Stamp};
use super::connection::Connection;
use super::ledger::Ledger;
use super::meter::{Clock, Meter};
use super::pace::Pace;
use super::plan::Plan;
use super::topology::Topology;

pub struct Publisher<'a> {
    pub connection: Connection,
    index: usize,
    plan: &'a Plan,
    batch: Batch<'a>,
    /// The part of the batch that the socket has yet to take.
    unwritten: Range<usize>,
    /// How many messages to send in all. Nothing until the start.
    quota: u64,
    pace: Option<Pace>,
    last_confirm: u64,
}

impl<'a> Publisher<'a> {
    pub fn connect(index: usize, plan: &'a Plan, topology: &'a Topology, pattern: &Pattern) -> Result<Self> {
        let mut connection = Connection::open(&plan.publish_on, plan.timeout)?;
        if plan.confirm_window.is_some() {
            connection.call(&Method::ConfirmSelect { no_wait: false })?;
        }
        let batch = Batch::new(plan, topology.route(index), pattern, connection.frame_max());
        Ok(Self { connection, index, plan, batch, unwritten: 0..0, quota: 0, pace: None, last_confirm: 0 })
    }

    pub fn start(&mut self, now: u64) {
        let (publishers, publisher) = (self.plan.shape.publishers as u64, self.index as u64);
        self.quota = self.plan.count.map_or(u64::MAX, |count| count.saturating_sub(publisher).div_ceil(publishers));
        self.pace = self.plan.rate.map(|rate| Pace { start: now, rate, publishers, publisher });
    }

    pub fn stop(&mut self, ledger: &Ledger) {
        self.quota = ledger.sent(self.index);
    }

    /// Everything is written, and answered if confirms are on.
    pub fn is_done(&self, ledger: &Ledger) -> bool {
        ledger.sent(self.index) == self.quota
            && self.unwritten.is_empty()
            && (self.plan.confirm_window.is_none() || ledger.unconfirmed(self.index) == 0)
    }

    /// Whether another turn would do something at once.
    pub fn is_busy(&self, ledger: &Ledger, now: u64) -> bool {
        self.connection.is_readable()
            || self.connection.is_writable() && (!self.unwritten.is_empty() || self.allowance(ledger, now) > 0)
    }

    /// `None` when it is not time that holds the next message back.
    pub fn next_due(&self, ledger: &Ledger, now: u64) -> Option<u64> {
        let sent = ledger.sent(self.index);
        self.pace.filter(|_| sent < self.quota).map(|pace| pace.due(sent)).filter(|&due| due > now)
    }

    /// At most one read.
    pub fn read_confirms(&mut self, clock: Clock, ledger: &mut Ledger, meter: &mut Meter) -> Result<()> {
        if !self.connection.is_readable() || !self.connection.read()? {
            return Ok(());
        }
        let confirmed = ledger.counts().confirmed;
        self.connection.parse(|frame| {
            if frame.kind != FrameKind::Method {
                return Ok(false);
            }
            let (tag, multiple, accepted) = match Method::decode(frame.payload) {
                Ok(Method::BasicAck { delivery_tag, multiple }) => (delivery_tag, multiple, true),
                Ok(Method::BasicNack { delivery_tag, multiple, .. }) => (delivery_tag, multiple, false),
                _ => return Ok(false),
            };
            ledger.record_answer(self.index, tag, multiple, accepted).map(|()| true)
        })?;
        if ledger.counts().confirmed > confirmed {
            meter.confirm_pauses.record(&mut self.last_confirm, clock.now());
        }
        Ok(())
    }

    /// At most one write.
    pub fn publish(&mut self, clock: Clock, now: u64, ledger: &mut Ledger, meter: &mut Meter) -> Result<()> {
        if !self.connection.is_writable() {
            return Ok(());
        }
        if self.unwritten.is_empty() {
            match self.allowance(ledger, now) {
                0 => return Ok(()),
                count => self.fill_batch(count, clock.now(), ledger, meter),
            }
        }
        let unwritten = &self.batch.bytes()[self.unwritten.clone()];
        self.unwritten.start += self.connection.write(&unwritten[..unwritten.len().min(self.plan.write_size)])?;
        Ok(())
    }

    fn fill_batch(&mut self, count: u64, now: u64, ledger: &mut Ledger, meter: &mut Meter) {
        let (publisher, first) = (self.index as u64, ledger.sent(self.index));
        let stamps = (first..first + count).map(|sequence| {
            let due = self.pace.map(|pace| pace.due(sequence)).inspect(|&due| meter.send_delay.record(due, now));
            Stamp { publisher, sequence, due: due.unwrap_or(now) }
        });
        self.unwritten = 0..self.batch.stamp(stamps);
        ledger.record_sent(self.index, count);
    }

    /// How many messages may go into the next batch.
    fn allowance(&self, ledger: &Ledger, now: u64) -> u64 {
        let sent = ledger.sent(self.index);
        let mut allowed = self.batch.capacity().min(self.quota - sent);
        if let Some(pace) = self.pace {
            allowed = allowed.min(pace.count_due(now) - sent);
        }
        if let Some(window) = self.plan.confirm_window {
            allowed = allowed.min(window - ledger.unconfirmed(self.index));
        }
        let Some(ahead) = self.plan.ahead.filter(|_| allowed > 0) else { return allowed };
        // Waiting for room for a good batch spares a write for every delivery, and still leaves the consumer plenty.
        let room = ahead - ledger.lead(self.index);
        if room >= allowed.min(ahead.div_ceil(2)) { allowed.min(room) } else { 0 }
    }
}
