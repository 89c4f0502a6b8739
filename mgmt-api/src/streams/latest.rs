//! The newest record of a key. The index only says where to look: every answer is read from the stream.

use leveret_broker::Error;
use leveret_broker::message::{self, Run};
use leveret_broker::meta::Name;
use leveret_broker::stream::Start;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::{self, Hint};
use super::records::{StreamRecord, decode_key, describe};
use super::scan::{Scan, first_from, to_the_end};
use super::{Addressed, Readable};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::error::{ApiError, ApiResult};
use crate::input::{Count, Parameters};
use crate::messages::{PayloadEncoding, Showing, WantedEncoding};

/// In offsets.
const LONG_SEARCH: u64 = 10_000;
const MOST_SEARCHES: usize = 8;

#[derive(Deserialize, JsonSchema)]
pub struct Lookup {
    key: String,
    /// How `key` is given.
    key_encoding: Option<PayloadEncoding>,
    /// Its queue's name, if the key's publishers do not choose it by murmur2.
    partition: Option<String>,
    encoding: Option<WantedEncoding>,
    /// The most bytes of the payload to show.
    truncate: Option<Count>,
}

#[derive(Serialize, JsonSchema)]
pub struct Latest {
    partition: Name,
    record: StreamRecord,
}

pub async fn show(addressed: Addressed, Parameters(lookup): Parameters<Lookup>) -> ApiResult<Serialized<Latest>> {
    let key = decode_key(lookup.key, lookup.key_encoding)?;
    let source = addressed.partition(lookup.partition.as_deref(), Some(&key))?;
    let status = source.status().await?;
    let (end, hint) = (status.next_offset, keys::consult(&source, status, &key).await);
    let newest = newest(&source, hint, end, &key).await.map_err(|error| source.failure(error))?;
    // The hint is worth nothing for another stream of the same name.
    if addressed.caller.broker()?.topology().was_deleted(source.queue.id) {
        return Err(ApiError::Missing("the stream was deleted".into()));
    }
    let (partition, keys) = (source.queue.name.clone(), source.rules.key_source);
    let showing = Showing::new(lookup.encoding, lookup.truncate);
    off_the_runtime(move || match newest.and_then(|run| describe(&run, keys, showing).next()) {
        Some(record) if record.tombstone => Err(ApiError::Missing("the key was deleted".into())),
        Some(record) => Serialized::new(&Latest { partition, record }),
        None => Err(ApiError::Missing("no record has that key".into())),
    })
    .await
}

/// As a run of one. The indexed record is read first: if compaction has just removed it, its successor is in the rest.
async fn newest(source: &Readable<'_>, hint: Hint, mut end: u64, key: &[u8]) -> Result<Option<Run>, Error> {
    let Readable { session, queue, rules, .. } = source;
    let has_key =
        |run: &Run| message::messages(&run.bytes).all(|it| rules.key_source.key_of(&it.head) == Some(key.into()));
    let mut newest = None;
    if let Some(offset) = hint.offset {
        newest = first_from(session, &queue.name, Start::Offset(offset)).await?;
        newest = newest.filter(|run| run.first == offset && has_key(run));
    }
    let mut from = hint.end;
    for _ in 0..MOST_SEARCHES {
        let mut rest = Scan::open(session, &queue.name, to_the_end(Start::Offset(from), Some(key)), None).await?;
        while let Some(run) = rest.next().await? {
            newest = message::parts(&run, std::iter::once(run.end() - 1..run.end())).next();
        }
        // During a long search the key may have been written again, and compaction have removed the record ahead of us.
        if !rules.compacts || end.saturating_sub(from) < LONG_SEARCH {
            break;
        }
        (from, end) = (end, session.stream_status(&queue.name).await?.next_offset);
    }
    Ok(newest)
}
