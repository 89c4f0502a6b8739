//! `kafka-out`: writes each message as a record, with one batch at a time on its way to each partition.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, Error, Result, anyhow, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::Record;
use leveret_broker::routing::partition_of;
use leveret_broker::stream::{self, KEY, TOMBSTONE};
use leveret_flow::component::{Batch, Category, Component, Context, ID, Message, Outcome, Part, Processor, Size};
use leveret_flow::compression::Compression;
use leveret_flow::endpoint::{EndpointName, Purpose};
use leveret_flow::expression::{Template, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use super::cluster::{Cluster, Layout, has_moved, topic_name};
use super::{Address, OFFSET, PARTITION, RECORDS, TIMESTAMP, TOPIC, check_topic, records};

/// They tell of the message's way so far, or stand for a part of the record.
const OWN_HEADERS: [&str; 9] = [ID, KEY, TOMBSTONE, stream::OFFSET, TOPIC, PARTITION, OFFSET, TIMESTAMP, RECORDS];
const LAYOUT_FRESH: Duration = Duration::from_secs(30);
const MOST_LAYOUTS: usize = 1000;
const ALL_REPLICAS: i16 = -1;

/// Writes each message to a Kafka topic as a record.
///
/// The body is the value, and a message with `x-stream-tombstone` has none. The record's time is `kafka_timestamp`, the
/// message's own, or now. A message leaves the flow once all replicas that are in sync have it, and may be written
/// twice after a fault. One that the broker refuses, such as one that is too large, goes to `failure`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaOut {
    /// A cluster of the type `kafka`.
    #[expect(dead_code, reason = "the engine reads it")]
    endpoint: EndpointName,
    /// The topic to write to. One that is missing is waited for.
    topic: Template,
    /// The default is the header `x-stream-key`, if the message has it.
    key: Option<Template>,
    /// By default the key picks it as Kafka's Java client would, and records without one take turns.
    partition: Option<Template>,
    /// The names of the headers to send. By default they are all but those that flows and streams set themselves.
    headers: Option<Vec<String>>,
    /// For each batch.
    #[serde(default)]
    compression: Compression,
    /// A partition is sent no more at once, before compression, unless one record is larger.
    #[serde(default = "batch_size")]
    batch_size: Size,
}

fn batch_size() -> Size {
    Size(1_000_000)
}

#[async_trait]
impl Component for KafkaOut {
    const TYPE: &str = "kafka-out";
    const CATEGORY: Category = Category::Queues;
    const OUTPUTS: &[&str] = &[];
    const ENDPOINT: Option<Purpose> = Some(Purpose::Kafka);

    fn check(&self, _has_input: bool) -> Result<()> {
        self.topic.literal().map_or(Ok(()), check_topic)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let cluster = Cluster::of(&context).await?;
        cluster.brokers().await?;
        Ok(Part::Processor(Box::new(Producer { settings: self, cluster, layouts: HashMap::new(), turn: 0 })))
    }
}

impl KafkaOut {
    fn topic_of(&self, message: &Message) -> Result<String> {
        self.topic.render(message).and_then(|topic| check_topic(&topic).map(|()| topic)).context("topic")
    }

    fn record(&self, message: &Message, now: i64) -> Result<Record> {
        let time = message.header(TIMESTAMP).and_then(|it| it.decode().ok()?.as_integer());
        let time = time.or_else(|| i64::try_from(message.decoded().timestamp?.checked_mul(1000)?).ok());
        let mut record = records::blank(time.filter(|time| *time >= 0).unwrap_or(now));
        let bytes_of = |value: Value| value.into_bytes().map(|bytes| Bytes::from(bytes.into_owned()));
        record.key = match &self.key {
            Some(key) => Some(key.value(message).and_then(bytes_of).context("key")?),
            None => message.header(KEY).map(|key| Bytes::copy_from_slice(key.content())),
        };
        let is_tombstone =
            message.header(TOMBSTONE).is_some_and(|it| it.equals(&true.into())) && message.body.is_empty();
        record.value = (!is_tombstone).then(|| message.body.clone());
        for (name, value) in message.headers().entries() {
            let name = String::from_utf8_lossy(name);
            if self
                .headers
                .as_ref()
                .map_or(!OWN_HEADERS.contains(&&*name), |wanted| wanted.iter().any(|it| *it == name))
            {
                let value = bytes_of(Value::of_header(&name, Some(value))).ok();
                record.headers.insert(StrBytes::from_string(name.into_owned()), value);
            }
        }
        Ok(record)
    }

    fn partition(&self, message: &Message, record: &Record, layout: &Layout, turn: usize) -> Result<usize> {
        let count = layout.leaders.len();
        let has_leader = |partition: &usize| layout.leaders[*partition].is_some();
        let partition = match (&self.partition, &record.key) {
            (Some(chosen), _) => chosen.value(message).and_then(|it| it.whole()).context("partition")?,
            (None, Some(key)) => partition_of(key, count),
            (None, None) => (0..count).map(|step| (turn + step) % count).find(has_leader).unwrap_or(0),
        };
        ensure!(partition < count, "the topic has no partition {partition}");
        Ok(partition)
    }
}

struct Producer {
    settings: Arc<KafkaOut>,
    cluster: Cluster,
    layouts: HashMap<String, (Layout, Instant)>,
    turn: usize,
}

/// What goes to one partition.
#[derive(Default)]
struct Parcel {
    /// Of its messages in the batch.
    places: Vec<usize>,
    records: Vec<Record>,
    bytes: usize,
}

type Parcels = BTreeMap<(String, i32), Parcel>;

/// Why a partition has not taken a batch.
type Refusal = (ResponseError, Option<StrBytes>);

fn is_about_records(error: ResponseError) -> bool {
    use ResponseError::*;
    matches!(error, MessageTooLarge | RecordListTooLarge | InvalidRecord | InvalidTimestamp | CorruptMessage)
}

fn describe((error, text): &Refusal) -> String {
    format!("Kafka answers {error}{}", text.as_ref().map(|text| format!(": {text}")).unwrap_or_default())
}

impl Producer {
    async fn layout(&mut self, topic: &str) -> Result<&Layout> {
        if self.layouts.get(topic).is_none_or(|(_, since)| since.elapsed() > LAYOUT_FRESH) {
            if self.layouts.len() >= MOST_LAYOUTS {
                self.layouts.clear();
            }
            self.layouts.insert(topic.to_owned(), (self.cluster.layout(topic, true).await?, Instant::now()));
        }
        Ok(&self.layouts[topic].0)
    }

    /// Of the first messages, until a partition's parcel is full. Each gets [`Outcome::Again`], unless it has failed.
    async fn pack(&mut self, batch: &[Message], outcomes: &mut Vec<Outcome>) -> Result<BTreeMap<Address, Parcels>> {
        let (settings, turn, mut all) = (self.settings.clone(), self.turn, BTreeMap::<Address, Parcels>::new());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        for message in batch {
            let (topic, record) =
                match settings.topic_of(message).and_then(|it| Ok((it, settings.record(message, now)?))) {
                    Ok(made) => made,
                    Err(error) => {
                        outcomes.push(Outcome::failure(&error));
                        continue;
                    }
                };
            let found =
                self.layout(&topic).await.and_then(|layout| match settings.partition(message, &record, layout, turn) {
                    Ok(it) => layout.leaders[it]
                        .clone()
                        .map(|leader| Ok((leader, it)))
                        .with_context(|| format!("partition {it} has no leader")),
                    Err(error) => Ok(Err(error)),
                });
            match found {
                Ok(Ok((leader, partition))) => {
                    let (parcel, bytes) = (
                        all.entry(leader).or_default().entry((topic, partition as i32)).or_default(),
                        records::size_of(&record),
                    );
                    if parcel.bytes > 0 && (parcel.bytes + bytes) as u64 > settings.batch_size.0 {
                        break;
                    }
                    parcel.places.push(outcomes.len());
                    parcel.records.push(record);
                    parcel.bytes += bytes;
                    outcomes.push(Outcome::Again);
                }
                Ok(Err(error)) => outcomes.push(Outcome::failure(&error)),
                // Those before it go first, and then it meets its trouble alone.
                Err(_) if !outcomes.is_empty() => break,
                Err(trouble) => return Err(trouble),
            }
        }
        Ok(all)
    }

    /// It gives an answer for each of the batches, in their order.
    async fn produce(
        &self,
        leader: &Address,
        batches: Vec<((String, i32), Vec<Record>)>,
    ) -> Result<Vec<Option<Refusal>>> {
        let (compression, places) = (self.settings.compression, Vec::from_iter(batches.iter().map(|it| it.0.clone())));
        let encode = move || {
            let mut topics = BTreeMap::<_, Vec<_>>::new();
            for ((topic, partition), records) in batches {
                let data = PartitionProduceData::default().with_index(partition);
                topics.entry(topic).or_default().push(data.with_records(Some(records::encode(records, compression)?)));
            }
            let data = |(topic, all): (String, _)| {
                TopicProduceData::default().with_name(topic_name(&topic)).with_partition_data(all)
            };
            anyhow::Ok(topics.into_iter().map(data).collect())
        };
        let wait = (self.cluster.settings.timeout.0.as_millis() * 3 / 4).min(i32::MAX as u128) as i32;
        let request =
            ProduceRequest::default().with_transactional_id(None).with_acks(ALL_REPLICAS).with_timeout_ms(wait);
        let answer =
            self.cluster.ask(leader, &request.with_topic_data(tokio::task::spawn_blocking(encode).await??)).await?;
        let each = answer
            .responses
            .iter()
            .flat_map(|topic| topic.partition_responses.iter().map(|it| ((topic.name.as_str(), it.index), it)));
        let answers = HashMap::<_, _>::from_iter(each);
        let answer_for = |(topic, partition): &(String, i32)| {
            let found = answers.get(&(topic.as_str(), *partition)).context("the broker leaves out a partition")?;
            Ok(found.error_code.err().map(|error| (error, found.error_message.clone())))
        };
        places.iter().map(answer_for).collect()
    }

    /// A batch that is refused for its records is sent in halves, until the one at fault is alone.
    async fn send(&self, leader: &Address, mut parcels: Parcels, sent: &mut Vec<(usize, Outcome)>) -> Result<()> {
        let (mut most, mut trouble) = (HashMap::<(String, i32), usize>::new(), Ok(()));
        while !parcels.is_empty() {
            let count = |place: &(String, i32), parcel: &Parcel| {
                parcel.records.len().min(most.get(place).copied().unwrap_or(usize::MAX))
            };
            let counts = Vec::from_iter(parcels.iter().map(|(place, parcel)| count(place, parcel)));
            let batches = parcels
                .iter()
                .zip(&counts)
                .map(|((place, parcel), &count)| (place.clone(), parcel.records[..count].to_vec()));
            let answers = self.produce(leader, batches.collect()).await?;
            for (((place, parcel), count), answer) in parcels.iter_mut().zip(counts).zip(answers) {
                let address = self.cluster.address(&place.0);
                let (done, next) = match &answer {
                    Some(refusal) if !is_about_records(refusal.0) => {
                        trouble =
                            Err(Error::new(refusal.0).context(format!("topic {:?}, partition {}", place.0, place.1)));
                        parcel.records.clear();
                        continue;
                    }
                    Some(_) if count > 1 => (0, count / 2),
                    _ => (count, count * 2),
                };
                let outcome = || {
                    answer
                        .as_ref()
                        .map_or(Outcome::Sent(address.clone(), None), |it| Outcome::Failure(describe(it), None))
                };
                sent.extend(parcel.places.drain(..done).map(|place| (place, outcome())));
                parcel.records.drain(..done);
                most.insert(place.clone(), next);
            }
            parcels.retain(|_, parcel| !parcel.records.is_empty());
        }
        trouble
    }
}

#[async_trait]
impl Processor for Producer {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        self.turn += 1;
        let (all, this, mut sending) = (self.pack(&batch, outcomes).await?, &*self, Vec::new());
        for (leader, parcels) in all {
            sending.push(async move {
                let mut sent = Vec::new();
                (this.send(&leader, parcels, &mut sent).await, sent)
            });
        }
        let mut trouble = Ok(());
        for (ended, sent) in join_all(sending).await {
            sent.into_iter().for_each(|(place, outcome)| outcomes[place] = outcome);
            trouble = trouble.and(ended);
        }
        trouble.map_err(|error| match error.downcast_ref().copied().is_some_and(has_moved) {
            true => anyhow!("{error:#}: its leader is changing"),
            false => error,
        })
    }
}
