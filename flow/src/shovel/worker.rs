//! One shovel's life on this node: it connects, pumps, and connects again.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use leveret_broker::Broker;
use leveret_broker::meta::Parameter;
use leveret_broker::ops::{Login, Removal};
use leveret_protocol::FieldTable;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::COMPONENT;
use super::board::{Key, Posting, State};
use super::config::{Config, DeleteAfter, Origin};
use super::ends::End;
use super::rewrite::Rewriting;
use crate::endpoint::Endpoint;
use crate::pump::{Fault, Pump, Sink};

/// How long a shovel that is told to stop waits for its last confirms. What is unconfirmed then will be sent again.
pub const STOP_TIME: Duration = Duration::from_secs(2);
/// A broker that blocks publishers may let a client in and then answer nothing.
const OPEN_TIME: Duration = Duration::from_secs(60);
const DELETE_RETRY: Duration = Duration::from_secs(1);

/// Two workers of one shovel would share its messages, and mix up their order.
pub struct Start {
    /// The one before it on this node.
    pub after: Option<JoinHandle<()>>,
    /// When one on another node has surely stopped.
    pub handed_over: Instant,
}

struct Shovel {
    broker: Broker,
    key: Key,
    parameter: Arc<Parameter>,
    config: Config,
    posting: Posting,
}

/// Runs until the sender of `stop` is dropped, or the shovel has deleted itself.
pub async fn run(broker: Broker, key: Key, parameter: Arc<Parameter>, start: Start, stop: watch::Receiver<()>) {
    let stopped = || {
        let mut stop = stop.clone();
        async move { drop(stop.changed().await) }
    };
    let config = serde_json::from_str(&parameter.value).map_err(Into::into).and_then(|value| Config::parse(&value));
    let posting = Posting::new(key.clone(), config.as_ref().map(Config::route).unwrap_or_default());
    if let Some(before) = start.after {
        drop(before.await);
    }
    let shovel = match config {
        Ok(config) => Shovel { broker, key, parameter, config, posting },
        Err(error) => {
            posting.set(State::Terminated(format!("{error:#}")));
            return stopped().await;
        }
    };
    // What is published to an exchange does not wait for the shovel.
    if matches!(shovel.config.source.origin, Origin::Queue(_)) {
        unless(stopped(), sleep_until(start.handed_over)).await;
    }
    while stop.has_changed().is_ok() {
        let interrupted = unless(stopped(), shovel.posting.entry.restart.notified()).map(drop).shared();
        let overdue = interrupted.clone().then(|()| sleep(STOP_TIME));
        if unless(overdue, shovel.work(interrupted)).await == Some(true) {
            unless(stopped(), shovel.delete()).await;
            return;
        }
        shovel.posting.set(State::Starting);
    }
}

async fn unless<T>(interruption: impl Future, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        _ = interruption => None,
        done = work => Some(done),
    }
}

impl Shovel {
    /// True if it has moved all that it was meant to, and false if it was interrupted.
    async fn work(&self, interrupted: impl Future<Output = ()> + Clone) -> bool {
        // The source stays open while the destination is away. Each return of its messages would count towards a
        // delivery limit, and the queue of an exchange source would be lost.
        let mut open = None;
        let is_done = loop {
            let error = match self.attempt(&mut open, interrupted.clone()).await {
                Ok(is_done) => break is_done,
                Err(error) => format!("{error:#}"),
            };
            if self.posting.set(State::Terminated(error.clone())) {
                warn!(vhost = ?self.key.0, shovel = ?self.key.1, reason = ?error, "a shovel has stopped");
            }
            let pause = async {
                let Some(delay) = self.config.reconnect_delay else {
                    close(open.take()).await;
                    return pending().await;
                };
                sleep(delay).await;
            };
            if unless(interrupted.clone(), pause).await.is_none() {
                break false;
            }
        };
        close(open).await;
        is_done
    }

    async fn attempt(
        &self,
        open: &mut Option<(Pump, String)>,
        interrupted: impl Future<Output = ()> + Clone,
    ) -> Result<bool> {
        let Some(opened) = unless(interrupted.clone(), timeout(OPEN_TIME, self.open(open))).await else {
            return Ok(false);
        };
        let (pump, mut sink, uris) = opened.context("a broker did not answer")??;
        let ended = tokio::select! {
            biased;
            never = self.announce(uris) => match never {},
            ended = pump.run(&mut sink, interrupted) => ended,
        };
        sink.close().await;
        ended.map_err(|fault| match fault {
            Fault::Sink(error) => error.context("destination"),
            Fault::Source(error) => {
                *open = None;
                error.context("source")
            }
        })
    }

    /// A message that is held over may break each new sink as it broke the last, so that has to pass first.
    async fn announce(&self, [source, destination]: [String; 2]) -> Infallible {
        let meter = &self.posting.entry.meter;
        if meter.held() > 0 {
            meter.news.notified().await;
        }
        info!(vhost = ?self.key.0, shovel = ?self.key.1, ?source, ?destination, "a shovel is running");
        self.posting.set(State::Running { source, destination });
        pending().await
    }

    /// The destination comes first, so that nothing is taken while it cannot be reached. Both URIs come with them.
    async fn open<'a>(&self, open: &'a mut Option<(Pump, String)>) -> Result<(&'a mut Pump, Rewriting, [String; 2])> {
        let config = &self.config.destination;
        let (end, destination) = self.connect(&config.uris).await.context("destination")?;
        let sink = end.into_sink(config.queue.as_ref()).await.context("destination")?;
        let opened = match open.take() {
            Some(opened) => opened,
            None => self.open_source().await.context("source")?,
        };
        let (pump, source) = open.insert(opened);
        let sink = Rewriting::new(sink, config, self.hop(source, &destination));
        Ok((pump, sink, [source.clone(), destination]))
    }

    async fn open_source(&self) -> Result<(Pump, String)> {
        let (config, meter) = (&self.config.source, self.posting.entry.meter.clone());
        let (end, uri) = self.connect(&config.uris).await?;
        let (source, length) = end.into_source(&self.key.1, config).await?;
        let quota = match config.delete_after {
            DeleteAfter::Never => u64::MAX,
            DeleteAfter::QueueLength => length,
            DeleteAfter::Count(count) => count.saturating_sub(meter.moved()),
        };
        Ok((Pump::new(source, quota, meter), uri))
    }

    async fn connect(&self, uris: &[Endpoint]) -> Result<(End, String)> {
        End::open(&self.broker, &self.parameter.set_by, &self.key.1, uris).await
    }

    fn hop(&self, source: &str, destination: &str) -> FieldTable {
        let (topology, route) = (self.broker.topology(), self.config.route());
        let fixed = [
            ("shovelled-by", topology.cluster_name()),
            ("shovel-type", "dynamic"),
            ("shovel-name", &self.key.1),
            ("shovel-vhost", &self.key.0),
            ("src-uri", source),
            ("dest-uri", destination),
        ];
        fixed.into_iter().chain(route.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect()
    }

    async fn delete(&self) {
        let ((vhost, name), moved) = (self.key.clone(), self.posting.entry.meter.moved());
        info!(?vhost, shovel = ?name, moved, "a shovel has finished, and deletes itself");
        let removal = Removal::Parameter { vhost, component: COMPONENT.into(), name };
        while self.broker.remove(&Login::cookie_holder(), removal.clone()).await.is_err() {
            sleep(DELETE_RETRY).await;
        }
    }
}

async fn close(open: Option<(Pump, String)>) {
    if let Some((pump, _)) = open {
        pump.close().await;
    }
}
