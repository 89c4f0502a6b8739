//! Reading records by offset, time or key.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use leveret_broker::Error;
use leveret_broker::message::{self, Run};
use leveret_broker::meta::Name;
use leveret_broker::stream::{KeySource, Reading, Start, is_tombstone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::timeout;

use super::scan::{Scan, to_the_end};
use super::{Addressed, Readable};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::clock::now_in_millis;
use crate::error::{ApiError, ApiResult};
use crate::input::{Count, Parameters};
use crate::messages::{Content, PayloadEncoding, Showing, WantedEncoding};

const READ_BY_DEFAULT: u64 = 100;
const MOST_RECORDS: u64 = 10_000;
const MOST_BYTES: usize = 16 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// `first`, `last`, `next`, an offset, an interval before now such as `90m`, or an RFC 3339 time.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "String")]
pub struct Whence(pub Start);

#[derive(Deserialize, JsonSchema)]
pub struct Excerpt {
    /// Its queue's name. By default the only one, or that of `key`.
    partition: Option<String>,
    /// `first` (the default), `last`, `next`, an offset, an interval before now such as `90m`, or an RFC 3339 time.
    from: Option<Whence>,
    /// Keeps the records with this key.
    key: Option<String>,
    /// How `key` is given.
    key_encoding: Option<PayloadEncoding>,
    /// 100 by default. An answer ends early at 10,000 records or after 16 MiB.
    count: Option<Count>,
    /// How many milliseconds to wait if there is no record yet, up to 30,000.
    wait: Option<Count>,
    encoding: Option<WantedEncoding>,
    /// The most bytes of each payload to show.
    truncate: Option<Count>,
}

#[derive(Serialize, JsonSchema)]
pub struct Records {
    partition: Name,
    records: Vec<StreamRecord>,
    /// To go on from here, give this as `from`.
    next_offset: u64,
    /// The offset that the partition's next record will have.
    end_offset: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct StreamRecord {
    offset: u64,
    /// When it arrived, in milliseconds since 1970.
    timestamp: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_encoding: Option<PayloadEncoding>,
    pub tombstone: bool,
    #[serde(flatten)]
    content: Content,
}

impl TryFrom<Value> for Whence {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let now = now_in_millis();
        let offset = Count::try_from(value.clone()).ok().map(|offset| Start::Offset(offset.0));
        let start = offset.or_else(|| value.as_str().and_then(|text| Start::parse(text, now).or(moment(text))));
        start.map(Self).ok_or("expected first, last, next, an offset, an interval such as 90m, or an RFC 3339 time")
    }
}

fn moment(text: &str) -> Option<Start> {
    // In a query, a `+` that was not escaped arrives as a space.
    let parse = |text: &str| OffsetDateTime::parse(text, &Rfc3339).ok();
    let moment = parse(text).or_else(|| parse(&text.replace(' ', "+")))?;
    Some(Start::Time((moment.unix_timestamp_nanos() / 1_000_000).try_into().unwrap_or(0)))
}

pub fn decode_key(key: String, encoding: Option<PayloadEncoding>) -> ApiResult<Vec<u8>> {
    match encoding {
        None | Some(PayloadEncoding::String) => Ok(key.into_bytes()),
        Some(PayloadEncoding::Base64) => {
            BASE64_STANDARD.decode(key).map_err(|error| ApiError::BadRequest(format!("key is not base64: {error}")))
        }
    }
}

pub fn describe(run: &Run, keys: KeySource, showing: Showing) -> impl Iterator<Item = StreamRecord> {
    run.ids().zip(message::messages(&run.bytes)).map(move |(offset, stored)| {
        let key = keys.key_of(&stored.head).map(|key| Showing { truncate: None, ..showing }.bytes(&key));
        let ((key, key_encoding), tombstone) = (key.unzip(), is_tombstone(&stored.head));
        StreamRecord { offset, timestamp: run.time, key, key_encoding, tombstone, content: showing.content(stored) }
    })
}

/// What has been read for one answer.
#[derive(Default)]
struct Harvest {
    runs: Vec<Run>,
    records: u64,
    bytes: usize,
}

impl Harvest {
    fn add(&mut self, run: Run) {
        self.records += u64::from(run.count);
        self.bytes += run.bytes.len();
        self.runs.push(run);
    }

    fn has_room(&self, count: u64) -> bool {
        self.records < count && self.bytes < MOST_BYTES
    }

    fn end(&self) -> Option<u64> {
        self.runs.last().map(Run::end)
    }
}

/// With them comes the offset to go on from. `end` is one that the partition has already reached.
async fn gather(
    Readable { session, queue, .. }: &Readable<'_>,
    (start, end): (Start, u64),
    key: Option<&[u8]>,
    (count, wait): (u64, Duration),
) -> Result<(Harvest, u64), Error> {
    let (start, end) = match start {
        Start::Next => (Start::Offset(end), end),
        Start::Offset(offset) => (start, end.max(offset)),
        _ => (start, end),
    };
    let mut harvest = Harvest::default();
    let mut scan = Scan::open(session, &queue.name, to_the_end(start, key), Some(count)).await?;
    while harvest.has_room(count)
        && let Some(run) = scan.next().await?
    {
        harvest.add(run);
    }
    if harvest.runs.is_empty() && !wait.is_zero() {
        let onwards = Reading { stops_at_end: false, ..to_the_end(Start::Offset(end), key) };
        scan = Scan::open(session, &queue.name, onwards, Some(count)).await?;
        let mut next = timeout(wait, scan.next()).await.ok();
        while let Some(run) = next.transpose()?.flatten() {
            harvest.add(run);
            next = harvest.has_room(count).then(|| scan.next().now_or_never()).flatten();
        }
    }
    let next_offset = harvest.end().map_or(end, |last| if harvest.has_room(count) { last.max(end) } else { last });
    Ok((harvest, next_offset))
}

pub async fn read(addressed: Addressed, Parameters(wanted): Parameters<Excerpt>) -> ApiResult<Serialized<Records>> {
    let key = wanted.key.map(|key| decode_key(key, wanted.key_encoding)).transpose()?;
    let count = wanted.count.map_or(READ_BY_DEFAULT, |count| count.0).min(MOST_RECORDS);
    if count == 0 {
        return Err(ApiError::BadRequest("count is at least 1".into()));
    }
    let wait = Duration::from_millis(wanted.wait.map_or(0, |wait| wait.0)).min(LONGEST_WAIT);
    let source = addressed.partition(wanted.partition.as_deref(), key.as_deref())?;
    let (start, end) = (wanted.from.map_or(Start::First, |from| from.0), source.status().await?.next_offset);
    let gathered = gather(&source, (start, end), key.as_deref(), (count, wait)).await;
    let (harvest, next_offset) = gathered.map_err(|error| source.failure(error))?;
    let (partition, keys) = (source.queue.name.clone(), source.rules.key_source);
    let showing = Showing::new(wanted.encoding, wanted.truncate);
    off_the_runtime(move || {
        let records = harvest.runs.iter().flat_map(|run| describe(run, keys, showing)).collect();
        Serialized::new(&Records { partition, records, next_offset, end_offset: end.max(harvest.end().unwrap_or(0)) })
    })
    .await
}
