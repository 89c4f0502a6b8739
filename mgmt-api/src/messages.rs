//! Publishing, getting and purging messages.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{delete, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_broker::Error;
use leveret_broker::engine::api::{Delivery, Settlement};
use leveret_broker::ops::{Publication, Published};
use leveret_protocol::hot::Route;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input::Count;
use crate::listing::long_answer;
use crate::{exchanges, properties, queues};

const MAX_PUBLISH_BYTES: usize = 10 * 1024 * 1024;

pub fn routes() -> Router {
    Router::new()
        .route("/exchanges/{vhost}/{name}/publish", post(publish))
        .route("/queues/{vhost}/{name}/get", post(get))
        .route("/queues/{vhost}/{name}/contents", delete(purge))
}

#[derive(Deserialize)]
struct PublishBody {
    routing_key: String,
    properties: properties::Encoded,
    payload: String,
    payload_encoding: PayloadEncoding,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum PayloadEncoding {
    String,
    Base64,
}

#[derive(Deserialize)]
struct GetBody {
    count: Count,
    ackmode: AckMode,
    encoding: WantedEncoding,
    /// The most bytes of each payload to show.
    truncate: Option<Count>,
}

#[derive(Clone, Copy, Deserialize)]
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

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WantedEncoding {
    /// Text where the payload is UTF-8.
    Auto,
    Base64,
}

async fn publish(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(given): JsonBody<PublishBody, MAX_PUBLISH_BYTES>,
) -> ApiResult<Json<Value>> {
    let session = caller.session(&vhost)?;
    let body = match given.payload_encoding {
        PayloadEncoding::String => given.payload.into_bytes(),
        PayloadEncoding::Base64 => BASE64_STANDARD
            .decode(given.payload.replace(['\r', '\n'], ""))
            .map_err(|error| ApiError::BadRequest(format!("payload is not base64: {error}")))?,
    };
    let (exchange, key) = (exchanges::real_name(&name), &given.routing_key);
    let published =
        session.publish(&[Publication { exchange, key, properties: &given.properties.0, body: &body }]).await;
    match published.map_err(publish_failure)?[0] {
        Published::Refused => Err(ApiError::BadRequest("Unable to publish message. Check queue limits.".into())),
        outcome => Ok(Json(json!({ "routed": outcome == Published::Stored }))),
    }
}

/// On this route alone, RabbitMQ takes a missing permission for a bad request.
fn publish_failure(error: Error) -> ApiError {
    match error.into() {
        ApiError::NotAuthorized(reason) => ApiError::BadRequest(format!("403 ACCESS_REFUSED - {reason}")),
        other => other,
    }
}

async fn get(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(wanted): JsonBody<GetBody>,
) -> ApiResult<Response> {
    let how = match wanted.ackmode {
        AckMode::Return => Settlement::Return,
        AckMode::Ack => Settlement::Ack,
        AckMode::Requeue => Settlement::Requeue,
        AckMode::Discard => Settlement::Discard,
    };
    let fetched = caller.session(&vhost)?.get_messages(&name, wanted.count.0, how).await;
    let fetched = fetched.map_err(|error| queues::failure(&caller, &vhost, &name, error))?;
    long_answer(move || Ok(Json(fetched.iter().map(|message| describe(message, &wanted)).collect()))).await
}

async fn purge(caller: Caller, Path((vhost, name)): Path<(String, String)>) -> ApiResult<StatusCode> {
    let purged = caller.session(&vhost)?.purge_queue(&name).await;
    purged.map_err(|error| queues::failure(&caller, &vhost, &name, error))?;
    Ok(StatusCode::NO_CONTENT)
}

fn describe((delivery, remaining): &(Delivery, u64), wanted: &GetBody) -> Value {
    let message = leveret_broker::message::messages(&delivery.run.bytes).next().expect("a run is not empty");
    let (exchange, key) = Route(message.head.route).parts();
    let shown = wanted.truncate.and_then(|most| message.body.get(..most.0.try_into().ok()?)).unwrap_or(message.body);
    let (payload, encoding) = match str::from_utf8(shown) {
        Ok(text) if wanted.encoding == WantedEncoding::Auto => (text.to_owned(), "string"),
        _ => (BASE64_STANDARD.encode(shown), "base64"),
    };
    json!({
        "payload_bytes": message.body.len(),
        "redelivered": delivery.redelivered,
        "exchange": String::from_utf8_lossy(exchange),
        "routing_key": String::from_utf8_lossy(key),
        "message_count": remaining,
        "properties": properties::to_json(message.head.properties),
        "payload": payload,
        "payload_encoding": encoding,
    })
}
