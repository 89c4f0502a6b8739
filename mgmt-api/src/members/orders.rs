//! Having another node carry out one of its control routes, as `leveretctl` would.

use axum::body::{Body, to_bytes};
use axum::http::{Request, StatusCode, header};
use serde_json::Value;

use super::calls::{self, Io};
use super::unavailable;
use crate::error::{ApiError, ApiResult};

const MAX_ANSWER_BYTES: usize = 64 * 1024;

/// Waits for as long as it takes, and passes a refusal on.
pub async fn order(stream: impl Io, route: &str, body: Value) -> ApiResult<StatusCode> {
    let broken =
        |error| unavailable(format!("the node stopped answering ({error}), and may have done it all the same"));
    let request = Request::post(format!("/api/control/{route}")).header(header::HOST, "localhost");
    let request = request.body(Body::from(body.to_string())).map_err(unavailable)?;
    let response = calls::begin_http(stream).await.map_err(unavailable)?.send_request(request).await.map_err(broken)?;
    let status = response.status();
    if status.is_success() {
        return Ok(StatusCode::NO_CONTENT);
    }
    let answer = to_bytes(Body::new(response.into_body()), MAX_ANSWER_BYTES).await.map_err(unavailable)?;
    let failure: Value = serde_json::from_slice(&answer).map_err(unavailable)?;
    let reason = failure["reason"].as_str().unwrap_or(status.as_str()).to_owned();
    Err(if status == StatusCode::BAD_REQUEST { ApiError::BadRequest(reason) } else { ApiError::Unavailable(reason) })
}
