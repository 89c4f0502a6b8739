//! Carries batches from a source to a sink, and acknowledges each message only once the sink has confirmed it.

use std::collections::VecDeque;
use std::future::pending;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Error, Result};
use async_trait::async_trait;

use futures_util::future::BoxFuture;
use leveret_broker::ops::Published;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::lock;
use crate::message::{Batch, Id, Message};

pub const MAX_BATCH: usize = 2048;
const MAX_BATCH_BYTES: usize = 4 << 20;
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LAST_BACKOFF: Duration = Duration::from_millis(500);
/// For this long after a refusal messages go one at a time, so that none overtakes another.
const WARINESS: Duration = Duration::from_secs(2);
/// A confirm that takes longer is shown as an obstacle.
const SLOW_CONFIRM: Duration = Duration::from_secs(2);

/// It bounds how much it hands out unacknowledged. What is not acknowledged goes back when it ends.
#[async_trait]
pub trait Source: Send {
    /// At least one message, or none when there will be no more. It is safe to cancel.
    async fn next(&mut self) -> Result<Vec<Message>>;

    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()>;

    /// Returns once the acknowledgements have been passed on.
    async fn close(&mut self);

    /// For each `input`, a name for it if its tags mean the same messages in every run.
    fn names(&self) -> Vec<Option<Id>> {
        vec![None]
    }
}

/// What became of each message of a batch. After an error any of them may have been stored.
pub type Outcomes = BoxFuture<'static, Result<Vec<Published>>>;

#[async_trait]
pub trait Sink: Send {
    fn send(&mut self, batch: &Batch) -> Outcomes;

    /// How many batches may be unconfirmed at once. With more than one, it must keep them in order.
    fn most_flights(&self) -> usize {
        1
    }

    /// Fails if it is no use to send a message again that had this outcome.
    fn check_retry(&self, _outcome: Published) -> Result<()> {
        Ok(())
    }

    /// Returns if it fails while it has nothing to do. It is safe to cancel.
    async fn failure(&mut self) -> Error {
        pending().await
    }

    async fn close(&mut self) {}
}

pub enum Fault {
    Source(Error),
    /// The pump keeps its messages, and can go on with another sink.
    Sink(Error),
}

/// How a pump is doing, for others to read.
#[derive(Default)]
pub struct Meter {
    moved: AtomicU64,
    held: AtomicU64,
    obstacle: Mutex<Option<String>>,
    /// Wakes its waiters when a sink has answered a batch, or is slow to.
    pub news: Notify,
}

impl Meter {
    pub fn moved(&self) -> u64 {
        self.moved.load(Ordering::Relaxed)
    }

    /// Taken from the source and not yet confirmed.
    pub fn held(&self) -> u64 {
        self.held.load(Ordering::Relaxed)
    }

    pub fn obstacle(&self) -> Option<String> {
        lock(&self.obstacle).clone()
    }

    fn set_obstacle(&self, obstacle: Option<String>) {
        *lock(&self.obstacle) = obstacle;
    }
}

pub struct Pump {
    source: Box<dyn Source>,
    meter: Arc<Meter>,
    /// How many more messages it may take.
    quota: u64,
    /// From the oldest to the newest: these, the flights, and the waiting.
    refused: Vec<Message>,
    flights: VecDeque<Flight>,
    waiting: VecDeque<Message>,
    pace: Pace,
}

struct Flight {
    batch: Batch,
    outcomes: Outcomes,
    slow_at: Option<Instant>,
}

/// Batches start again at one message after trouble, so that a message that breaks the sink is soon alone, and those
/// before it are not repeated with it for ever.
struct Pace {
    batch: usize,
    wary_until: Instant,
    backoff: Duration,
    retry: Option<(Instant, Published)>,
}

impl Pace {
    fn on_success(&mut self) {
        self.backoff = FIRST_BACKOFF;
        if self.batch < MAX_BATCH && Instant::now() >= self.wary_until {
            self.batch *= 2;
        }
    }

    fn on_refusal(&mut self, outcome: Published) {
        let now = Instant::now();
        self.retry.get_or_insert((now + self.backoff, outcome));
        (self.batch, self.wary_until, self.backoff) = (1, now + WARINESS, LAST_BACKOFF.min(self.backoff * 2));
    }
}

impl Pump {
    pub fn new(source: Box<dyn Source>, quota: u64, meter: Arc<Meter>) -> Self {
        let pace = Pace { batch: MAX_BATCH, wary_until: Instant::now(), backoff: FIRST_BACKOFF, retry: None };
        Self { source, meter, quota, refused: Vec::new(), flights: VecDeque::new(), waiting: VecDeque::new(), pace }
    }

    /// True when all is moved that the source and the quota allow. After `stop` it only waits for what it has sent.
    pub async fn run(&mut self, sink: &mut dyn Sink, stop: impl Future<Output = ()>) -> Result<bool, Fault> {
        let ended = self.pump(sink, stop).await;
        if ended.is_err() {
            self.refused.extend(self.flights.drain(..).flat_map(|flight| flight.batch.to_vec()));
            self.rewind();
            self.pace.batch = 1;
        }
        self.meter.set_obstacle(None);
        ended
    }

    pub async fn close(mut self) {
        self.source.close().await;
    }

    async fn pump(&mut self, sink: &mut dyn Sink, stop: impl Future<Output = ()>) -> Result<bool, Fault> {
        let (mut stop, mut is_stopping) = (pin!(stop), false);
        loop {
            let is_done = self.quota == 0 && self.waiting.is_empty() && self.refused.is_empty();
            if self.flights.is_empty() && (is_done || is_stopping) {
                return Ok(is_done);
            }
            while !is_stopping && self.may_send(sink) {
                self.send(sink);
            }
            let is_flying = !self.flights.is_empty();
            let wake_at = self.flights.front().map_or(self.pace.retry.map(|(at, _)| at), |flight| flight.slow_at);
            tokio::select! {
                biased;
                () = &mut stop, if !is_stopping => is_stopping = true,
                outcomes = async { (&mut self.flights[0].outcomes).await }, if is_flying => {
                    self.land(outcomes.map_err(Fault::Sink)?).await.map_err(Fault::Source)?;
                }
                batch = self.source.next(), if self.quota > 0 => self.take(batch.map_err(Fault::Source)?),
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => {
                    self.on_time(sink).map_err(Fault::Sink)?;
                }
                error = sink.failure(), if !is_flying => return Err(Fault::Sink(error)),
            }
        }
    }

    fn take(&mut self, mut batch: Vec<Message>) {
        batch.truncate(self.quota.try_into().unwrap_or(usize::MAX));
        self.quota = if batch.is_empty() { 0 } else { self.quota - batch.len() as u64 };
        self.meter.held.fetch_add(batch.len() as u64, Ordering::Relaxed);
        if self.waiting.is_empty() { self.waiting = batch.into() } else { self.waiting.extend(batch) }
    }

    fn may_send(&self, sink: &dyn Sink) -> bool {
        let has_turn = self.flights.len() < if self.pace.batch == MAX_BATCH { sink.most_flights() } else { 1 };
        has_turn && !self.waiting.is_empty() && self.pace.retry.is_none()
    }

    fn send(&mut self, sink: &mut dyn Sink) {
        let mut bytes = 0;
        let has_room = |message: &&Message| {
            bytes += message.size();
            bytes - message.size() < MAX_BATCH_BYTES
        };
        let count = self.waiting.iter().take(self.pace.batch).take_while(has_room).count();
        let batch = Batch::from(take_first(&mut self.waiting, count));
        let outcomes = sink.send(&batch);
        self.flights.push_back(Flight { batch, outcomes, slow_at: Some(Instant::now() + SLOW_CONFIRM) });
    }

    async fn land(&mut self, outcomes: Vec<Published>) -> Result<()> {
        self.meter.news.notify_waiters();
        let mut stored = self.flights.pop_front().map(|flight| flight.batch).unwrap_or_default();
        if let Some(place) = outcomes.iter().position(|outcome| *outcome != Published::Stored) {
            self.pace.on_refusal(outcomes[place]);
            self.meter.set_obstacle(Some(describe_refusal(&stored[place], outcomes[place])));
            let mut others = Vec::new();
            for (message, outcome) in stored.iter().cloned().zip(outcomes) {
                if outcome == Published::Stored { others.push(message) } else { self.refused.push(message) }
            }
            stored = others.into();
        } else if self.refused.is_empty() {
            self.pace.on_success();
            self.meter.set_obstacle(None);
        }
        self.source.acknowledge(&stored).await?;
        self.meter.held.fetch_sub(stored.len() as u64, Ordering::Relaxed);
        self.meter.moved.fetch_add(stored.len() as u64, Ordering::Relaxed);
        Ok(())
    }

    fn on_time(&mut self, sink: &dyn Sink) -> Result<()> {
        if let Some(flight) = self.flights.front_mut() {
            flight.slow_at = None;
            self.meter.news.notify_waiters();
            self.meter.set_obstacle(Some("the destination is slow to confirm, or blocks publishers".to_owned()));
        } else if let Some((_, outcome)) = self.pace.retry {
            sink.check_retry(outcome)?;
            self.rewind();
        }
        Ok(())
    }

    fn rewind(&mut self) {
        self.pace.retry = None;
        self.refused.drain(..).rev().for_each(|message| self.waiting.push_front(message));
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.meter.held.store(0, Ordering::Relaxed);
    }
}

/// It moves no message if that is all.
pub fn take_first(messages: &mut VecDeque<Message>, count: usize) -> Vec<Message> {
    if count == messages.len() { std::mem::take(messages).into() } else { messages.drain(..count).collect() }
}

fn describe_refusal(message: &Message, outcome: Published) -> String {
    let key = String::from_utf8_lossy(&message.key);
    match outcome {
        Published::Unroutable => format!("the destination has no queue for a message that came with the key {key:?}"),
        _ => "the destination refuses (nacks) a message; its queue may be full".to_owned(),
    }
}
