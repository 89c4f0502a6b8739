//! Request bodies, bounded in size and time. The JSON parser bounds their depth.

use std::time::Duration;

use axum::body::{Bytes, HttpBody, to_bytes};
use axum::extract::{FromRequest, Request};
use axum::http::header;
use futures_util::TryStreamExt;
use leveret_protocol::json_keys::{Harmless, may_be_harmful};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::blocking::off_the_runtime;
use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Operation};

pub const MAX_BODY_BYTES: usize = 1024 * 1024;
const BODY_TIME: Duration = Duration::from_secs(10);
/// Most clients read no answer before they have sent all, and would see only a reset.
const DISCARD_TIME: Duration = Duration::from_secs(1);
/// A longer body would hold up the runtime for longer than it takes to hand it to a thread.
const SHORT_BODY_BYTES: usize = 16 * 1024;

/// Like RabbitMQ, it does not mind the content type: `curl -d` sends a form's.
pub struct JsonBody<T, const MAX_BYTES: usize = MAX_BODY_BYTES>(pub T);

impl<S: Sync, T: DeserializeOwned + Send + 'static, const MAX_BYTES: usize> FromRequest<S> for JsonBody<T, MAX_BYTES> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        match read(request, MAX_BYTES).await? {
            bytes if bytes.is_empty() => parse(b"{}"),
            bytes if bytes.len() <= SHORT_BODY_BYTES => parse(&bytes),
            bytes => off_the_runtime(move || parse(&bytes)).await,
        }
        .map(Self)
    }
}

impl<T: JsonSchema, const MAX_BYTES: usize> Input for JsonBody<T, MAX_BYTES> {
    fn describe(operation: &mut Operation) {
        operation.body::<T>("application/json");
    }
}

pub async fn read(request: Request, max_bytes: usize) -> ApiResult<Bytes> {
    if request.body().size_hint().lower() > max_bytes as u64 {
        if !request.headers().contains_key(header::EXPECT) {
            let rest = request.into_body().into_data_stream().try_for_each(async |_| Ok(()));
            tokio::time::timeout(DISCARD_TIME, rest).await.ok();
        }
        return Err(ApiError::BodyTooLarge(max_bytes));
    }
    let reading = tokio::time::timeout(BODY_TIME, to_bytes(request.into_body(), max_bytes));
    // The only other way to fail is a broken connection, and then nobody hears the answer.
    reading.await.or(Err(ApiError::BodyTooSlow))?.or(Err(ApiError::BodyTooLarge(max_bytes)))
}

/// UTF-8, or what a byte order mark says.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> ApiResult<T> {
    let not_json = |cause: String| ApiError::BadRequest(format!("not_json: {cause}"));
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(not_json("the text is not UTF-8".into()));
    }
    if may_be_harmful(&text) {
        serde_json::from_str::<Harmless>(&text).map_err(|error| not_json(error.to_string()))?;
    }
    let mut json = serde_json::Deserializer::from_str(&text);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| match error.inner().is_data() {
        true => ApiError::BadRequest(error.to_string()),
        false => not_json(error.inner().to_string()),
    })?;
    json.end().map(|()| value).map_err(|error| not_json(error.to_string()))
}
