//! `/api/control`: Leveret's own routes for what RabbitMQ offers only through `rabbitmqctl`.

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::{post, put};
use leveret_broker::node::{Node, Watermark};
use serde::Deserialize;
use serde_json::Value;

use crate::Peer;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};

pub fn routes() -> Router {
    Router::new()
        .route("/control/stop-app", post(stop_app))
        .route("/control/start-app", post(start_app))
        .route("/control/join-cluster", post(join_cluster))
        .route("/control/memory-watermark", put(set_memory_watermark))
}

/// A caller who holds the cookie. A password would not do: a stopped app has no users to check it against.
struct Operator(Node);

impl<S: Sync> FromRequestParts<S> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, state).await?;
        match caller.peer {
            Peer::Cookie => Ok(Self(caller.node)),
            Peer::Http(_) => {
                Err(ApiError::NotAuthorized("this route needs the cluster's cookie: use leveretctl".into()))
            }
        }
    }
}

#[derive(Deserialize)]
struct Join {
    seed: String,
    #[serde(default)]
    force: bool,
}

async fn stop_app(Operator(node): Operator) -> ApiResult<StatusCode> {
    node.stop_app().await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn start_app(Operator(node): Operator) -> ApiResult<StatusCode> {
    node.start_app().await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn join_cluster(Operator(node): Operator, JsonBody(join): JsonBody<Join>) -> ApiResult<StatusCode> {
    node.join_cluster(&join.seed, join.force).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Each a number, or text such as `"2GB"`.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Limit {
    Relative(Value),
    Absolute(Value),
}

/// It holds until the process ends.
async fn set_memory_watermark(Operator(node): Operator, JsonBody(limit): JsonBody<Limit>) -> ApiResult<StatusCode> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    node.set_memory_watermark(match limit {
        Limit::Relative(share) => Watermark::relative(&text(share))?,
        Limit::Absolute(size) => Watermark::absolute(&text(size))?,
    });
    Ok(StatusCode::NO_CONTENT)
}
