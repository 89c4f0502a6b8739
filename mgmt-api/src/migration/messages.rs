//! Runs the moving of messages for as long as the caller listens, and tells it the progress line by line.
//!
//! The node holds the connection to the source. So even a caller that is killed leaves no message half moved.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use leveret_flow::migration::{Migration, Queue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::timeout;

use super::MAX_REQUEST_BYTES;
use crate::body::JsonBody;
use crate::caller::Administrator;
use crate::error::{ApiError, ApiResult};
use crate::openapi::{Operation, Output};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
pub struct Order {
    /// The source's AMQP URI. Its vhost is ignored.
    uri: String,
    queues: Vec<Wanted>,
    /// Only counts the messages.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    vhost: String,
    name: String,
    auto_delete: bool,
    /// Its records are copied, and stay at the source.
    #[serde(default)]
    stream: bool,
    mean_bytes: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct MigrationProgress {
    moved: u64,
    total: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    obstacle: Option<String>,
    /// On the last line: the queues that still have messages or consumers at the source, or that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    remaining: Option<Vec<RemainingQueue>>,
}

#[derive(Serialize, JsonSchema)]
struct RemainingQueue {
    vhost: String,
    name: String,
    /// Null, like the next, if the queue could not be counted.
    messages: Option<u64>,
    consumers: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub struct Lines(Body);

impl IntoResponse for Lines {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/x-ndjson")], self.0).into_response()
    }
}

impl Output for Lines {
    fn describe(operation: &mut Operation) {
        operation.answer::<MigrationProgress>("200", "One such object on each line");
    }
}

pub async fn take(
    Administrator(caller): Administrator,
    JsonBody(order): JsonBody<Order, MAX_REQUEST_BYTES>,
) -> ApiResult<Lines> {
    let migration = Migration::new(caller.broker()?, caller.login, &order.uri);
    let migration = Arc::new(migration.map_err(|error| ApiError::BadRequest(format!("uri: {error:#}")))?);
    let queue = |Wanted { vhost, name, auto_delete, stream, mean_bytes }| Queue {
        vhost,
        name,
        is_auto_delete: auto_delete,
        is_stream: stream,
        mean_bytes,
        backlog: None,
        failure: None,
    };
    let mut queues = Vec::from_iter(order.queues.into_iter().map(queue));
    let ((listening, stop), running) = (watch::channel(()), migration.clone());
    let task = tokio::spawn(async move {
        running.run(&mut queues, order.dry_run, stop).await;
        Vec::from_iter(queues.into_iter().filter_map(remaining))
    });
    let lines = stream::unfold(Some((migration, task, listening)), async |state| {
        let (migration, mut task, listening) = state?;
        let remaining = timeout(REPORT_INTERVAL, &mut task).await.ok().transpose().ok()?;
        let (moved, total, obstacle) = (migration.moved(), migration.total(), migration.obstacle());
        let next = remaining.is_none().then_some((migration, task, listening));
        let line = serde_json::to_string(&MigrationProgress { moved, total, obstacle, remaining });
        Some((line.map(|line| line + "\n"), next))
    });
    Ok(Lines(Body::from_stream(lines)))
}

fn remaining(Queue { vhost, name, backlog, failure, .. }: Queue) -> Option<RemainingQueue> {
    let (messages, consumers) = backlog.map(|backlog| (backlog.ready, backlog.consumers)).unzip();
    // After a failure the count may be old, or leave out messages that are on their way back into the queue.
    let is_finished = failure.is_none() && messages == Some(0) && consumers == Some(0);
    (!is_finished).then_some(RemainingQueue { vhost, name, messages, consumers, error: failure })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_that_failed_remains_though_it_was_counted_as_empty() {
        for failure in [None, Some("the connection was lost".to_owned())] {
            let (vhost, name, is_auto_delete, is_stream, mean_bytes) = Default::default();
            let backlog = Some(Default::default());
            let queue = Queue { vhost, name, is_auto_delete, is_stream, mean_bytes, backlog, failure: failure.clone() };
            assert_eq!(remaining(queue).map(|queue| queue.error), failure.map(Some));
        }
    }
}
