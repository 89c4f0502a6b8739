//! What answers are made of.

use std::marker::PhantomData;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{ApiError, ApiResult};
use crate::openapi::{Operation, Output};

/// For a user's text in a header or a path: all but what RFC 3986 leaves unreserved.
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// The JSON of a `T`. It is already text, so that a long one can be made off the runtime.
pub struct Serialized<T>(Vec<u8>, PhantomData<fn() -> T>);

impl<T> Serialized<T> {
    pub fn new(value: &T) -> ApiResult<Self>
    where
        T: Serialize,
    {
        Self::standing_for(value)
    }

    #[cfg(test)]
    pub fn parsed(&self) -> serde_json::Value {
        serde_json::from_slice(&self.0).unwrap()
    }

    /// For a value that has the shape of a `T`, or of some of its columns.
    pub fn standing_for(value: &impl Serialize) -> ApiResult<Self> {
        let json = serde_json::to_vec(value).map_err(|error| ApiError::Unavailable(error.to_string()))?;
        Ok(Self(json, PhantomData))
    }
}

impl<T> IntoResponse for Serialized<T> {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}

impl<T: JsonSchema> Output for Serialized<T> {
    fn describe(operation: &mut Operation) {
        operation.answer::<T>("200", "OK");
    }
}

/// Of a PUT.
pub fn put_status(existed: bool) -> StatusCode {
    if existed { StatusCode::NO_CONTENT } else { StatusCode::CREATED }
}
