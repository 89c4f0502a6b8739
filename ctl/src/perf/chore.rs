//! Load that is counted in operations: connections that stay, connections that come and go, declarations, and drills.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;
use leveret_protocol::{FieldTable, Method};
use serde::Serialize;

use super::args::Chore;
use super::connection::Connection;
use super::consumer::subscription;
use super::drill::Drill;
use super::plan::Plan;
use super::progress::{Phase, Progress};
use super::topology::Topology;

/// How soon an interrupt is noticed while connections are held.
const NAP: Duration = Duration::from_millis(50);

#[derive(Serialize)]
pub struct Tally {
    /// Connections that were opened, queues that were declared, and so on.
    operations: u64,
    seconds: f64,
    operations_per_second: f64,
}

impl Tally {
    fn since(start: Instant, operations: u64) -> Self {
        let seconds = start.elapsed().as_secs_f64();
        Self { operations, seconds, operations_per_second: operations as f64 / seconds }
    }

    pub fn describe(&self, chore: Chore) -> String {
        let Self { operations, seconds, operations_per_second: rate } = *self;
        let noun = match chore {
            Chore::Declare => "queues",
            Chore::Hold | Chore::Churn => "connections",
            Chore::Transactions => "commits",
            Chore::Rpc => "calls",
            Chore::Empty | Chore::Channels | Chore::Get | Chore::Nacks => "messages",
        };
        format!("{} {noun} in {seconds:.2} s: {rate:.0} a second", HumanCount(operations))
    }
}

pub struct Chores<'a> {
    pub plan: &'a Plan,
    pub topology: &'a Topology<'a>,
    pub progress: &'a Progress,
    pub interrupted: &'a AtomicBool,
}

impl Chores<'_> {
    pub fn run(&self, chore: Chore, declarer: Connection) -> Result<Tally> {
        if chore == Chore::Declare {
            self.progress.enter(Phase::Measuring);
            let start = Instant::now();
            self.topology.declare(declarer)?;
            return Ok(Tally::since(start, self.plan.shape.queues as u64));
        }
        self.topology.declare(declarer)?;
        match chore {
            Chore::Hold => self.hold(),
            Chore::Churn => self.measure(|| self.subscriber()?.0.close().map(|()| 1)),
            _ => {
                let mut drill = Drill::prepare(chore, self.plan, self.topology.queue_of(0))?;
                let tally = self.measure(|| drill.round())?;
                drill.finish().map(|()| tally)
            }
        }
    }

    /// The tally is of the opening. The measured phase is the holding, in which others can read the broker's memory.
    fn hold(&self) -> Result<Tally> {
        let mut held = Vec::new();
        let tally = self.repeat(self.plan.count, None, || {
            held.push(self.subscriber().with_context(|| format!("connection {}", held.len() + 1))?);
            Ok(1)
        })?;
        self.progress.enter(Phase::Measuring);
        self.repeat(None, self.plan.duration, || {
            thread::sleep(NAP);
            Ok(1)
        })?;
        self.progress.enter(Phase::Finishing);
        for (mut connection, queue) in held {
            let consumers = connection.ask(&exclusive_queue(&queue, true), |reply| match *reply {
                Method::QueueDeclareOk { consumer_count, .. } => Some(consumer_count),
                _ => None,
            })?;
            ensure!(consumers == 1, "the queue {queue:?} has {consumers} consumers instead of one");
            connection.close()?;
        }
        Ok(tally)
    }

    fn measure(&self, mut step: impl FnMut() -> Result<u64>) -> Result<Tally> {
        self.progress.enter(Phase::WarmingUp);
        self.repeat(None, Some(self.plan.warm_up), &mut step)?;
        self.progress.enter(Phase::Measuring);
        let tally = self.repeat(self.plan.count, self.plan.duration, step);
        self.progress.enter(Phase::Finishing);
        tally
    }

    /// Until the first of the two limits, or an interrupt. Each step tells its number of operations.
    fn repeat(
        &self,
        count: Option<u64>,
        time: Option<Duration>,
        mut step: impl FnMut() -> Result<u64>,
    ) -> Result<Tally> {
        let (start, mut done) = (Instant::now(), 0);
        while count.is_none_or(|count| done < count)
            && time.is_none_or(|time| start.elapsed() < time)
            && !self.interrupted.load(Ordering::Relaxed)
        {
            done += step()?;
        }
        Ok(Tally::since(start, done))
    }

    /// A new connection that consumes from an exclusive queue, which is bound if the run has an exchange.
    fn subscriber(&self) -> Result<(Connection, String)> {
        let mut connection = Connection::open(&self.plan.consume_on, self.plan.timeout)?;
        let queue = connection.ask(&exclusive_queue("", false), |reply| match *reply {
            Method::QueueDeclareOk { queue, .. } => Some(queue.to_owned()),
            _ => None,
        })?;
        self.topology.bind(&queue, &mut connection)?;
        connection.call(&subscription(&queue, self.plan.auto_ack, FieldTable::new()))?;
        Ok((connection, queue))
    }
}

fn exclusive_queue(queue: &str, passive: bool) -> Method<'_> {
    let (durable, exclusive, auto_delete, no_wait) = (false, true, false, false);
    Method::QueueDeclare { queue, passive, durable, exclusive, auto_delete, no_wait, arguments: FieldTable::new() }
}
