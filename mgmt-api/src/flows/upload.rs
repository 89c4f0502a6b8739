//! A document as the body of a request: JSON, or TOML if the content type says so.

use axum::extract::{FromRequest, Request};
use axum::http::header;
use leveret_protocol::json_keys::Harmless;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::blocking::off_the_runtime;
use crate::body::{self, MAX_BODY_BYTES};
use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Operation};

const TOML: &str = "application/toml";

pub struct Upload<T>(pub T);

impl<S: Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for Upload<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        let is_toml =
            request.headers().get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(TOML.as_bytes()));
        let bytes = body::read(request, MAX_BODY_BYTES).await?;
        // It would be taken for a flow without components.
        if bytes.is_empty() {
            return Err(ApiError::BadRequest("the body is empty".into()));
        }
        off_the_runtime(move || if is_toml { from_toml(&bytes) } else { body::parse(&bytes) }).await.map(Self)
    }
}

impl<T: JsonSchema> Input for Upload<T> {
    fn describe(operation: &mut Operation) {
        operation.body::<T>("application/json");
        operation.body::<String>(TOML);
    }
}

/// The error quotes no line, which may hold a secret.
fn from_toml<T: DeserializeOwned>(bytes: &[u8]) -> ApiResult<T> {
    toml::from_slice(bytes).and_then(|_: Harmless| toml::from_slice(bytes)).map_err(|error| {
        let line_at = |place| 1 + bytes.iter().take(place).filter(|byte| **byte == b'\n').count();
        let line = error.span().map(|span| format!("line {}: ", line_at(span.start)));
        ApiError::BadRequest(line.unwrap_or_default() + error.message())
    })
}
