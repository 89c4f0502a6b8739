//! Moving and forgetting the stored positions of named consumers.

use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::meta::Name;
use leveret_broker::stream::{Start, StreamStatus};
use schemars::JsonSchema;
use serde::Deserialize;

use super::records::Whence;
use super::scan::first_from;
use super::{Addressed, Readable};
use crate::body::JsonBody;
use crate::error::{ApiError, ApiResult};
use crate::input::Parameters;

#[derive(Deserialize)]
pub struct PositionPath {
    consumer: Name,
}

/// A misspelt field is refused, as it would otherwise choose more than was meant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    to: Whence,
    /// Its queue's name. By default all.
    partition: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Within {
    /// Its queue's name. By default all.
    partition: Option<String>,
}

pub async fn reset(
    addressed: Addressed,
    Path(PositionPath { consumer }): Path<PositionPath>,
    JsonBody(Reset { to, partition }): JsonBody<Reset>,
) -> ApiResult<StatusCode> {
    let mut moves = Vec::new();
    for partition in addressed.partitions(partition.as_deref())? {
        let offset = offset_of(&partition, &status_unless_read(&partition, &consumer).await?, to.0).await?;
        moves.push((partition, Some(offset)));
    }
    store(&consumer, moves).await
}

pub async fn forget(
    addressed: Addressed,
    Path(PositionPath { consumer }): Path<PositionPath>,
    Parameters(Within { partition }): Parameters<Within>,
) -> ApiResult<StatusCode> {
    let mut moves = Vec::new();
    for partition in addressed.partitions(partition.as_deref())? {
        if status_unless_read(&partition, &consumer).await?.positions.iter().any(|it| it.name == consumer) {
            moves.push((partition, None));
        }
    }
    if moves.is_empty() {
        return Err(ApiError::Missing(format!("no position is stored for '{consumer}'")));
    }
    store(&consumer, moves).await
}

/// Each partition would refuse by itself, but by then those before it would have changed.
async fn status_unless_read(partition: &Readable<'_>, consumer: &Name) -> ApiResult<StreamStatus> {
    let status = partition.status().await?;
    if status.positions.iter().any(|position| position.name == *consumer && position.readers > 0) {
        let reason = format!("'{consumer}' is reading '{}': stop its readers first", partition.queue.name);
        return Err(ApiError::BadRequest(reason));
    }
    Ok(status)
}

async fn offset_of(partition: &Readable<'_>, status: &StreamStatus, start: Start) -> ApiResult<u64> {
    let (name, end) = (&partition.queue.name, status.next_offset);
    match start {
        Start::First => Ok(status.first_offset),
        Start::Next => Ok(end),
        Start::Offset(offset) if offset <= end => Ok(offset.max(status.first_offset)),
        Start::Offset(offset) => Err(ApiError::BadRequest(format!("'{name}' ends at {end}, before {offset}"))),
        Start::Last | Start::Time(_) => match first_from(partition.session, name, start).await {
            Ok(found) => Ok(found.map_or(end, |run| run.first)),
            Err(error) => Err(partition.failure(error)),
        },
    }
}

async fn store(consumer: &str, moves: Vec<(Readable<'_>, Option<u64>)>) -> ApiResult<StatusCode> {
    for (partition, offset) in moves {
        let stored = partition.session.set_position(&partition.queue.name, consumer, offset).await;
        stored.map_err(|error| partition.failure(error))?;
    }
    Ok(StatusCode::NO_CONTENT)
}
