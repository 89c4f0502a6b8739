//! Writing and reading records with lapin.

use lapin::message::Delivery;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Consumer};
use serde_json::Value;

use crate::support::client::{Client, next_delivery};
use crate::support::{Node, in_time, wait_for};

pub type Pairs<'a> = &'a [(&'a str, AMQPValue)];

pub fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub fn number(number: i64) -> AMQPValue {
    AMQPValue::LongLongInt(number)
}

pub fn table(pairs: Pairs) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in pairs {
        table.insert((*name).into(), value.clone());
    }
    table
}

pub fn header<'d>(delivery: &'d Delivery, name: &str) -> Option<&'d AMQPValue> {
    delivery.properties.headers().as_ref()?.inner().get(name)
}

pub fn offset(delivery: &Delivery) -> i64 {
    header(delivery, "x-stream-offset").and_then(AMQPValue::as_long_long_int).expect("an offset")
}

/// The next ones, each acknowledged.
pub async fn take(consumer: &mut Consumer, count: usize) -> Vec<Delivery> {
    let mut taken = Vec::new();
    for _ in 0..count {
        taken.push_mut(next_delivery(consumer).await).ack(Default::default()).await.unwrap();
    }
    taken
}

pub async fn offsets(consumer: &mut Consumer, count: usize) -> Vec<i64> {
    take(consumer, count).await.iter().map(offset).collect()
}

impl Client {
    pub async fn try_stream(&self, name: &str, arguments: Pairs<'_>) -> lapin::Result<u64> {
        let arguments = [arguments, &[("x-queue-type", text("stream"))]].concat();
        self.declare_with(name, QueueDeclareOptions::durable(), table(&arguments)).await
    }

    pub async fn stream(&self, name: &str, arguments: Pairs<'_>) {
        self.try_stream(name, arguments).await.unwrap();
    }

    /// Sends all before it waits. Returns which were confirmed.
    pub async fn append(&self, stream: &str, records: impl IntoIterator<Item = (FieldTable, Vec<u8>)>) -> Vec<bool> {
        let (mut confirms, mut verdicts) = (Vec::new(), Vec::new());
        for (headers, body) in records {
            let properties = BasicProperties::default().with_headers(headers);
            let sent = self.channel.basic_publish("".into(), stream.into(), Default::default(), &body, properties);
            confirms.push(in_time("a publish", sent).await.unwrap());
        }
        for confirm in confirms {
            verdicts.push(in_time("a confirm", confirm).await.unwrap().is_ack());
        }
        verdicts
    }

    pub async fn try_reader(&self, stream: &str, tag: &str, arguments: Pairs<'_>) -> lapin::Result<Consumer> {
        in_time(
            "consume-ok",
            self.channel.basic_consume(stream.into(), tag.into(), Default::default(), table(arguments)),
        )
        .await
    }

    pub async fn reader(&self, stream: &str, from: AMQPValue) -> Consumer {
        self.try_reader(stream, "", &[("x-stream-offset", from)]).await.unwrap()
    }
}

impl Node {
    /// What its leader says of a plain stream, once that `holds`.
    #[track_caller]
    pub fn wait_for_stream(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let ask = || self.http("GET", &format!("/api/streams/%2f/{name}"), None).1["partitions"][0].take();
        wait_for(what, || Some(ask()).filter(|stream| stream["records"].is_u64() && holds(stream)))
    }
}
