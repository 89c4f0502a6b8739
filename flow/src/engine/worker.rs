//! One job's life on this node: it opens its two ends, pumps, and after trouble opens them again.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::board::{Entry, Level, Phase};
use super::pump::{Fault, Pump, Sink};
use super::unless;

/// How long a job that is told to stop waits for its last confirms. What is unconfirmed then will be sent again.
pub const STOP_TIME: Duration = Duration::from_secs(2);
/// A broker that blocks publishers may let a client in and then answer nothing.
const OPEN_TIME: Duration = Duration::from_secs(60);
/// Trouble after this long without any is new trouble.
pub const CALM: Duration = Duration::from_secs(120);

#[async_trait]
pub trait Job: Send + Sync + 'static {
    /// Opens its sink, and unless the pump is there from before, its source.
    async fn open(&self, pump: &mut Option<Pump>) -> Result<Box<dyn Sink>>;

    /// Before it opens again, after this many troubles in a row. With `None` it does not.
    fn pause(&self, troubles: u32) -> Option<Duration>;

    /// Whether it can wait for another node that may have run it a moment ago.
    fn awaits_handover(&self) -> bool {
        true
    }

    fn explain(&self, fault: Fault) -> Error;

    /// It has been opened, and works.
    fn announce(&self) {}

    /// It has moved all that it was meant to.
    async fn finish(&self) {}
}

/// Two workers of one job would share its messages, and mix up their order.
pub struct Start {
    /// The one before it on this node.
    pub after: Option<JoinHandle<()>>,
    /// When one on another node has surely stopped.
    pub handed_over: Instant,
}

struct Worker<J> {
    job: J,
    entry: Arc<Entry>,
}

/// Runs until the sender of `stop` is dropped, or the job is finished.
pub async fn run(job: impl Job, entry: Arc<Entry>, start: Start, stop: watch::Receiver<()>) {
    let stopped = || {
        let mut stop = stop.clone();
        async move { drop(stop.changed().await) }
    };
    if let Some(before) = start.after {
        drop(before.await);
    }
    let worker = Worker { job, entry };
    worker.entry.enter(Phase::Starting);
    if worker.job.awaits_handover() {
        unless(stopped(), sleep_until(start.handed_over)).await;
    }
    while stop.has_changed().is_ok() {
        let interrupted = unless(stopped(), worker.entry.restart.notified()).map(drop).shared();
        let overdue = interrupted.clone().then(|()| sleep(STOP_TIME));
        if unless(overdue, worker.work(interrupted)).await == Some(true) {
            unless(stopped(), worker.job.finish()).await;
            break;
        }
        worker.entry.enter(Phase::Starting);
    }
    worker.entry.enter(Phase::Stopped);
}

impl<J: Job> Worker<J> {
    /// True if it has moved all that it was meant to, and false if it was interrupted.
    async fn work(&self, interrupted: impl Future<Output = ()> + Clone) -> bool {
        // The source stays open while the sink is away. Each return of its messages would count towards a delivery
        // limit, and the queue of a shovel's exchange would be lost.
        let (mut pump, mut troubles) = (None, 0);
        let is_done = loop {
            let (since, moved) = (Instant::now(), self.entry.meter.moved());
            let reason = match self.attempt(&mut pump, interrupted.clone()).await {
                Ok(is_done) => break is_done,
                Err(error) => format!("{error:#}"),
            };
            let was_well = self.entry.meter.moved() > moved || since.elapsed() > CALM;
            troubles = if was_well { 1 } else { u32::saturating_add(troubles, 1) };
            self.entry.post(Level::Error, &reason, false);
            self.entry.enter(Phase::Troubled(reason));
            let pause = async {
                let Some(delay) = self.job.pause(troubles) else {
                    close(pump.take()).await;
                    return pending().await;
                };
                sleep(delay).await;
            };
            if unless(interrupted.clone(), pause).await.is_none() {
                break false;
            }
        };
        close(pump).await;
        is_done
    }

    async fn attempt(&self, open: &mut Option<Pump>, interrupted: impl Future<Output = ()> + Clone) -> Result<bool> {
        let Some(sink) = unless(interrupted.clone(), timeout(OPEN_TIME, self.job.open(open))).await else {
            return Ok(false);
        };
        let mut sink = sink.ok().context("no answer came within a minute")??;
        let pump = open.as_mut().context("it has no source")?;
        let ended = tokio::select! {
            biased;
            never = self.announce() => match never {},
            ended = pump.run(&mut *sink, interrupted) => ended,
        };
        sink.close().await;
        if matches!(ended, Err(Fault::Source(_))) {
            *open = None;
        }
        ended.map_err(|fault| self.job.explain(fault))
    }

    /// A message that is held over may break each new sink as it broke the last, so that has to pass first.
    async fn announce(&self) -> Infallible {
        if self.entry.meter.held() > 0 {
            self.entry.meter.news.notified().await;
        }
        self.job.announce();
        self.entry.enter(Phase::Running);
        pending().await
    }
}

async fn close(pump: Option<Pump>) {
    if let Some(pump) = pump {
        pump.close().await;
    }
}
