//! A stream's status and stored positions, and what cannot be done to one.

use leveret_protocol::ReplyCode;

use super::Session;
use crate::Error;
use crate::engine::api::QueryKind;
use crate::meta::QueueDef;
use crate::stream::{Reading, StreamStatus};

impl QueueDef {
    /// For what takes or removes messages. As in RabbitMQ, the error closes an AMQP connection.
    pub(crate) fn refuse_if_stream(&self, operation: &str) -> Result<(), Error> {
        let text = || format!("{operation} not supported by stream queues {}", self.resource());
        if self.is_stream() { Err(Error::new(ReplyCode::NotImplemented, text())) } else { Ok(()) }
    }

    pub(super) fn no_stream(&self) -> Error {
        Error::precondition_failed(format!("{} is not a stream", self.resource()))
    }
}

impl Session {
    pub async fn stream_status(&self, stream: &str) -> Result<StreamStatus, Error> {
        let queue = self.accessible_queue(stream)?;
        let status = self.ask(&queue, QueryKind::Status).await?;
        status.stream.map(|status| *status).ok_or_else(|| queue.no_stream())
    }

    /// `None` forgets it. It is refused while a reader has that name, who would overwrite it.
    pub async fn set_position(&self, stream: &str, name: &str, offset: Option<u64>) -> Result<(), Error> {
        let queue = self.queue_to_read(stream)?;
        if !queue.is_stream() {
            return Err(queue.no_stream());
        }
        if !Reading::is_name(name) {
            return Err(Error::precondition_failed("a consumer's name must have 1 to 255 bytes"));
        }
        self.ask(&queue, QueryKind::SetPosition { name: name.into(), offset }).await.map(drop)
    }
}
