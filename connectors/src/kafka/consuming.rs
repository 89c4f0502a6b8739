//! The settings of `kafka-in`, and the messages that it makes of records.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use kafka_protocol::records::Record;
use leveret_broker::stream::{KEY, TOMBSTONE};
use leveret_flow::component::{Category, Component, Context, Feed, Headers, ID, Id, Input, Message, Part};
use leveret_flow::endpoint::{EndpointName, Purpose};
use leveret_protocol::{FieldValue, Properties};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::records::Unreadable;
use super::{OFFSET, PARTITION, RECORDS, TIMESTAMP, TOPIC, check_topic, fetching, records};

const JOINED_BYTES: usize = 1 << 20;
const LONGEST_NAME: usize = 255;
/// A record's header of such a name would pass for the component's own.
const OWN_HEADERS: [&str; 8] = [ID, KEY, TOMBSTONE, TOPIC, PARTITION, OFFSET, TIMESTAMP, RECORDS];

/// Reads all partitions of a Kafka topic.
///
/// A record's value is the body, its headers are headers, and its key is `x-stream-key`. A record without a value has
/// `x-stream-tombstone`. It also sets `kafka_topic`, `kafka_partition`, `kafka_offset` and `kafka_timestamp` (in
/// milliseconds). Only committed transactions are read. The offsets are stored with the flow once the messages are
/// confirmed, and not in a consumer group.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaIn {
    /// A cluster of the type `kafka`.
    #[expect(dead_code, reason = "the engine reads it")]
    endpoint: EndpointName,
    /// The topic to read.
    pub(super) topic: String,
    /// Where the topic is read from the first time. A partition that is added later is read from its first record.
    #[serde(default)]
    pub(super) start: Start,
    /// Above 1, a message has the values of up to so many records of one partition, or 1 MiB, without their keys and
    /// headers. `kafka_records` counts them, and `kafka_offset` is the first one's.
    #[serde(default = "one")]
    join: usize,
    /// For `join`: what stands between two values.
    #[serde(default = "newline")]
    #[schemars(extend("format" = "multiline"))]
    delimiter: String,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    #[default]
    #[serde(alias = "earliest")]
    First,
    #[serde(alias = "latest")]
    Next,
}

fn one() -> usize {
    1
}

fn newline() -> String {
    "\n".to_owned()
}

#[async_trait]
impl Component for KafkaIn {
    const TYPE: &str = "kafka-in";
    const CATEGORY: Category = Category::Queues;
    const INPUT: Input = Input::Never;
    const ENDPOINT: Option<Purpose> = Some(Purpose::Kafka);

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.join > 0, "join must be 1 or more");
        check_topic(&self.topic)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let cluster = Cluster::of(&context).await?;
        let layout = cluster.layout(&self.topic, false).await?;
        Ok(Feed::spawn(|feed| fetching::run(self, cluster, layout, context, feed)))
    }
}

/// Where some records are from.
pub struct Source<'a> {
    /// Of the partition, for ever.
    pub name: &'a str,
    pub partition: i32,
    pub address: &'a Arc<str>,
}

impl KafkaIn {
    /// Each with the offset that follows it.
    pub(super) fn messages(&self, mut records: &[Record], source: &Source) -> Vec<(Message, i64)> {
        let mut messages = Vec::new();
        while let Some(first) = records.first() {
            let mut bytes = 0;
            let fitting = records.iter().take(self.join).take_while(|record| {
                bytes += records::size_of(record) + self.delimiter.len();
                bytes <= JOINED_BYTES
            });
            let together;
            (together, records) = records.split_at(fitting.count().max(1));
            let message =
                if self.join == 1 { self.single(first, source) } else { self.joined(first, together, source) };
            messages.push((message, together[together.len() - 1].offset.saturating_add(1)));
        }
        messages
    }

    pub(super) fn unreadable(&self, Unreadable { record, cause }: &Unreadable, source: &Source) -> (Message, i64) {
        let reason = format!("a batch of records cannot be read, and is the body: {cause:#}");
        (self.single(record, source).failed(&reason), record.offset.saturating_add(1))
    }

    fn single(&self, record: &Record, source: &Source) -> Message {
        let mut headers = Headers::default();
        let is_carried = |name: &str| name.len() <= LONGEST_NAME && !OWN_HEADERS.contains(&name);
        for (name, value) in record.headers.iter().filter(|(name, _)| is_carried(name)) {
            match value {
                Some(value) => headers.text(name, value),
                None => headers.value(name, FieldValue::Void),
            };
        }
        if let Some(key) = &record.key {
            headers.text(KEY, key);
        }
        if record.value.is_none() {
            headers.value(TOMBSTONE, true);
        }
        let message = self.describe(record, source, &mut headers).with_body(record.value.clone().unwrap_or_default());
        match record.headers.keys().any(|name| name.len() > LONGEST_NAME) {
            true => message.failed("a header's name has more than 255 bytes, and that header is left out"),
            false => message,
        }
    }

    fn joined(&self, first: &Record, all: &[Record], source: &Source) -> Message {
        let values = Vec::from_iter(all.iter().map(|record| record.value.as_deref().unwrap_or_default()));
        let message = self.describe(first, source, Headers::default().integer(RECORDS, all.len() as i64));
        message.with_body(values.join(self.delimiter.as_bytes()))
    }

    fn describe(&self, record: &Record, source: &Source, headers: &mut Headers) -> Message {
        headers.text(TOPIC, &self.topic).integer(PARTITION, source.partition.into()).integer(OFFSET, record.offset);
        headers.id(Id::at(source.name.as_bytes(), record.offset.cast_unsigned()));
        let time = u64::try_from(record.timestamp).ok();
        if time.is_some() {
            headers.integer(TIMESTAMP, record.timestamp);
        }
        let blank = Message { origin: Some(source.address.clone()), ..Message::new("") };
        blank.with_properties(Properties {
            timestamp: time.map(|it| it / 1000),
            headers: Some(headers.table()),
            ..blank.decoded()
        })
    }
}
