//! Moves what waits in another broker's queues into the queues of the same names here. Streams are copied.

mod drain;
mod replay;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use lapin::Channel;
use leveret_broker::Broker;
use leveret_broker::ops::{Login, Session};
use tokio::sync::{Mutex, watch};

use crate::amqp::endpoint::{Endpoint, Place};
use crate::amqp::remote::{self, Link, Trust, short};
use crate::engine::pump::{Fault, Meter, Pump, Sink, Source};

/// Messages can arrive behind a pass: from publishers, from consumers that give up, and as dead letters.
const PASSES: usize = 3;
const DRAINS_AT_ONCE: usize = 8;
const COUNTS_AT_ONCE: usize = 16;

/// An interrupted migration finishes what it holds before the next begins, which keeps the order of messages.
static TURN: Mutex<()> = Mutex::const_new(());

pub struct Queue {
    pub vhost: String,
    pub name: String,
    /// Such a queue would go, with its messages, when a consumer leaves it.
    pub is_auto_delete: bool,
    pub is_stream: bool,
    /// The size of a message, roughly, to bound what is held in memory.
    pub mean_bytes: Option<u64>,
    /// As last counted at the source. Of a stream, the records that have no copy here.
    pub backlog: Option<Backlog>,
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub ready: u64,
    pub consumers: u64,
}

pub struct Migration {
    broker: Broker,
    login: Login,
    endpoint: Endpoint,
    meter: Arc<Meter>,
    total: AtomicU64,
}

impl Migration {
    pub fn new(broker: Broker, login: Login, uri: &str) -> Result<Self> {
        Ok(Self { broker, login, endpoint: Endpoint::parse(uri)?, meter: Arc::default(), total: AtomicU64::new(0) })
    }

    pub fn moved(&self) -> u64 {
        self.meter.moved()
    }

    /// What has been moved, and what was waiting at the last count.
    pub fn total(&self) -> u64 {
        self.total.load(Ordering::Relaxed).max(self.moved())
    }

    pub fn obstacle(&self) -> Option<String> {
        self.meter.obstacle()
    }

    /// Only counts, if `is_dry_run`. Once the sender of `stop` is dropped, it finishes with what it has been sent.
    pub async fn run(&self, queues: &mut [Queue], is_dry_run: bool, stop: watch::Receiver<()>) {
        let _turn = if is_dry_run { None } else { Some(TURN.lock().await) };
        queues.sort_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
        for passes_left in (0..=PASSES).rev() {
            self.in_each_vhost(queues, |_| true, &stop, Step::Count).await;
            let waiting = queues.iter().map(Queue::movable);
            let (waiting, moved) = (waiting.sum::<u64>(), self.moved());
            self.total.store(moved + waiting, Ordering::Relaxed);
            if is_dry_run || waiting == 0 || passes_left == 0 {
                return;
            }
            self.in_each_vhost(queues, |queue| queue.movable() > 0, &stop, Step::Drain).await;
            if self.moved() == moved {
                return;
            }
        }
    }

    async fn in_each_vhost(
        &self,
        queues: &mut [Queue],
        is_wanted: fn(&Queue) -> bool,
        stop: &watch::Receiver<()>,
        step: Step,
    ) {
        for queues in Vec::from_iter(queues.chunk_by_mut(|a, b| a.vhost == b.vhost)) {
            let mut wanted = Vec::from_iter(queues.iter_mut().filter(|queue| is_wanted(queue)));
            let Some(first) = wanted.first().filter(|_| stop.has_changed().is_ok()) else { continue };
            let link = match self.connect(&first.vhost).await {
                Ok(link) => Arc::new(link),
                Err(error) => {
                    wanted.iter_mut().for_each(|queue| queue.fail(&error));
                    continue;
                }
            };
            match step {
                Step::Count => {
                    let share = wanted.len().div_ceil(COUNTS_AT_ONCE);
                    join_all(Vec::from_iter(wanted.chunks_mut(share).map(|queues| self.count(&link, queues)))).await;
                }
                Step::Drain => {
                    let drains = Vec::from_iter(wanted.into_iter().map(|queue| self.drain(&link, queue, stop)));
                    stream::iter(drains).buffer_unordered(DRAINS_AT_ONCE).count().await;
                }
            }
            link.close().await;
        }
    }

    async fn connect(&self, vhost: &str) -> Result<Link> {
        let Endpoint { mut uri, place: Place::Remote(tls), shown } = self.endpoint.clone() else {
            bail!("the URI names no host");
        };
        uri.vhost = short(vhost)?.to_string();
        let trust = Trust::of(&self.broker, Some(&self.login), &uri);
        Link::open(&uri, &tls, "leveretctl migrate", trust).await.with_context(|| format!("cannot connect to {shown}"))
    }

    async fn drain(&self, link: &Arc<Link>, queue: &mut Queue, stop: &watch::Receiver<()>) {
        let outcome = match stop.has_changed() {
            Err(_) => Ok(()),
            Ok(_) if queue.is_stream => replay::run(self, link, queue, stop.clone()).await,
            Ok(_) => drain::run(self, link, queue, stop.clone()).await,
        };
        outcome.unwrap_or_else(|error| queue.fail(&error));
    }

    /// Until the source has ended, or `stop` has.
    async fn pump(
        &self,
        source: impl Source + 'static,
        sink: &mut impl Sink,
        stop: impl Future<Output = ()> + Send,
    ) -> Result<()> {
        let mut pump = Pump::new(Box::new(source), u64::MAX, self.meter.clone());
        let ended = pump.run(sink, stop).await;
        pump.close().await;
        ended.map(drop).map_err(|(Fault::Source(error) | Fault::Sink(error))| error)
    }

    fn session(&self, queue: &Queue) -> Result<Session> {
        Ok(self.broker.session(&self.login, &queue.vhost, None)?)
    }

    /// The management API has these numbers only after a delay. A queue that has gone is empty.
    async fn count(&self, link: &Arc<Link>, queues: &mut [&mut Queue]) {
        let mut open = None;
        for queue in queues {
            let counted = async {
                let channel: Channel = match open.take() {
                    Some(channel) => channel,
                    None => link.channel().await?,
                };
                let found = remote::inspect(&channel, &queue.name).await?;
                open = found.is_some().then_some(channel);
                if found.is_some() && queue.is_stream {
                    let offsets = replay::uncopied(self, link, queue).await?;
                    return Ok(Backlog { ready: offsets.end - offsets.start, consumers: 0 });
                }
                Ok(found.as_ref().map(Backlog::from).unwrap_or_default())
            };
            match counted.await {
                Ok(backlog) => queue.backlog = Some(backlog),
                Err(error) => queue.fail(&error),
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Count,
    Drain,
}

impl Queue {
    fn movable(&self) -> u64 {
        self.backlog.filter(|_| self.failure.is_none()).map_or(0, |backlog| backlog.ready)
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.failure.get_or_insert_with(|| format!("{error:#}"));
    }
}

impl From<&lapin::Queue> for Backlog {
    fn from(queue: &lapin::Queue) -> Self {
        Self { ready: queue.message_count().into(), consumers: queue.consumer_count().into() }
    }
}
