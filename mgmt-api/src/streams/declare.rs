//! Declaring and deleting streams.

use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::Error;
use leveret_broker::ops::Partitioning;
use leveret_protocol::ReplyCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Addressed, StreamPath};
use crate::answer::put_status;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input::{Count, Table};

/// A misspelt field is refused, as the partitions cannot be changed afterwards.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Declaration {
    /// Makes a super stream with this many partitions, 500 at most.
    partitions: Option<Count>,
    /// Makes a super stream with a partition for each of these, which commas separate.
    #[serde(rename = "binding-keys")]
    binding_keys: Option<String>,
    /// Of each partition, as for a queue.
    arguments: Table,
    /// RabbitMQ's tools may send it. Any node declares for the whole cluster.
    #[serde(rename = "node")]
    _node: Option<String>,
}

impl Declaration {
    fn partitioning(&self) -> ApiResult<Option<Partitioning>> {
        Ok(match (self.partitions, &self.binding_keys) {
            (None, None) => None,
            (Some(count), None) => Some(Partitioning::Count(count.0)),
            (None, Some(keys)) => {
                let keys = keys.split(',').map(str::trim).filter(|key| !key.is_empty());
                Some(Partitioning::Keys(keys.map(Into::into).collect()))
            }
            (Some(_), Some(_)) => {
                return Err(ApiError::BadRequest("Specify partitions or binding keys, not both".into()));
            }
        })
    }
}

pub async fn any(
    caller: Caller,
    Path(StreamPath { vhost, name }): Path<StreamPath>,
    JsonBody(body): JsonBody<Declaration>,
) -> ApiResult<StatusCode> {
    let declared = caller.session(&vhost)?.declare_stream(&name, body.partitioning()?, body.arguments.0).await;
    declared.map(|is_new| put_status(!is_new)).map_err(failure)
}

/// RabbitMQ answers 204 for a new one too.
pub async fn partitioned(caller: Caller, path: Path<StreamPath>, body: JsonBody<Declaration>) -> ApiResult<StatusCode> {
    if body.0.partitioning()?.is_none() {
        return Err(ApiError::BadRequest("Must specify partitions or binding keys".into()));
    }
    any(caller, path, body).await.map(|_| StatusCode::NO_CONTENT)
}

pub async fn delete(Addressed { session, stream, .. }: Addressed) -> ApiResult<StatusCode> {
    session.delete_stream(&stream.name).await.map(|()| StatusCode::NO_CONTENT).map_err(failure)
}

pub async fn delete_partitioned(addressed: Addressed) -> ApiResult<StatusCode> {
    if addressed.stream.is_super { delete(addressed).await } else { Err(ApiError::NotFound) }
}

/// AMQP says "not found" of a partition that cannot be reached.
fn failure(error: Error) -> ApiError {
    if error.code == ReplyCode::NotFound { ApiError::Unavailable(error.text) } else { error.into() }
}
