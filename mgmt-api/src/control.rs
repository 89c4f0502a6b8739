//! `/api/control` and `/api/cluster/join`: Leveret's own routes for what RabbitMQ offers only through `rabbitmqctl`.

use std::path::PathBuf;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use leveret_broker::node::{Facts, Node, Setting, Watermark};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Peer;
use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Routes};

pub fn routes() -> Routes {
    let for_leveretctl = Routes::new("Control (needs the cookie)")
        .post("/control/stop", stop, "Stop the node and end its process")
        .post("/control/stop-app", stop_app, "Stop serving, and keep the process")
        .post("/control/start-app", start_app, "Serve again")
        .post("/control/drain", drain, "Pass on the leaders, and close the AMQP ports and connections")
        .post("/control/revive", revive, "Serve clients again after a drain")
        .post("/control/join-cluster", join_cluster, "Make the stopped node a member of another's cluster")
        .post("/control/accept-invitation", accept_invitation, "Join another's cluster and serve, if this node is new")
        .post("/control/leave", leave, "Stop serving, hand all queues to the other members, and reset")
        .post("/control/reset", reset, "Take the stopped node out of its cluster, and delete its data")
        .post("/control/force-reset", force_reset, "Delete the stopped node's data, without telling its cluster")
        .put("/control/memory-watermark", set_memory_watermark, "Change the memory watermark until the process ends")
        .put("/control/log-level", set_log_level, "Change the log level until the process ends")
        .post("/control/rotate-logs", rotate_logs, "Begin a new log file")
        .get("/control/process", process, "The process and its files")
        .get("/control/configuration", configuration, "The settings in effect");
    Routes::new("Cluster")
        .post("/cluster/join", join, "Make this node a member of another's cluster; it gives up its own definitions")
        .merge(for_leveretctl)
}

/// A caller who holds the cookie. A password would not do: a stopped app has no users to check it against.
pub struct Operator(pub Node);

impl Input for Operator {}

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

#[derive(Deserialize, JsonSchema)]
struct JoinRequest {
    /// Any running member, as `NAME`, `NAME@host` or `NAME@host:cluster-port`.
    seed: String,
    /// Whether to discard the messages that this node holds.
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Invitation {
    seed: String,
}

/// Each a number, or text such as `"2GB"`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum MemoryWatermark {
    Relative(Value),
    Absolute(Value),
}

#[derive(Deserialize, JsonSchema)]
struct LogLevel {
    /// `debug`, `info`, `warning`, `error` or `none`.
    level: String,
}

#[derive(Serialize, JsonSchema)]
struct NodeProcess {
    pid: u32,
    data_dir: String,
    config_files: Vec<String>,
    /// Empty if the node logs to stderr only.
    log_files: Vec<String>,
    log_level: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct EffectiveSetting {
    key: String,
    /// Masked if it is a secret.
    value: String,
    /// A flag, a variable, a line of a file, or `default`.
    source: String,
}

fn done(outcome: Result<(), leveret_broker::Error>) -> ApiResult<StatusCode> {
    Ok(outcome.map(|()| StatusCode::NO_CONTENT)?)
}

async fn stop(Operator(node): Operator) -> ApiResult<StatusCode> {
    // In a task, so that a caller who hangs up does not leave the process behind.
    let stopping = tokio::spawn(async move { node.stop_app().await.inspect(|()| node.process().exit()) });
    done(stopping.await?)
}

async fn drain(_: Operator, caller: Caller) -> ApiResult<StatusCode> {
    caller.broker()?.drain().await;
    Ok(StatusCode::NO_CONTENT)
}

async fn revive(_: Operator, caller: Caller) -> ApiResult<StatusCode> {
    caller.broker()?.revive();
    Ok(StatusCode::NO_CONTENT)
}

async fn stop_app(Operator(node): Operator) -> ApiResult<StatusCode> {
    done(node.stop_app().await)
}

async fn start_app(Operator(node): Operator) -> ApiResult<StatusCode> {
    done(node.start_app().await)
}

async fn join_cluster(Operator(node): Operator, JsonBody(join): JsonBody<JoinRequest>) -> ApiResult<StatusCode> {
    done(node.join_cluster(&join.seed, join.force).await)
}

async fn join(Administrator(caller): Administrator, JsonBody(join): JsonBody<JoinRequest>) -> ApiResult<StatusCode> {
    tracing::info!(by = ?caller.login.name(), seed = ?join.seed, "asked to join a cluster");
    done(caller.node.join_while_serving(&join.seed, join.force).await)
}

async fn accept_invitation(Operator(node): Operator, JsonBody(from): JsonBody<Invitation>) -> ApiResult<StatusCode> {
    done(node.accept_invitation(&from.seed).await)
}

async fn leave(Operator(node): Operator) -> ApiResult<StatusCode> {
    done(node.leave_while_serving().await)
}

async fn reset(Operator(node): Operator) -> ApiResult<StatusCode> {
    done(node.reset(false).await)
}

async fn force_reset(Operator(node): Operator) -> ApiResult<StatusCode> {
    done(node.reset(true).await)
}

async fn set_memory_watermark(
    Operator(node): Operator,
    JsonBody(limit): JsonBody<MemoryWatermark>,
) -> ApiResult<StatusCode> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let watermark = match limit {
        MemoryWatermark::Relative(share) => Watermark::relative(&text(share)),
        MemoryWatermark::Absolute(size) => Watermark::absolute(&text(size)),
    };
    done(watermark.map(|watermark| node.set_memory_watermark(watermark)))
}

async fn set_log_level(Operator(node): Operator, JsonBody(wanted): JsonBody<LogLevel>) -> ApiResult<StatusCode> {
    node.process().set_log_level(&wanted.level).map(|()| StatusCode::NO_CONTENT).map_err(ApiError::BadRequest)
}

async fn rotate_logs(Operator(node): Operator) -> ApiResult<StatusCode> {
    let no_file = || ApiError::BadRequest(format!("{} logs to no file; start it with --log-dir", node.name()));
    node.process().rotate_log().then_some(StatusCode::NO_CONTENT).ok_or_else(no_file)
}

async fn process(Operator(node): Operator) -> Json<NodeProcess> {
    let Facts { config_files, log_files, log_level } = node.process().facts();
    let texts = |paths: Vec<PathBuf>| paths.iter().map(|path| path.display().to_string()).collect();
    Json(NodeProcess {
        pid: std::process::id(),
        data_dir: node.data_dir().display().to_string(),
        config_files: texts(config_files),
        log_files: texts(log_files),
        log_level,
    })
}

async fn configuration(Operator(node): Operator) -> Json<Vec<EffectiveSetting>> {
    let view = |Setting { key, value, source }| EffectiveSetting { key, value, source };
    Json(node.process().configuration().into_iter().map(view).collect())
}
