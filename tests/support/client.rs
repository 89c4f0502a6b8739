//! A lapin connection with one confirming channel, and numbered messages that can be checked byte for byte.

use std::ops::Range;

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties, Consumer, PublisherConfirm};

use super::{Node, in_time};

pub const PREFETCH: u16 = 200;

impl Node {
    pub async fn connect(&self) -> Connection {
        in_time("a connection", Connection::connect(&self.uri(), ConnectionProperties::default())).await.unwrap()
    }

    pub async fn client(&self) -> Client {
        in_time("a channel", Client::connect(&self.uri())).await.unwrap()
    }
}

pub struct Client {
    pub connection: Connection,
    pub channel: Channel,
}

/// The arguments of a quorum queue.
pub fn quorum() -> FieldTable {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    arguments
}

impl Client {
    pub async fn connect(uri: &str) -> lapin::Result<Self> {
        let connection = Connection::connect(uri, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        channel.basic_qos(PREFETCH, Default::default()).await?;
        Ok(Self { connection, channel })
    }

    /// Declares a durable classic queue.
    pub async fn declare(&self, queue: &str) {
        self.declare_with(queue, QueueDeclareOptions::durable(), FieldTable::default()).await.unwrap();
    }

    pub async fn declare_quorum(&self, queue: &str) {
        self.declare_with(queue, QueueDeclareOptions::durable(), quorum()).await.unwrap();
    }

    /// The number of ready messages.
    pub async fn declare_with(
        &self,
        queue: &str,
        options: QueueDeclareOptions,
        arguments: FieldTable,
    ) -> lapin::Result<u64> {
        let declared = in_time("declare-ok", self.channel.queue_declare(queue.into(), options, arguments)).await;
        Ok(declared?.message_count().into())
    }

    /// The number of ready messages. An error closes the channel.
    pub async fn count(&self, queue: &str) -> lapin::Result<u64> {
        self.declare_with(queue, QueueDeclareOptions { passive: true, ..Default::default() }, FieldTable::default())
            .await
    }

    /// Sends one persistent message.
    pub async fn send(&self, queue: &str, number: u64, size: usize) -> lapin::Result<PublisherConfirm> {
        let properties = BasicProperties::default().with_delivery_mode(2);
        self.channel.basic_publish("".into(), queue.into(), Default::default(), &body(number, size), properties).await
    }

    /// Sends persistent messages and waits until all are confirmed.
    pub async fn publish(&self, queue: &str, numbers: Range<u64>, size: usize) {
        let mut confirms = Vec::new();
        for number in numbers {
            confirms.push(in_time("a publish", self.send(queue, number, size)).await.unwrap());
        }
        for confirm in confirms {
            assert!(in_time("a confirm", confirm).await.unwrap().is_ack());
        }
    }

    pub async fn consume(&self, queue: &str) -> Consumer {
        let consuming = self.channel.basic_consume(queue.into(), "".into(), Default::default(), FieldTable::default());
        in_time("consume-ok", consuming).await.unwrap()
    }

    /// Takes and acknowledges all that is ready, and returns it in order.
    pub async fn drain(&self, queue: &str) -> Vec<Received> {
        let count = self.count(queue).await.unwrap();
        let mut consumer = self.consume(queue).await;
        let mut received = Vec::new();
        for left in (0..count).rev() {
            let delivery = next_delivery(&mut consumer).await;
            if left % u64::from(PREFETCH / 2) == 0 {
                delivery.ack(BasicAckOptions { multiple: true }).await.unwrap();
            }
            received.push(Received::from(&delivery));
        }
        in_time("cancel-ok", self.channel.basic_cancel(consumer.tag(), Default::default())).await.unwrap();
        received
    }

    /// Checks that the queue holds just these messages, in order, and empties it.
    pub async fn expect(&self, queue: &str, numbers: Range<u64>) {
        assert_numbers(self.drain(queue).await.iter().map(|message| message.number), numbers);
    }
}

pub async fn next_delivery(consumer: &mut Consumer) -> Delivery {
    in_time("a delivery", consumer.next()).await.expect("the consumer is still attached").unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Received {
    pub number: u64,
    pub redelivered: bool,
}

impl From<&Delivery> for Received {
    fn from(delivery: &Delivery) -> Self {
        let number = u64::from_le_bytes(*delivery.data.first_chunk().unwrap());
        assert!(delivery.data == body(number, delivery.data.len()), "message {number} is damaged");
        Self { number, redelivered: delivery.redelivered }
    }
}

/// The number and the size over and over, so that a body that is cut, mixed up or damaged shows.
pub fn body(number: u64, size: usize) -> Vec<u8> {
    let unit = [number.to_le_bytes(), (size as u64).to_le_bytes()].concat();
    assert!(size >= unit.len());
    let mut body = unit.repeat(size.div_ceil(unit.len()));
    body.truncate(size);
    body
}

/// Reports the first difference, not two long lists.
#[track_caller]
pub fn assert_numbers(found: impl IntoIterator<Item = u64>, expected: Range<u64>) {
    let mut next = expected.start;
    for number in found {
        assert_eq!(number, next, "a message is missing, doubled or out of order");
        next += 1;
    }
    assert_eq!(next, expected.end, "the messages do not end where they should");
}
