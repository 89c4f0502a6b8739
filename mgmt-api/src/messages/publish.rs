//! Publishing one message, as in RabbitMQ, or many.

use axum::Json;
use axum::extract::Path;
use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_broker::Error;
use leveret_broker::ops::{Publication, Published};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::properties;
use super::view::PayloadEncoding;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::exchanges;

const MAX_BYTES: usize = 10 * 1024 * 1024;
const MAX_MESSAGES: usize = 10_000;

#[derive(Deserialize, JsonSchema)]
pub struct Given {
    routing_key: String,
    properties: properties::Encoded,
    payload: String,
    payload_encoding: PayloadEncoding,
}

#[derive(Deserialize, JsonSchema)]
pub struct Many {
    messages: Vec<Given>,
}

#[derive(Serialize, JsonSchema)]
pub struct Routed {
    routed: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct PublishOutcomes {
    /// For each message, in order.
    outcomes: Vec<PublishOutcome>,
}

#[derive(PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PublishOutcome {
    Stored,
    Unroutable,
    /// Nacked by at least one of its queues.
    Refused,
}

pub async fn one(
    caller: Caller,
    Path(path): Path<(String, String)>,
    JsonBody(given): JsonBody<Given, MAX_BYTES>,
) -> ApiResult<Json<Routed>> {
    match &publish(&caller, path, vec![given]).await?[..] {
        [PublishOutcome::Refused] => Err(ApiError::BadRequest("Unable to publish message. Check queue limits.".into())),
        outcomes => Ok(Json(Routed { routed: outcomes == [PublishOutcome::Stored] })),
    }
}

pub async fn many(
    caller: Caller,
    Path(path): Path<(String, String)>,
    JsonBody(Many { messages }): JsonBody<Many, MAX_BYTES>,
) -> ApiResult<Json<PublishOutcomes>> {
    if messages.len() > MAX_MESSAGES {
        return Err(ApiError::BadRequest(format!("one request may publish {MAX_MESSAGES} messages at most")));
    }
    Ok(Json(PublishOutcomes { outcomes: publish(&caller, path, messages).await? }))
}

async fn publish(
    caller: &Caller,
    (vhost, name): (String, String),
    mut all: Vec<Given>,
) -> ApiResult<Vec<PublishOutcome>> {
    let (session, exchange) = (caller.session(&vhost)?, exchanges::real_name(&name));
    let bodies = all.iter_mut().map(Given::take_body).collect::<ApiResult<Vec<_>>>()?;
    let publications: Vec<_> = (all.iter().zip(&bodies))
        .map(|(given, body)| Publication {
            exchange: exchange.as_bytes(),
            key: given.routing_key.as_bytes(),
            properties: &given.properties.0,
            body,
        })
        .collect();
    let outcome = |published| match published {
        Published::Stored => PublishOutcome::Stored,
        Published::Unroutable => PublishOutcome::Unroutable,
        Published::Refused => PublishOutcome::Refused,
    };
    Ok(session.publish(&publications).await.map_err(failure)?.into_iter().map(outcome).collect())
}

impl Given {
    fn take_body(&mut self) -> ApiResult<Vec<u8>> {
        let payload = std::mem::take(&mut self.payload);
        match self.payload_encoding {
            PayloadEncoding::String => Ok(payload.into_bytes()),
            PayloadEncoding::Base64 => BASE64_STANDARD
                .decode(payload.replace(['\r', '\n'], ""))
                .map_err(|error| ApiError::BadRequest(format!("payload is not base64: {error}"))),
        }
    }
}

/// On this route alone, RabbitMQ takes a missing permission for a bad request.
fn failure(error: Error) -> ApiError {
    match error.into() {
        ApiError::NotAuthorized(reason) => ApiError::BadRequest(format!("403 ACCESS_REFUSED - {reason}")),
        other => other,
    }
}
