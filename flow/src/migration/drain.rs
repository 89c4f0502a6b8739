//! Moves one queue's messages. Unlike a shovel it does not publish them, so their exchange, key and `user_id` stay.

use std::future::{pending, ready};
use std::iter::repeat_n;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use lapin::message::Delivery;
use lapin::types::ShortString;
use lapin::{Channel, Consumer};
use leveret_broker::Broker;
use leveret_broker::ops::{Published, Session};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::{Backlog, Migration, Queue};
use crate::amqp::local::{publications, store};
use crate::amqp::remote::{self, Link, RemoteSource, plain, short};
use crate::engine::pump::{Outcomes, Sink};
use crate::message::Batch;

const MAX_WINDOW: u64 = 2000;
const WINDOW_BYTES: u64 = 16 << 20;
const ASSUMED_MESSAGE_BYTES: u64 = 32 << 10;
/// After this long without a message, the source is asked whether it has any left.
const LULL: Duration = Duration::from_millis(200);
/// For how long a queue with other consumers may have messages and deliver none.
const PATIENCE: Duration = Duration::from_secs(3);
const FULL: &str = "the queue is full here: raise its limit, or consume from it";

/// It stops soon after the counted backlog, however fast more arrives.
pub async fn run(migration: &Migration, link: &Arc<Link>, queue: &Queue, stop: watch::Receiver<()>) -> Result<()> {
    let session = migration.session(queue)?;
    let most = (WINDOW_BYTES / queue.mean_bytes.unwrap_or(ASSUMED_MESSAGE_BYTES).max(1)).clamp(2, MAX_WINDOW);
    // What is delivered in vain counts towards the source's delivery limit.
    let sizes = repeat_n(queue.mean_bytes.unwrap_or(1) as usize, most as usize);
    let window = session.room_in(&queue.name).await?.takes(sizes) as u16;
    ensure!(window > 0, FULL);
    let mut sink = Restoring { broker: migration.broker.clone(), session, queue: queue.name.as_str().into() };

    let (channel, left) = (link.channel().await?, queue.movable());
    let source = if queue.is_auto_delete {
        RemoteSource::new(link.clone(), channel.clone(), get(channel, short(&queue.name)?, left, stop), window)
    } else {
        let consumer = remote::consume(&channel, &queue.name, "", &Default::default(), window).await?;
        let taking = Taking { channel: channel.clone(), consumer, left, stop, is_cancelled: false };
        RemoteSource::new(link.clone(), channel, stream::try_unfold(taking, Taking::next), window)
    };
    migration.pump(source, &mut sink, pending()).await
}

/// Slower than a consumer, but it does not set off an auto-delete.
fn get(
    channel: Channel,
    queue: ShortString,
    count: u64,
    stop: watch::Receiver<()>,
) -> impl Stream<Item = Result<Delivery>> {
    let turns = stream::iter(0..count).take_while(move |_| ready(stop.has_changed().is_ok()));
    let answers = turns.then(move |_| {
        let (channel, queue) = (channel.clone(), queue.clone());
        async move { channel.basic_get(queue, Default::default()).await.transpose() }
    });
    answers.scan((), |(), answer| ready(answer)).map_ok(|got| got.delivery).map_err(plain)
}

/// A consumer that cancels itself, and then yields what was on its way. So nothing goes back as redelivered.
struct Taking {
    channel: Channel,
    consumer: Consumer,
    left: u64,
    stop: watch::Receiver<()>,
    is_cancelled: bool,
}

impl Taking {
    async fn next(mut self) -> Result<Option<(Delivery, Self)>> {
        let since = Instant::now();
        loop {
            if !self.is_cancelled && (self.left == 0 || self.stop.has_changed().is_err()) {
                self.channel.basic_cancel(self.consumer.tag(), Default::default()).await.map_err(plain)?;
                self.is_cancelled = true;
            }
            if let Ok(delivery) = timeout(LULL, self.consumer.next()).await {
                self.left = self.left.saturating_sub(1);
                return Ok(delivery.transpose().map_err(plain)?.map(|delivery| (delivery, self)));
            }
            let queue = remote::inspect(&self.channel, self.consumer.queue().as_str()).await?;
            let Backlog { ready, consumers } = queue.as_ref().context("the queue was deleted")?.into();
            // Its messages expired, or went to others, one of which may be the single active consumer.
            if ready == 0 || (consumers > 1 && since.elapsed() > PATIENCE) {
                self.left = 0;
            }
        }
    }
}

struct Restoring {
    broker: Broker,
    session: Session,
    queue: Arc<str>,
}

#[async_trait]
impl Sink for Restoring {
    fn send(&mut self, batch: &Batch) -> Outcomes {
        let (broker, session, queue) = (self.broker.clone(), self.session.clone(), self.queue.clone());
        let batch = batch.clone();
        Box::pin(async move {
            // Past its limit a queue would confirm a message and drop another.
            let fitting = session.room_in(&queue).await?.takes(batch.iter().map(|message| message.body.len()));
            let load = session.load_into(&queue, &publications(&batch[..fitting]))?;
            let mut outcomes = store(&broker, &session, load).await?;
            outcomes.resize(batch.len(), Published::Refused);
            Ok(outcomes)
        })
    }

    fn check_retry(&self, outcome: Published) -> Result<()> {
        ensure!(outcome == Published::Unroutable, FULL);
        bail!("the queue was deleted here")
    }
}
