//! Copies a stream's records, which stay at the source.
//!
//! Each copy says in a header which offset it had there. So the stream here is itself the record of how far the copying
//! has come, and a run that follows any kind of interruption repeats nothing.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures_util::TryStreamExt;
use leveret_broker::engine::api::{Credit, Settlement};
use leveret_broker::message;
use leveret_broker::ops::{Published, Session};
use leveret_broker::stream::{OFFSET, Reading, Start};
use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::{Migration, Queue};
use crate::amqp::local::{publications, store};
use crate::amqp::remote::{self, Link, RemoteSource, plain};
use crate::engine::pump::{Outcomes, Sink, Source};
use crate::message::{Batch, Message};

const OLD_OFFSET: &str = "x-migrated-offset";
/// RabbitMQ does not tell the size of a stream's records.
const WINDOW: u16 = 500;
/// After this long without a record, and a round trip, a reader is taken to be at the end.
const LULL: Duration = Duration::from_millis(200);
/// For how long the end is chased while publishers move it.
const CHASE: Duration = Duration::from_secs(2);
const SCAN_BYTES: i64 = 2 << 20;

/// The offsets at the source that have no copy here yet. RabbitMQ may have skipped some of them.
pub async fn uncopied(migration: &Migration, link: &Arc<Link>, queue: &Queue) -> Result<Range<u64>> {
    let (first, last) = tokio::try_join!(probe(link, &queue.name, "first"), probe(link, &queue.name, "last"))?;
    let (Some(first), Some(last)) = (first, last) else { return Ok(0..0) };
    // Before a dry run, nothing has made the stream here.
    let copied = match migration.broker.topology().queue(&queue.vhost, &queue.name).cloned() {
        Some(here) => {
            let rules = here.stream_rules().context("it is not a stream here")?;
            ensure!(!rules.compacts, "it is compacted here, which would hide what has been copied");
            newest_copy(&migration.session(queue)?, &queue.name).await?
        }
        None => None,
    };
    ensure!(copied <= Some(last), "the stream here has copies from another source, or from an earlier stream");
    Ok(copied.map_or(first, |copied| first.max(copied + 1))..last + 1)
}

pub async fn run(migration: &Migration, link: &Arc<Link>, queue: &Queue, mut stop: watch::Receiver<()>) -> Result<()> {
    let Range { start, end } = uncopied(migration, link, queue).await?;
    if start == end {
        return Ok(());
    }
    let (source, _) = read(link, &queue.name, start.cast_signed().into(), WINDOW).await?;
    let (session, name) = (migration.session(queue)?, queue.name.as_str().into());
    let mut sink = Appending { broker: migration.broker.clone(), session, stream: name };
    migration.pump(Stamping { source, left: start..end }, &mut sink, async { drop(stop.changed().await) }).await
}

async fn read(link: &Arc<Link>, name: &str, from: FieldValue, window: u16) -> Result<(RemoteSource, lapin::Channel)> {
    let (channel, arguments) = (link.channel().await?, FieldTable::new().with(OFFSET, from));
    let deliveries = remote::consume(&channel, name, "", &arguments, window).await?.map_err(plain);
    Ok((RemoteSource::new(link.clone(), channel.clone(), deliveries, window), channel))
}

/// The offset of the `first` or the `last` record, which AMQP tells only by delivering it. `last` starts a batch early.
async fn probe(link: &Arc<Link>, name: &str, which: &str) -> Result<Option<u64>> {
    let is_first = which == "first";
    let (mut source, channel) = read(link, name, which.into(), if is_first { 1 } else { WINDOW }).await?;
    let (mut found, mut is_in_doubt, began) = (None, false, Instant::now());
    while found.is_none() || !is_first && began.elapsed() < CHASE {
        let Ok(batch) = timeout(LULL, source.next()).await else {
            if std::mem::replace(&mut is_in_doubt, true) {
                break;
            }
            // Its answer comes behind all that the channel has been sending.
            remote::inspect(&channel, name).await?;
            continue;
        };
        let batch = batch?;
        // RabbitMQ 3 may send more than the prefetch allows.
        let record = if is_first { batch.first() } else { batch.last() }.context("the stream was deleted")?;
        (found, is_in_doubt) = (Some(header(&record.properties, OFFSET).context("a record has no offset")?), false);
        source.acknowledge(&batch).await?;
    }
    source.close().await;
    Ok(found)
}

/// Its offset at the source. Clients may have appended here since, so ever longer stretches are searched, from the end.
async fn newest_copy(session: &Session, name: &str) -> Result<Option<u64>> {
    let status = session.stream_status(name).await?;
    let is_whole = status.records == status.next_offset - status.first_offset;
    ensure!(is_whole, "it has been compacted here, which hides what has been copied");
    let (mut end, mut length) = (status.next_offset, 1_u64);
    while end > status.first_offset {
        let start = end.saturating_sub(length).max(status.first_offset);
        if let Some(offset) = newest_copy_among(session, name, start..end).await? {
            return Ok(Some(offset));
        }
        (end, length) = (start, length.saturating_mul(16));
    }
    ensure!(status.first_offset == 0, "its older records have expired here, which hides what has been copied");
    Ok(None)
}

async fn newest_copy_among(session: &Session, name: &str, offsets: Range<u64>) -> Result<Option<u64>> {
    let (mut inlet, mut newest) = (session.inlet(name)?, None);
    let reading = Reading { start: Start::Offset(offsets.start), ..Reading::default() };
    inlet.read(reading, Credit { messages: (offsets.end - offsets.start).cast_signed(), bytes: SCAN_BYTES }).await?;
    loop {
        let run = inlet.next().await?.run;
        let copies = message::messages(&run.bytes).filter_map(|record| header(record.head.properties, OLD_OFFSET));
        newest = copies.last().or(newest);
        if run.end() >= offsets.end {
            return Ok(newest);
        }
        inlet.settle_all(Settlement::Ack);
        inlet.grant(Credit { messages: 0, bytes: run.bytes.len() as i64 });
    }
}

fn header(properties: &[u8], name: &str) -> Option<u64> {
    let value = Properties::decode(properties).ok()?.headers?.get(name.as_bytes())?;
    value.decode().ok()?.as_integer()?.try_into().ok()
}

/// Gives the records that are `left`, each with its offset under the other name.
struct Stamping {
    source: RemoteSource,
    left: Range<u64>,
}

#[async_trait]
impl Source for Stamping {
    async fn next(&mut self) -> Result<Vec<Message>> {
        let mut batch = if self.left.is_empty() { Vec::new() } else { self.source.next().await? };
        for message in &mut batch {
            let offset = header(&message.properties, OFFSET).context("a record has no offset")?;
            ensure!(offset >= self.left.start, "the source sent offset {offset} out of turn");
            self.left.start = offset + 1;
            message.properties = stamped(&message.properties, offset)?.into();
        }
        Ok(batch)
    }

    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        self.source.acknowledge(messages).await
    }

    async fn close(&mut self) {
        self.source.close().await;
    }
}

/// The application's own headers stay byte for byte.
fn stamped(properties: &[u8], offset: u64) -> Result<Vec<u8>> {
    let old = Properties::decode(properties)?;
    let others = old.headers.unwrap_or_default().without(OFFSET.as_bytes());
    let mut headers = RawTable(&others).without(OLD_OFFSET.as_bytes());
    headers.extend(FieldTable::new().with(OLD_OFFSET, offset.cast_signed()).to_raw());
    Ok(Properties { headers: Some(RawTable(&headers)), ..old }.to_bytes())
}

struct Appending {
    broker: leveret_broker::Broker,
    session: Session,
    stream: Arc<str>,
}

#[async_trait]
impl Sink for Appending {
    fn send(&mut self, batch: &Batch) -> Outcomes {
        let load = self.session.load_into(&self.stream, &publications(batch));
        let (broker, session) = (self.broker.clone(), self.session.clone());
        Box::pin(async move {
            let outcomes = store(&broker, &session, load?).await?;
            // A later batch must not pass it, or the next run would go on behind the gap.
            ensure!(outcomes.iter().all(|it| *it == Published::Stored), "the stream here refused records, or is gone");
            Ok(outcomes)
        })
    }
}
