//! Reads a topic's partitions from their leaders, and stores each one's offset once its messages are confirmed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use bytes::Bytes;
use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchRequest, ListOffsetsRequest};
use leveret_flow::component::{Context, Feed, Level, Message, State};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::cluster::{Cluster, Layout, has_moved, topic_name};
use super::consuming::{KafkaIn, Source, Start};
use super::{Address, records};

/// The cluster is looked at again this often, for new partitions.
const ROUND: Duration = Duration::from_secs(30);
/// And this soon while a partition cannot be read.
const TROUBLED_ROUND: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const FETCH_BYTES: i32 = 2 << 20;
const PARTITION_BYTES: i32 = 1 << 20;
const READ_COMMITTED: i8 = 1;
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;
const NO_ID: &str = "00000000-0000-0000-0000-000000000000";

/// By partition.
type Offsets = BTreeMap<i32, i64>;

struct Reader {
    settings: Arc<KafkaIn>,
    cluster: Cluster,
    context: Context,
    feed: Feed,
    state: State,
}

pub async fn run(
    settings: Arc<KafkaIn>,
    cluster: Cluster,
    mut layout: Layout,
    context: Context,
    feed: Feed,
) -> Result<()> {
    let reader = Reader { settings, cluster, state: context.state().await?, context, feed };
    loop {
        reader.round(&layout).await?;
        let Some(next) = reader.feed.unless_stopped(reader.cluster.layout(&reader.settings.topic, false)).await else {
            return Ok(());
        };
        layout = next?;
    }
}

fn name_of(layout: &Layout, partition: i32) -> String {
    format!("{}/{partition}", layout.identity)
}

impl Reader {
    /// One leader's trouble does not hold up the others.
    async fn round(&self, layout: &Layout) -> Result<()> {
        let (offsets, leaders) = (self.starting_offsets(layout).await?, layout.by_leader());
        let leaderless = layout.leaders.iter().position(Option::is_none);
        let end = watch::Sender::new(Instant::now() + if leaderless.is_some() { TROUBLED_ROUND } else { ROUND });
        let follow = async |(leader, partitions): (&Address, Vec<i32>)| {
            let followed = self.follow(layout, leader, &partitions, &offsets, &end).await;
            end.send_modify(|end| *end = (*end).min(Instant::now() + TROUBLED_ROUND));
            followed
        };
        let mut following = Vec::new();
        for led in leaders {
            following.push(follow(led));
        }
        let (read, troubles): (Vec<_>, Vec<_>) = join_all(following).await.into_iter().partition(Result::is_ok);
        let leaderless = leaderless.map(|partition| anyhow::anyhow!("partition {partition} has no leader"));
        match troubles.into_iter().find_map(Result::err).or(leaderless) {
            Some(trouble) if read.is_empty() => return Err(trouble),
            Some(trouble) => self.context.bulletin(Level::Warning, &format!("{trouble:#}")),
            None => {}
        }
        Ok(())
    }

    /// Those that are stored. With `next`, all are stored before the first message, or a fault would move the start.
    async fn starting_offsets(&self, layout: &Layout) -> Result<Offsets> {
        let (stored, partitions) = (self.load(layout).await?, 0..layout.leaders.len() as i32);
        let known =
            partitions.filter_map(|it| Some((it, stored.get(name_of(layout, it).as_bytes())?[..].try_into().ok()?)));
        let mut offsets = Offsets::from_iter(known.map(|(partition, bytes)| (partition, i64::from_be_bytes(bytes))));
        let topic = format!("{}/", layout.topic());
        // A topic that was deleted and made again has only new records.
        if self.settings.start == Start::Next && !stored.keys().any(|key| key.starts_with(topic.as_bytes())) {
            anyhow::ensure!(layout.leaders.iter().all(Option::is_some), "a partition has no leader");
            for (leader, partitions) in layout.by_leader() {
                offsets.append(&mut self.offsets_at(LATEST, leader, &partitions).await?);
            }
            self.save(layout, &offsets).await?;
        }
        Ok(offsets)
    }

    /// A topic gets its id when the brokers are upgraded to have ids, and is still the same.
    async fn load(&self, layout: &Layout) -> Result<BTreeMap<Bytes, Bytes>> {
        let (stored, mut changes) = (self.state.load().await?, Vec::new());
        let without_id = format!("{}/{NO_ID}/", layout.topic());
        for (key, offset) in stored.iter().filter(|_| !layout.identity.ends_with(NO_ID)) {
            if let Some(partition) = key.strip_prefix(without_id.as_bytes()) {
                let new_key = [layout.identity.as_bytes(), b"/", partition].concat();
                changes.extend([(new_key.into(), Some(offset.clone())), (key.clone(), None)]);
            }
        }
        if changes.is_empty() {
            return Ok(stored);
        }
        self.state.save(changes).await?;
        self.state.load().await
    }

    async fn save(&self, layout: &Layout, offsets: &Offsets) -> Result<()> {
        let change = |(partition, offset): (&i32, &i64)| {
            (name_of(layout, *partition).into(), Some(Bytes::copy_from_slice(&offset.to_be_bytes())))
        };
        self.state.save(offsets.iter().map(change).collect()).await
    }

    async fn offsets_at(&self, time: i64, leader: &Address, partitions: &[i32]) -> Result<Offsets> {
        let wanted =
            partitions.iter().map(|&it| ListOffsetsPartition::default().with_partition_index(it).with_timestamp(time));
        let topic =
            ListOffsetsTopic::default().with_name(topic_name(&self.settings.topic)).with_partitions(wanted.collect());
        let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_isolation_level(READ_COMMITTED);
        let answer = self.cluster.ask(leader, &request.with_topics(vec![topic])).await?;
        let found = Vec::from_iter(answer.topics.into_iter().flat_map(|topic| topic.partitions));
        let offset_of = |&partition: &i32| {
            let found =
                found.iter().find(|it| it.partition_index == partition).context("the broker leaves out a partition")?;
            found
                .error_code
                .err()
                .map_or(Ok((partition, found.offset)), |error| bail!("partition {partition}: {error}"))
        };
        partitions.iter().map(offset_of).collect()
    }

    /// Until the round ends, the source stops, or a partition has moved.
    async fn follow(
        &self,
        layout: &Layout,
        leader: &Address,
        partitions: &[i32],
        stored: &Offsets,
        end: &watch::Sender<Instant>,
    ) -> Result<()> {
        let unknown = Vec::from_iter(partitions.iter().copied().filter(|partition| !stored.contains_key(partition)));
        let mut offsets =
            if unknown.is_empty() { Offsets::new() } else { self.offsets_at(EARLIEST, leader, &unknown).await? };
        offsets.extend(partitions.iter().filter_map(|partition| Some((*partition, *stored.get(partition)?))));
        for turn in 0.. {
            let Some(fetched) = self.feed.unless_stopped(self.fetch(leader, &offsets, turn)).await else { break };
            let (good, bad): (Vec<_>, Vec<_>) = fetched?.into_iter().partition(|data| data.error_code == 0);
            self.deliver(layout, good, &mut offsets).await?;
            for (partition, error) in bad.iter().filter_map(|data| Some((data.partition_index, data.error_code.err()?)))
            {
                match error {
                    ResponseError::OffsetOutOfRange => self.reset(leader, partition, &mut offsets).await?,
                    _ if has_moved(error) => {
                        sleep(LONGEST_WAIT).await;
                        return Ok(());
                    }
                    _ => bail!("partition {partition}: {error}"),
                }
            }
            if *end.borrow() <= Instant::now() {
                break;
            }
        }
        Ok(())
    }

    /// A broker fills its answer in the order of the request, so the partitions take turns at being first.
    async fn fetch(&self, leader: &Address, offsets: &Offsets, turn: usize) -> Result<Vec<PartitionData>> {
        let mut wanted = Vec::from_iter(offsets.iter().map(|(&partition, &offset)| {
            FetchPartition::default()
                .with_partition(partition)
                .with_fetch_offset(offset)
                .with_partition_max_bytes(PARTITION_BYTES)
        }));
        wanted.rotate_left(turn % offsets.len());
        let topic = FetchTopic::default().with_topic(topic_name(&self.settings.topic)).with_partitions(wanted);
        let wait = LONGEST_WAIT.min(self.cluster.settings.timeout.0 / 2).as_millis() as i32;
        let request = FetchRequest::default().with_max_wait_ms(wait).with_min_bytes(1).with_max_bytes(FETCH_BYTES);
        let answer =
            self.cluster.ask(leader, &request.with_isolation_level(READ_COMMITTED).with_topics(vec![topic])).await?;
        answer.error_code.err().map_or(Ok(()), Err)?;
        let found = answer.responses.into_iter().flat_map(|topic| topic.partitions);
        Ok(found.filter(|data| offsets.contains_key(&data.partition_index)).collect())
    }

    async fn deliver(&self, layout: &Layout, fetched: Vec<PartitionData>, offsets: &mut Offsets) -> Result<()> {
        let (settings, address) = (self.settings.clone(), self.cluster.address(&self.settings.topic));
        let fetched = fetched.into_iter().filter(|data| data.records.as_ref().is_some_and(|it| !it.is_empty()));
        let fetched =
            Vec::from_iter(fetched.map(|it| (name_of(layout, it.partition_index), offsets[&it.partition_index], it)));
        if fetched.is_empty() {
            return Ok(());
        }
        let (messages, steps) = tokio::task::spawn_blocking(move || unpack(&settings, fetched, &address)).await?;
        let confirmed = self.feed.send(messages).await;
        let reached = steps.into_iter().take_while(|step| step.messages <= confirmed);
        let mut reached = Offsets::from_iter(reached.map(|step| (step.partition, step.offset)));
        self.save(layout, &reached).await?;
        offsets.append(&mut reached);
        Ok(())
    }

    /// To the first record that there is, which loses no more than is lost already.
    async fn reset(&self, leader: &Address, partition: i32, offsets: &mut Offsets) -> Result<()> {
        let mut first = self.offsets_at(EARLIEST, leader, &[partition]).await?;
        let (wanted, found) = (offsets[&partition], first[&partition]);
        let text = match found - wanted {
            0 => bail!("partition {partition} refuses its own first offset"),
            missed @ 1.. => format!("partition {partition} has dropped {missed} offsets before they were read"),
            _ => format!("partition {partition} ends before offset {wanted}, and is read again from its first record"),
        };
        self.context.bulletin(Level::Warning, &text);
        offsets.append(&mut first);
        Ok(())
    }
}

/// Where a partition goes on once so many messages are confirmed.
struct Step {
    messages: usize,
    partition: i32,
    offset: i64,
}

/// Each partition comes with its name, and the offset that was asked for.
fn unpack(
    settings: &KafkaIn,
    fetched: Vec<(String, i64, PartitionData)>,
    address: &Arc<str>,
) -> (Vec<Message>, Vec<Step>) {
    let (mut messages, mut steps, mut room) = (Vec::new(), Vec::new(), records::room());
    for (name, offset, data) in fetched {
        let aborted =
            data.aborted_transactions.iter().flatten().map(|it| (it.first_offset, it.producer_id.0)).collect();
        let (partition, decoded) =
            (data.partition_index, records::decode(data.records.unwrap_or_default(), offset, aborted, &mut room));
        let source = Source { name: &name, partition, address };
        let unreadable = decoded.unreadable.iter().map(|batch| settings.unreadable(batch, &source));
        for (message, offset) in unreadable.chain(settings.messages(&decoded.records, &source)) {
            messages.push(message);
            steps.push(Step { messages: messages.len(), partition, offset });
        }
        steps.push(Step { messages: messages.len(), partition, offset: decoded.next_offset });
    }
    (messages, steps)
}
