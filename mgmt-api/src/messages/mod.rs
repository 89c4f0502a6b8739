//! The routes that publish, read and rearrange messages.

mod browse;
mod consume;
mod get;
mod properties;
mod publish;
mod view;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use leveret_broker::Error;
use leveret_broker::ops::Session;

pub use self::browse::{Peek, PeekedMessage, peek};
pub use self::get::purge;
pub use self::properties::Encoded;
pub use self::view::{Content, PayloadEncoding, Showing, WantedEncoding};
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Routes};
use crate::queues;

pub fn routes() -> Routes {
    Routes::new("Messages")
        .post("/exchanges/{vhost}/{name}/publish", publish::one, "Publish a message")
        .post("/exchanges/{vhost}/{name}/publish-many", publish::many, "Publish messages, in order")
        .post("/queues/{vhost}/{name}/get", get::get, "Take messages from the head of a queue")
        .delete("/queues/{vhost}/{name}/contents", get::purge, "Purge a queue")
        .post("/queues/{vhost}/{name}/consume", consume::poll, "Receive messages, and acknowledge the last ones")
        .get("/queues/{vhost}/{name}/messages", browse::peek, "Look at messages without changing anything")
        .post("/queues/{vhost}/{name}/messages/move", browse::move_to, "Move ready messages to another queue")
        .post("/queues/{vhost}/{name}/messages/copy", browse::copy_to, "Copy ready messages to another queue")
        .post("/queues/{vhost}/{name}/messages/replay", browse::replay, "Move dead letters back to where they died")
        .post("/queues/{vhost}/{name}/messages/delete", browse::delete, "Delete ready or delayed messages")
}

/// The queue in a request's path, and the caller's session in its vhost.
pub struct Source {
    pub caller: Caller,
    pub session: Session,
    pub name: String,
}

impl Source {
    fn failure(&self, error: Error) -> ApiError {
        queues::failure(&self.caller, self.session.vhost(), &self.name, error)
    }
}

impl Input for Source {}

impl<S: Send + Sync> FromRequestParts<S> for Source {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, state).await?;
        let Path((vhost, name)) = Path::<(String, String)>::from_request_parts(parts, state).await?;
        Ok(Self { session: caller.session(&vhost)?, caller, name })
    }
}
