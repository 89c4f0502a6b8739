//! Request bodies, bounded in size and time.

use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{FromRequest, Request};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{ApiError, ApiResult};

const MAX_BODY_BYTES: usize = 1024 * 1024;
const BODY_TIME: Duration = Duration::from_secs(10);

/// Like RabbitMQ, it does not mind the content type: `curl -d` sends a form's.
pub struct JsonBody<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        let reading = tokio::time::timeout(BODY_TIME, to_bytes(request.into_body(), MAX_BODY_BYTES));
        // The only other way to fail is a broken connection, and then nobody hears the answer.
        let bytes = reading.await.or(Err(ApiError::BodyTooSlow))?.or(Err(ApiError::BodyTooLarge(MAX_BODY_BYTES)))?;
        let json: Value = serde_json::from_slice(&bytes).map_err(|_| ApiError::BadRequest("not_json".into()))?;
        serde_path_to_error::deserialize(json).map(Self).map_err(|error| ApiError::BadRequest(error.to_string()))
    }
}
