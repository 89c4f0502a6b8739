//! `/api/control/backup` and `/api/control/restore`. The archive is streamed both ways.

use std::io::{self, BufWriter};
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use leveret_broker::meta::Name;
use leveret_broker::node::QueueFindings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::caller::Caller;
use crate::control::Operator;
use crate::error::{ApiError, ApiResult};
use crate::input::{Flag, Parameters};
use crate::openapi::{Input, Operation, Output, Routes};

const TAR: &str = "application/x-tar";
const BUFFER: usize = 256 << 10;
/// For the next part of an upload.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn routes() -> Routes {
    Routes::new("Control (needs the cookie)")
        .get("/control/backup", backup, "The definitions, and the messages that this node stores, as of this moment")
        .get("/control/restore", check, "Fails if a restore would be refused")
        .post("/control/restore", restore, "Put a backup in the place of this single node's data")
}

struct Download {
    /// How many durable queues have their messages only on other nodes.
    elsewhere: usize,
    archive: Body,
}

struct Upload(Body);

#[derive(Deserialize, JsonSchema)]
struct Allowances {
    /// Whether to discard the messages that this node holds.
    #[serde(default)]
    force: Flag,
    /// Whether to take a backup in which some messages are damaged.
    #[serde(default)]
    partial: Flag,
}

#[derive(Serialize, JsonSchema)]
struct RestoredQueue {
    vhost: Name,
    name: Name,
    messages: u64,
    /// In a damaged part of the backup.
    unreadable: u64,
}

async fn backup(Operator(node): Operator, caller: Caller) -> ApiResult<Download> {
    let pinned = caller.broker()?.backup().await.ok_or_else(|| ApiError::NotServing(node.name()))?;
    let backup = &pinned.backup;
    let elsewhere = backup.topology.queues().filter(|queue| queue.durable && !backup.has_messages_of(queue.id)).count();
    let (near, far) = tokio::io::duplex(BUFFER);
    let out = BufWriter::with_capacity(BUFFER, SyncIoBridge::new(far));
    let writing = tokio::task::spawn_blocking(move || pinned.write(out));
    // An error breaks the connection, so that nobody takes the part for the whole.
    let end = stream::once(async {
        writing.await?.inspect_err(|error| tracing::warn!(%error, "a backup was not finished")).map(|()| Bytes::new())
    });
    Ok(Download { elsewhere, archive: Body::from_stream(ReaderStream::with_capacity(near, BUFFER).chain(end)) })
}

async fn check(Operator(node): Operator, Parameters(allowed): Parameters<Allowances>) -> ApiResult<StatusCode> {
    Ok(node.check_restorable(allowed.force.0).await.map(|()| StatusCode::NO_CONTENT)?)
}

async fn restore(
    Operator(node): Operator,
    Parameters(Allowances { force, partial }): Parameters<Allowances>,
    Upload(body): Upload,
) -> ApiResult<Json<Vec<RestoredQueue>>> {
    let (near, far) = tokio::io::duplex(BUFFER);
    let (restored, _) = tokio::join!(node.restore(SyncIoBridge::new(far), force.0, partial.0), pass_on(body, near));
    let view = |QueueFindings { name, audit, .. }| {
        name.map(|(vhost, name)| RestoredQueue { vhost, name, messages: audit.readable, unreadable: audit.unreadable })
    };
    Ok(Json(restored?.into_iter().filter_map(view).collect()))
}

/// Reads to the end even if nobody listens any more, as the sender reads no answer before.
async fn pass_on(body: Body, mut to: DuplexStream) -> io::Result<()> {
    let mut parts = body.into_data_stream().map_err(io::Error::other);
    while let Some(part) = timeout(PATIENCE, parts.try_next()).await?? {
        to.write_all(&part).await.ok();
    }
    Ok(())
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, TAR)], [("x-queues-elsewhere", self.elsewhere)], self.archive).into_response()
    }
}

impl Output for Download {
    fn describe(operation: &mut Operation) {
        operation.empty_answer("200", "A tar archive");
    }
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        Ok(Self(request.into_body()))
    }
}

impl Input for Upload {
    fn describe(operation: &mut Operation) {
        operation.body::<String>(TAR);
    }
}
