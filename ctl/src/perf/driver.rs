//! The event loop, and the phases of a run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::body::Pattern;
use super::connection::Connection;
use super::consumer::Consumer;
use super::ledger::{Counts, Ledger};
use super::meter::{Clock, Meter};
use super::plan::Plan;
use super::poller::Poller;
use super::progress::{Phase, Progress};
use super::publisher::Publisher;
use super::straggler::Straggler;
use super::topology::Topology;

/// How often progress is shown and judged.
const TICK: Duration = Duration::from_millis(250);

/// The counts at one time.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub at: u64,
    pub counts: Counts,
}

impl Reading {
    pub fn seconds_since(&self, earlier: &Self) -> f64 {
        (self.at - earlier.at) as f64 / 1e9
    }
}

pub struct Outcome {
    /// The start and the end of the measured time.
    pub measured: (Reading, Reading),
    pub totals: Counts,
    pub meter: Meter,
    /// How many messages never arrived, or what kept the run from finding out.
    pub missing: Result<u64>,
}

pub struct Driver<'a> {
    plan: &'a Plan,
    topology: &'a Topology<'a>,
    progress: &'a Progress,
    interrupted: &'a AtomicBool,
    poller: Poller,
    /// A connection's token is its place in `publishers` followed by `consumers`.
    publishers: Vec<Publisher<'a>>,
    consumers: Vec<Consumer<'a>>,
    straggler: Option<Straggler<'a>>,
    clock: Clock,
    ledger: Ledger,
    meter: Meter,
    measured: (Reading, Reading),
    last_tick: Reading,
    last_change: u64,
    /// What has not been delivered is no longer waited for.
    gave_up: bool,
}

impl<'a> Driver<'a> {
    pub fn connect(
        plan: &'a Plan,
        topology: &'a Topology,
        pattern: &'a Pattern,
        progress: &'a Progress,
        interrupted: &'a AtomicBool,
    ) -> Result<Self> {
        let (poller, ledger) = (Poller::new()?, Ledger::new(plan.shape));
        let straggler = plan.straggler.then(|| Straggler::take_message(plan, topology.queue_of(0))).transpose()?;
        let mut publishers = (0..plan.shape.publishers)
            .map(|index| Publisher::connect(index, plan, topology, pattern))
            .collect::<Result<Vec<_>>>()?;
        let mut consumers = (0..plan.shape.consumers)
            .map(|index| Consumer::connect(ledger.recipient(index), plan, pattern))
            .collect::<Result<Vec<_>>>()?;
        for (token, connection) in connections(&mut publishers, &mut consumers).enumerate() {
            connection.hand_to(&poller, token)?;
        }
        Ok(Self {
            plan,
            topology,
            progress,
            interrupted,
            poller,
            publishers,
            consumers,
            straggler,
            clock: Clock::start(),
            ledger,
            meter: Meter::new(),
            measured: Default::default(),
            last_tick: Reading::default(),
            last_change: 0,
            gave_up: false,
        })
    }

    pub fn run(mut self) -> Outcome {
        let missing = self.prepare().and_then(|()| self.measure()).and_then(|()| self.finish());
        Outcome { measured: self.measured, totals: self.ledger.counts(), meter: self.meter, missing }
    }

    fn prepare(&mut self) -> Result<()> {
        if self.plan.prefill {
            self.progress.enter(Phase::Filling);
            self.start_publishers(self.clock.now());
            self.turn_until(None, Self::has_published)?;
            self.meter.measure_from(self.clock.now());
            self.subscribe();
            return Ok(());
        }
        self.subscribe();
        self.turn_until(None, |driver| driver.consumers.iter().all(Consumer::is_subscribed))?;
        let now = self.clock.now();
        self.meter.measure_from(now + nanos(self.plan.warm_up));
        self.start_publishers(now);
        if !self.plan.warm_up.is_zero() {
            self.progress.enter(Phase::WarmingUp);
            self.turn_until(Some(self.plan.warm_up), Self::is_complete)?;
        }
        Ok(())
    }

    fn measure(&mut self) -> Result<()> {
        self.progress.enter(Phase::Measuring);
        let start = self.reading();
        let outcome = self.turn_until(self.plan.duration, Self::is_complete);
        self.measured = (start, self.reading());
        outcome
    }

    /// Returns how many messages are missing.
    fn finish(&mut self) -> Result<u64> {
        self.progress.enter(Phase::Finishing);
        self.stop_publishers();
        self.turn_until(None, Self::is_complete)?;
        if self.gave_up {
            // The broker may be past answering a close.
            return Ok(self.ledger.owed());
        }
        connections(&mut self.publishers, &mut self.consumers).try_for_each(Connection::close)?;
        self.straggler.take().map(Straggler::finish).transpose()?;
        if self.consumers.is_empty() { self.count_missing_from_backlog() } else { Ok(0) }
    }

    /// With no consumer, all that can be checked is the length of the queues.
    fn count_missing_from_backlog(&self) -> Result<u64> {
        let mut connection = Connection::open(&self.plan.publish_on, self.plan.timeout)?;
        let (owed, deadline) = (self.ledger.owed(), self.clock.now() + nanos(self.plan.timeout));
        let mut depth = self.topology.depth(&mut connection)?;
        while depth < owed && self.clock.now() < deadline {
            thread::sleep(TICK);
            depth = self.topology.depth(&mut connection)?;
        }
        connection.close()?;
        let most = self.ledger.counts().published * self.plan.shape.copies() as u64;
        ensure!(depth <= most, "the queues hold {depth} messages, but only {most} were sent to them");
        Ok(owed.saturating_sub(depth))
    }

    fn subscribe(&mut self) {
        for (index, consumer) in self.consumers.iter_mut().enumerate() {
            consumer.subscribe(self.topology.queue_of(index));
        }
    }

    fn start_publishers(&mut self, now: u64) {
        self.publishers.iter_mut().for_each(|publisher| publisher.start(now));
    }

    fn stop_publishers(&mut self) {
        self.publishers.iter_mut().for_each(|publisher| publisher.stop(&self.ledger));
    }

    fn has_published(&self) -> bool {
        self.publishers.iter().all(|publisher| publisher.is_done(&self.ledger))
    }

    fn is_complete(&self) -> bool {
        let all_consumed = || self.ledger.owed() == 0 && !self.consumers.iter().any(Consumer::has_unwritten);
        self.has_published() && (self.consumers.is_empty() || self.gave_up || all_consumed())
    }

    fn reading(&self) -> Reading {
        Reading { at: self.clock.now(), counts: self.ledger.counts() }
    }

    fn turn_until(&mut self, limit: Option<Duration>, done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut now = self.clock.now();
        let end = limit.map_or(u64::MAX, |limit| now + nanos(limit));
        while now < end && !done(self) {
            self.wait(now, end.min(self.last_tick.at + nanos(TICK)))?;
            now = self.turn()?;
            if now >= self.last_tick.at + nanos(TICK) {
                self.tick()?;
            }
        }
        Ok(())
    }

    /// Sleeps only if no client has anything to do.
    fn wait(&mut self, now: u64, latest: u64) -> Result<()> {
        let busy = self.consumers.iter().any(Consumer::is_busy)
            || self.publishers.iter().any(|publisher| publisher.is_busy(&self.ledger, now));
        let due_times = self.publishers.iter().filter_map(|publisher| publisher.next_due(&self.ledger, now));
        let deadline = (!busy).then(|| due_times.fold(latest, u64::min));
        for event in self.poller.wait(self.clock, deadline)? {
            if let Some(connection) = connections(&mut self.publishers, &mut self.consumers).nth(event.token().0) {
                connection.note(event);
            }
        }
        Ok(())
    }

    /// Gives each client at most one read and one write. Returns the time.
    ///
    /// Deliveries come first, as their latency runs until they are read. Acks come last, as little waits for them.
    fn turn(&mut self) -> Result<u64> {
        for consumer in &mut self.consumers {
            consumer.read_deliveries(self.clock, &mut self.ledger, &mut self.meter)?;
        }
        // Publishing more while deliveries wait for us would only build a backlog that is the generator's own fault.
        let is_behind = self.consumers.iter().any(Consumer::has_unread);
        let now = self.clock.now();
        for publisher in &mut self.publishers {
            publisher.read_confirms(self.clock, &mut self.ledger, &mut self.meter)?;
            if !is_behind {
                publisher.publish(self.clock, now, &mut self.ledger, &mut self.meter)?;
            }
        }
        self.consumers.iter_mut().try_for_each(Consumer::write_acks)?;
        Ok(now)
    }

    fn tick(&mut self) -> Result<()> {
        let (before, after) = (self.last_tick, self.reading());
        self.last_tick = after;
        self.progress.show(before.counts, after.counts, after.seconds_since(&before), self.blocked());
        if self.interrupted.load(Ordering::Relaxed) {
            self.stop_publishers();
        }
        if after.counts != before.counts {
            self.last_change = after.at;
        } else if after.at - self.last_change >= nanos(self.plan.timeout) {
            self.explain_stall()?;
            self.gave_up = true;
        }
        Ok(())
    }

    fn blocked(&self) -> Option<&str> {
        self.publishers.iter().find_map(|publisher| publisher.connection.blocked())
    }

    /// Succeeds if the broker has taken every message, and has merely not delivered some.
    fn explain_stall(&self) -> Result<()> {
        let (seconds, counts) = (self.plan.timeout.as_secs(), self.ledger.counts());
        if let Some(reason) = self.blocked() {
            bail!("blocked by the broker for {seconds} s: {reason}");
        }
        if self.has_published() {
            ensure!(self.consumers.iter().all(Consumer::is_subscribed), "stalled: basic.consume got no answer");
            return Ok(());
        }
        let Counts { published, confirmed, delivered, .. } = counts;
        bail!("stalled for {seconds} s, with {published} published, {confirmed} confirmed and {delivered} delivered")
    }
}

fn connections<'a>(
    publishers: &'a mut [Publisher],
    consumers: &'a mut [Consumer],
) -> impl Iterator<Item = &'a mut Connection> {
    let publishing = publishers.iter_mut().map(|publisher| &mut publisher.connection);
    publishing.chain(consumers.iter_mut().map(|consumer| &mut consumer.connection))
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}
