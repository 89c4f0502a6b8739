//! RabbitMQ's ways to take messages out of a queue.

use axum::http::StatusCode;
use leveret_broker::engine::api::Settlement;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Source;
use super::view::{Message, Showing, WantedEncoding};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::error::ApiResult;
use crate::input::Count;

#[derive(Deserialize, JsonSchema)]
pub struct Wanted {
    count: Count,
    ackmode: AckMode,
    encoding: WantedEncoding,
    /// The most bytes of each payload to show.
    truncate: Option<Count>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum AckMode {
    #[serde(rename = "ack_requeue_true")]
    Return,
    #[serde(rename = "ack_requeue_false")]
    Ack,
    #[serde(rename = "reject_requeue_true")]
    Requeue,
    #[serde(rename = "reject_requeue_false")]
    Discard,
}

#[derive(Serialize, JsonSchema)]
pub struct GotMessage {
    #[serde(flatten)]
    message: Message,
    /// How many were ready behind it.
    message_count: u64,
}

pub async fn get(source: Source, JsonBody(wanted): JsonBody<Wanted>) -> ApiResult<Serialized<Vec<GotMessage>>> {
    let how = match wanted.ackmode {
        AckMode::Return => Settlement::Return,
        AckMode::Ack => Settlement::Ack,
        AckMode::Requeue => Settlement::Requeue,
        AckMode::Discard => Settlement::Discard,
    };
    let fetched = source.session.get_messages(&source.name, wanted.count.0, how).await;
    let fetched = fetched.map_err(|error| source.failure(error))?;
    let showing = Showing { encoding: wanted.encoding, truncate: wanted.truncate };
    off_the_runtime(move || {
        let described = fetched.iter().flat_map(|&(ref delivery, message_count)| {
            showing.all(delivery).map(move |(_, message)| GotMessage { message, message_count })
        });
        Serialized::new(&described.collect())
    })
    .await
}

pub async fn purge(source: Source) -> ApiResult<StatusCode> {
    source.session.purge_queue(&source.name).await.map_err(|error| source.failure(error))?;
    Ok(StatusCode::NO_CONTENT)
}
