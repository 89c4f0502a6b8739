//! Request bodies, bounded in size and time.

use std::time::Duration;

use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRequest, Request};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Operation};

const MAX_BODY_BYTES: usize = 1024 * 1024;
const BODY_TIME: Duration = Duration::from_secs(10);

/// Like RabbitMQ, it does not mind the content type: `curl -d` sends a form's.
pub struct JsonBody<T, const MAX_BYTES: usize = MAX_BODY_BYTES>(pub T);

impl<S: Sync, T: DeserializeOwned, const MAX_BYTES: usize> FromRequest<S> for JsonBody<T, MAX_BYTES> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        parse(&read(request, MAX_BYTES).await?).map(Self)
    }
}

impl<T: JsonSchema, const MAX_BYTES: usize> Input for JsonBody<T, MAX_BYTES> {
    fn describe(operation: &mut Operation) {
        operation.body::<T>("application/json");
    }
}

pub async fn read(request: Request, max_bytes: usize) -> ApiResult<Bytes> {
    let reading = tokio::time::timeout(BODY_TIME, to_bytes(request.into_body(), max_bytes));
    // The only other way to fail is a broken connection, and then nobody hears the answer.
    reading.await.or(Err(ApiError::BodyTooSlow))?.or(Err(ApiError::BodyTooLarge(max_bytes)))
}

/// No body at all counts as an empty object.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> ApiResult<T> {
    let json: Value = match bytes {
        [] => json!({}),
        _ => serde_json::from_slice(bytes).map_err(|_| ApiError::BadRequest("not_json".into()))?,
    };
    serde_path_to_error::deserialize(json).map_err(|error| ApiError::BadRequest(error.to_string()))
}
