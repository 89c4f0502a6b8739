//! `/api/streams`: plain streams and super streams, their records, and their consumers' positions.

mod alter;
mod declare;
mod keys;
mod latest;
mod lines;
mod positions;
mod records;
mod scan;
mod settings;
mod view;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use leveret_broker::Error;
use leveret_broker::meta::{Name, QueueDef};
use leveret_broker::ops::{Session, Stream};
use leveret_broker::stream::{StreamRules, StreamStatus};
use serde::Deserialize;

pub use self::scan::{Scan, first_from, to_the_end};
pub use self::view::StreamCounts;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Routes};
use crate::queues;

pub fn routes() -> Routes {
    let (one, position) = ("/streams/{vhost}/{name}", "/streams/{vhost}/{name}/positions/{consumer}");
    let as_in_rabbitmq = "/stream/super-streams/{vhost}/{name}";
    Routes::new("Streams")
        .get("/streams", view::list, "All streams, in order of vhost and name")
        .get("/streams/{vhost}", view::list, "The streams of a vhost")
        .get(one, view::show, "A stream, a super stream or one of its partitions")
        .put(one, declare::any, "Declares a stream or a super stream")
        .patch(one, alter::alter, "Changes the settings or the number of replicas of all partitions")
        .delete(one, declare::delete, "Deletes a stream with all its partitions")
        .put(as_in_rabbitmq, declare::partitioned, "Declares a super stream")
        .delete(as_in_rabbitmq, declare::delete_partitioned, "Deletes a super stream")
        .get("/streams/{vhost}/{name}/records", records::read, "Reads records of one partition")
        .get("/streams/{vhost}/{name}/latest", latest::show, "The newest record of a key")
        .post("/streams/{vhost}/{name}/lines", lines::append, "Appends each line of the body as a record")
        .put(position, positions::reset, "Moves a consumer's stored position")
        .delete(position, positions::forget, "Forgets a consumer's stored position")
}

/// The stream in a request's path, and the caller's session in its vhost.
struct Addressed {
    caller: Caller,
    session: Session,
    stream: Stream,
}

#[derive(Deserialize)]
struct StreamPath {
    vhost: Name,
    name: Name,
}

impl Input for Addressed {}

impl<S: Send + Sync> FromRequestParts<S> for Addressed {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, state).await?;
        let Path(StreamPath { vhost, name }) = Path::from_request_parts(parts, state).await?;
        let session = caller.session(&vhost)?;
        let stream = session.stream(&name).map_err(|error| ApiError::Missing(error.text))?;
        Ok(Self { caller, session, stream })
    }
}

impl Addressed {
    /// For reading: the partition of that name, or else the key's, or else the only one.
    fn partition(&self, name: Option<&str>, key: Option<&[u8]>) -> ApiResult<Readable<'_>> {
        let Stream { name: whole, partitions, .. } = &self.stream;
        let found = match (name, key) {
            (Some(name), _) => partitions.iter().find(|partition| &*partition.queue.name == name),
            (None, Some(key)) => self.stream.partition_of(key),
            (None, None) => partitions.first().filter(|_| partitions.len() == 1),
        };
        let refusal = || match name {
            Some(name) => format!("the stream '{whole}' has no partition '{name}'"),
            None => format!("the stream '{whole}' has {} partitions: name one as `partition`", partitions.len()),
        };
        self.readable(&found.ok_or_else(|| ApiError::BadRequest(refusal()))?.queue)
    }

    /// For reading: the partition of that name, or else all.
    fn partitions(&self, name: Option<&str>) -> ApiResult<Vec<Readable<'_>>> {
        match name {
            Some(_) => Ok(vec![self.partition(name, None)?]),
            None => self.stream.partitions.iter().map(|partition| self.readable(&partition.queue)).collect(),
        }
    }

    fn readable<'a>(&'a self, queue: &'a Arc<QueueDef>) -> ApiResult<Readable<'a>> {
        self.session.queue_to_read(&queue.name)?;
        let rules = queue.stream_rules().ok_or(ApiError::NotFound)?;
        Ok(Readable { caller: &self.caller, session: &self.session, queue, rules })
    }
}

/// A partition that the caller may read.
struct Readable<'a> {
    caller: &'a Caller,
    session: &'a Session,
    queue: &'a Arc<QueueDef>,
    rules: StreamRules,
}

impl Readable<'_> {
    async fn status(&self) -> ApiResult<StreamStatus> {
        self.session.stream_status(&self.queue.name).await.map_err(|error| self.failure(error))
    }

    fn failure(&self, error: Error) -> ApiError {
        queues::failure(self.caller, &self.queue.vhost, &self.queue.name, error)
    }
}
