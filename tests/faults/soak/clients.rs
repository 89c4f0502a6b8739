//! One connection's life, for each kind of client. An error only ends the connection.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use rand::{random, random_range, random_ratio};
use tokio::time::{Instant, sleep, timeout_at};

use super::load::Stream;
use crate::support::client::{Client, Received, quorum};

const BURST_EVERY: Duration = Duration::from_millis(100);
const BURST: usize = 10;
const ACK_EVERY: u64 = 25;
const MOST_UNCONFIRMED: usize = 200;
/// Larger than one record of the journal.
const LARGE: usize = 700_000;

fn end_of_life() -> Instant {
    Instant::now() + Duration::from_millis(random_range(500..20_000))
}

/// Leaves without waiting for its last confirms.
pub async fn publish(client: &Client, stream: &Stream) -> lapin::Result<()> {
    let (connection, end, mut unconfirmed) = (random(), end_of_life(), VecDeque::new());
    while Instant::now() < end {
        for _ in 0..BURST.min(MOST_UNCONFIRMED - unconfirmed.len()) {
            let number = stream.ledger().publish(connection);
            let size = if random_ratio(1, 5000) { LARGE } else { random_range(16..stream.largest) };
            unconfirmed.push_back((number, client.send(stream.queue, stream.first + number as u64, size).await?));
        }
        sleep(BURST_EVERY).await;
        while let Some((number, confirm)) = unconfirmed.front_mut()
            && let Some(answer) = confirm.now_or_never()
        {
            if answer?.is_ack() {
                stream.note(|ledger| ledger.confirm(*number));
            }
            unconfirmed.pop_front();
        }
    }
    Ok(())
}

/// It is exclusive, so that its successor starts only once the queue has back all that this one held.
pub async fn consume(client: &Client, stream: &Stream) -> lapin::Result<()> {
    let (end, exclusive) = (end_of_life(), BasicConsumeOptions { exclusive: true, ..Default::default() });
    let mut consumer =
        client.channel.basic_consume(stream.queue.into(), "".into(), exclusive, Default::default()).await?;
    let (mut is_cancelled, mut unacknowledged) = (false, None);
    let all_so_far = BasicAckOptions { multiple: true };
    loop {
        if !is_cancelled && (end <= Instant::now() || !stream.is_read()) {
            client.channel.basic_cancel(consumer.tag(), Default::default()).await?;
            is_cancelled = true;
        }
        let Ok(next) = timeout_at(Instant::now() + BURST_EVERY, consumer.next()).await else { continue };
        let Some(delivery) = next.transpose()? else { break };
        let received = Received::from(&delivery);
        stream
            .note(|ledger| ledger.deliver(Received { number: received.number.wrapping_sub(stream.first), ..received }));
        // So that a fault finds messages that are out.
        unacknowledged = Some(delivery);
        if let Some(delivery) = unacknowledged.take_if(|it| it.delivery_tag % ACK_EVERY == 0) {
            delivery.ack(all_so_far).await?;
        }
    }
    if let Some(delivery) = unacknowledged {
        delivery.ack(all_so_far).await?;
    }
    // The first answer follows the deliveries that crossed the cancellation, and the second their return.
    client.count(stream.queue).await?;
    client.count(stream.queue).await.map(drop)
}

/// Makes queues, uses them, and deletes them or leaves that to the broker.
pub async fn visit(client: &Client) -> lapin::Result<()> {
    let (channel, exclusive) = (&client.channel, QueueDeclareOptions { exclusive: true, ..Default::default() });
    let own = channel.queue_declare("".into(), exclusive, FieldTable::default()).await?;
    let name = || own.name().clone();
    channel.queue_bind(name(), "amq.topic".into(), name(), Default::default(), FieldTable::default()).await?;
    client.send(name().as_str(), 0, 1000).await?.await?;
    channel.basic_get(name(), Default::default()).await?;

    channel.queue_declare("brief".into(), QueueDeclareOptions::durable(), quorum()).await?;
    client.send("brief", 0, 1000).await?.await?;
    channel.queue_delete("brief".into(), Default::default()).await.map(drop)
}
