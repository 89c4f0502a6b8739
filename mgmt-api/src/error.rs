//! Failures, with RabbitMQ's status codes and bodies.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::http::{StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use leveret_protocol::ReplyCode;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::JoinError;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug)]
pub enum ApiError {
    BadRequest(String),
    /// With the name that RabbitMQ gives the mistake, and a reason.
    BadPage(&'static str, String),
    NoCredentials,
    LoginRefused,
    NotAuthorized(String),
    CrossSite,
    NotFound,
    /// What a write refers to.
    Missing(String),
    /// Only for writes: a read in a missing vhost is a plain [`Self::NotFound`].
    VhostNotFound,
    Conflict(String),
    Protected(String),
    BodyTooSlow,
    BodyTooLarge(usize),
    /// The app on this node is stopped, or has yet to hear from its cluster.
    NotServing(String),
    Unavailable(String),
}

#[derive(Serialize, JsonSchema)]
pub struct Failure {
    /// The kind, such as `bad_request`.
    error: &'static str,
    reason: String,
}

impl From<leveret_broker::Error> for ApiError {
    fn from(error: leveret_broker::Error) -> Self {
        match error.code {
            ReplyCode::NotFound => Self::NotFound,
            ReplyCode::AccessRefused => Self::NotAuthorized(error.text),
            ReplyCode::InternalError => Self::Unavailable(error.text),
            _ => Self::BadRequest(error.text),
        }
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Self::BadRequest(rejection.body_text())
    }
}

/// The runtime is shutting down.
impl From<JoinError> for ApiError {
    fn from(error: JoinError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl ApiError {
    /// Changes the reason of a bad request.
    pub fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::BadRequest(reason) => Self::BadRequest(reword(reason)),
            other => other,
        }
    }

    /// In the words that RabbitMQ has for a bad policy or parameter.
    pub fn of_validation(self) -> Self {
        self.reworded(|reason| format!("Validation failed\n\n{reason}\n"))
    }

    pub fn into_reason(self) -> String {
        self.into_parts().2
    }

    fn into_parts(self) -> (StatusCode, &'static str, String) {
        match self {
            Self::BadRequest(reason) => (StatusCode::BAD_REQUEST, "bad_request", reason),
            Self::BadPage(error, reason) => (StatusCode::BAD_REQUEST, error, reason),
            // RabbitMQ spells the two differently.
            Self::NoCredentials | Self::LoginRefused => {
                (StatusCode::UNAUTHORIZED, "not_authorized", "Not_Authorized".into())
            }
            Self::NotAuthorized(reason) => (StatusCode::UNAUTHORIZED, "not_authorised", reason),
            Self::CrossSite => (StatusCode::FORBIDDEN, "forbidden", "a page of another site may change nothing".into()),
            Self::Missing(reason) => (StatusCode::NOT_FOUND, "not_found", reason),
            Self::Conflict(reason) => (StatusCode::CONFLICT, "conflict", reason),
            Self::Protected(reason) => (StatusCode::PRECONDITION_FAILED, "precondition_failed", reason),
            Self::NotFound => (StatusCode::NOT_FOUND, "Object Not Found", "Not Found".into()),
            Self::VhostNotFound => (StatusCode::NOT_FOUND, "not_found", "vhost_not_found".into()),
            Self::BodyTooSlow => (StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive in time".into()),
            Self::BodyTooLarge(limit) => {
                (StatusCode::PAYLOAD_TOO_LARGE, "bad_request", format!("the body is larger than {limit} bytes"))
            }
            Self::NotServing(node) => {
                let reason = format!(
                    "the app on {node} is stopped, or still waits for its cluster. If it was stopped, start it with \
                     `leveretctl -n {node} start_app`"
                );
                (StatusCode::SERVICE_UNAVAILABLE, "app_not_running", reason)
            }
            Self::Unavailable(reason) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable", reason),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = (header::WWW_AUTHENTICATE, r#"Basic realm="Leveret Management""#);
        let challenge = matches!(self, Self::NoCredentials).then_some(challenge);
        let (status, error, reason) = self.into_parts();
        (status, AppendHeaders(challenge), Json(Failure { error, reason })).into_response()
    }
}
