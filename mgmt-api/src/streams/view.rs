//! Streams as JSON.

use std::collections::BTreeMap;

use axum::extract::Path;
use leveret_broker::ids::QueueId;
use leveret_broker::meta::Name;
use leveret_broker::ops;
use leveret_broker::stream::{Position, StreamStatus};
use schemars::JsonSchema;
use serde::Serialize;

use super::StreamPath;
use super::settings::StreamSettings;
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::error::ApiError;
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry};
use crate::queues::replica_view::ReplicaView;
use crate::queues::view::{Describer, Queue, QueueState};
use crate::scope::Scope;
use crate::survey::{Report, survey};

#[derive(Serialize, JsonSchema)]
pub struct Stream {
    vhost: Name,
    name: Name,
    is_super_stream: bool,
    /// Of a partition that was asked for by its own name.
    #[serde(skip_serializing_if = "Option::is_none")]
    super_stream: Option<Name>,
    /// In their order. A plain stream has one, with its own name.
    partitions: Vec<Partition>,
    /// Left out unless every partition's leader answered.
    #[serde(flatten)]
    sums: Option<Sizes>,
}

#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
struct Sizes {
    /// How many are still there.
    records: u64,
    /// What they take on the leader, on its disk and in its memory.
    stored_bytes: u64,
    /// What they would take without compression.
    raw_bytes: u64,
}

#[derive(Serialize, JsonSchema)]
struct Partition {
    /// Of its queue.
    name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    binding_key: Option<Name>,
    state: QueueState,
    #[serde(skip_serializing_if = "Option::is_none")]
    leader: Option<Name>,
    /// The nodes whose copies count towards a majority.
    members: Vec<Name>,
    online: Vec<Name>,
    replicas: Vec<ReplicaView<Name>>,
    policy: Option<Name>,
    settings: StreamSettings,
    #[serde(flatten)]
    counts: Option<StreamCounts>,
}

/// What only the leader knows.
#[derive(Serialize, JsonSchema)]
pub struct StreamCounts {
    first_offset: u64,
    next_offset: u64,
    #[serde(flatten)]
    sizes: Sizes,
    /// `raw_bytes` divided by `stored_bytes`, and 1 while it is empty.
    compression_ratio: f64,
    segments: u64,
    /// In closed segments that compaction has yet to clean.
    dirty_bytes: u64,
    /// The offset up to which compaction has cleaned.
    cleaned_below: u64,
    /// In milliseconds since 1970.
    last_cleaned_at: Option<u64>,
    is_cleaning: bool,
    positions: Vec<StoredPosition>,
}

#[derive(Serialize, JsonSchema)]
struct StoredPosition {
    name: Name,
    /// The next to read.
    offset: u64,
    /// The offsets from there to the end.
    lag: u64,
    /// How many consumers read under this name now.
    readers: u32,
}

impl StreamCounts {
    pub fn of(status: &StreamStatus) -> Self {
        let &StreamStatus { records, stored_bytes, raw_bytes, .. } = status;
        let position = |Position { name, offset, lag, readers }| StoredPosition { name, offset, lag, readers };
        Self {
            first_offset: status.first_offset,
            next_offset: status.next_offset,
            sizes: Sizes { records, stored_bytes, raw_bytes },
            compression_ratio: if stored_bytes == 0 { 1.0 } else { raw_bytes as f64 / stored_bytes as f64 },
            segments: status.segments,
            dirty_bytes: status.dirty_bytes,
            cleaned_below: status.cleaned_below,
            last_cleaned_at: status.last_cleaned_at,
            is_cleaning: status.is_cleaning,
            positions: status.positions.iter().cloned().map(position).collect(),
        }
    }
}

impl Sizes {
    fn plus(self, other: Self) -> Self {
        Self {
            records: self.records + other.records,
            stored_bytes: self.stored_bytes + other.stored_bytes,
            raw_bytes: self.raw_bytes + other.raw_bytes,
        }
    }
}

/// How the partitions of some streams are.
struct Findings {
    describer: Describer,
    reports: BTreeMap<QueueId, Report>,
}

impl Findings {
    async fn of(inquiry: &Inquiry, streams: &[ops::Stream]) -> Self {
        let queues = streams.iter().flat_map(|it| &it.partitions).map(|it| (it.queue.id, it.queue.clone()));
        let reports = survey(inquiry, BTreeMap::from_iter(queues).into_values().collect()).await;
        let reports = reports.into_iter().map(|report| (report.queue.id, report)).collect();
        Self { describer: Describer::new(inquiry.broker(), None), reports }
    }

    fn describe(&self, ops::Stream { vhost, name, is_super, partitions }: ops::Stream) -> Stream {
        let partitions: Vec<_> = partitions.into_iter().filter_map(|partition| self.partition(partition)).collect();
        let sums = partitions.iter().try_fold(Sizes::default(), |sum, it| Some(sum.plus(it.counts.as_ref()?.sizes)));
        Stream { vhost, name, is_super_stream: is_super, super_stream: None, partitions, sums }
    }

    /// `None` if it was deleted meanwhile.
    fn partition(&self, ops::Partition { queue, binding_key }: ops::Partition) -> Option<Partition> {
        let report = self.reports.get(&queue.id)?;
        let Queue { state, members, online, replicas, policy, .. } = self.describer.describe(report);
        Some(Partition {
            name: queue.name.clone(),
            binding_key,
            state,
            leader: report.status().and_then(|status| self.describer.leader(status)),
            members,
            online,
            replicas: replicas.unwrap_or_default(),
            policy,
            settings: StreamSettings::of(&queue)?,
            counts: report.status().and_then(|status| status.stream.as_deref()).map(StreamCounts::of),
        })
    }
}

pub async fn list(scope: Scope, listing: Listing) -> Gathered<Listed<Stream>> {
    let inquiry = Inquiry::of(&scope.caller)?;
    let (streams, rest) = off_the_runtime(move || {
        let streams = scope.topology.streams().into_iter().filter(|stream| scope.covers(&stream.vhost));
        listing.narrow::<ops::Stream>(streams.collect(), |stream| &stream.name)
    })
    .await?;
    let findings = Findings::of(&inquiry, &streams).await;
    let list = off_the_runtime(move || rest.list(streams.into_iter().map(|stream| findings.describe(stream)))).await?;
    Ok((inquiry.missing(), list))
}

pub async fn show(
    caller: Caller,
    Path(StreamPath { vhost, name }): Path<StreamPath>,
    listing: Listing,
) -> Gathered<Serialized<Stream>> {
    let inquiry = Inquiry::of(&caller)?;
    let topology = inquiry.broker().topology();
    let stream = topology.stream(&caller.vhost(&topology, &vhost)?.name, &name).ok_or(ApiError::NotFound)?;
    let findings = Findings::of(&inquiry, std::slice::from_ref(&stream)).await;
    let shown = off_the_runtime(move || {
        listing.show(Stream { super_stream: topology.super_stream_around(&stream), ..findings.describe(stream) })
    });
    Ok((inquiry.missing(), shown.await?))
}
