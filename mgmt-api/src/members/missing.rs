//! How an answer says which nodes had no part in it.

use std::convert::Infallible;

use axum::http::HeaderValue;
use axum::response::{IntoResponseParts, ResponseParts};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{ApiError, ApiResult};
use crate::openapi::{Operation, Output};

/// An answer that may lack some nodes' parts.
pub type Gathered<T> = ApiResult<(MissingNodes, T)>;

/// The names of the nodes that did not answer.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct MissingNodes(pub Vec<String>);

impl MissingNodes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For what none of the others has: one of these may.
    pub fn not_found(&self) -> ApiError {
        if self.is_empty() { ApiError::NotFound } else { self.unavailable("it was not found on the others") }
    }

    pub fn unavailable(&self, consequence: &str) -> ApiError {
        ApiError::Unavailable(format!("{} did not answer, and {consequence}", self.0.join(", ")))
    }
}

/// As a header, since a list has no place for it.
impl IntoResponseParts for MissingNodes {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        if let Some(names) = HeaderValue::try_from(self.0.join(", ")).ok().filter(|names| !names.is_empty()) {
            parts.headers_mut().insert("x-missing-nodes", names);
        }
        Ok(parts)
    }
}

impl<T: Output> Output for (MissingNodes, T) {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}
