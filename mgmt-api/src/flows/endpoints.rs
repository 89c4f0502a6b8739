//! `/api/flow-endpoints`: the servers that components connect to. The checks are [`Endpoint`]'s own.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::meta::Name;
use leveret_broker::ops::Role;
use leveret_flow::Flow;
use leveret_flow::endpoint::Endpoint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::upload::Upload;
use super::{FlowPath, require_in, require_looking};
use crate::answer::{Serialized, put_status};
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};

#[derive(Serialize, JsonSchema)]
pub struct FlowEndpoint {
    name: String,
    r#type: String,
    /// What it connects to first, each as `host:port`. It is empty if its settings are not valid.
    hosts: Vec<String>,
    /// The flows that name it.
    used_by: Vec<String>,
    /// Why this node could not use it.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    document: Endpoint,
}

/// A misspelt field is refused, lest the stored one pass for what was meant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    /// To be tried in place of the stored one, and not saved.
    document: Option<Endpoint>,
}

#[derive(Serialize, JsonSchema)]
pub struct EndpointTest {
    is_working: bool,
    /// What was found, or what went wrong.
    text: String,
    /// The one that has tried.
    node: String,
    milliseconds: u64,
}

fn describe(endpoint: Endpoint, vhost: &str, flows: &[Arc<Flow>]) -> FlowEndpoint {
    FlowEndpoint {
        hosts: endpoint.hosts(),
        used_by: Endpoint::users(flows, vhost, &endpoint.name),
        problem: endpoint.problem(),
        document: endpoint.without_secrets(),
        name: endpoint.name,
        r#type: endpoint.r#type,
    }
}

fn find(caller: &Caller, FlowPath { vhost, name }: &FlowPath) -> ApiResult<Endpoint> {
    let topology = caller.broker()?.topology();
    caller.vhost(&topology, vhost)?;
    let missing = || ApiError::Missing(format!("there is no endpoint {name:?} in vhost {vhost:?}"));
    Endpoint::find(&topology, vhost, name).ok_or_else(missing)
}

pub async fn list(caller: Caller, Path(vhost): Path<Name>) -> ApiResult<Serialized<Vec<FlowEndpoint>>> {
    require_looking(&caller)?;
    let topology = caller.broker()?.topology();
    let flows = Flow::all(&topology).await;
    off_the_runtime(move || {
        Serialized::new(
            &Endpoint::all(caller.vhost(&topology, &vhost)?).map(|it| describe(it, &vhost, &flows)).collect(),
        )
    })
    .await
}

pub async fn show(caller: Caller, Path(path): Path<FlowPath>) -> ApiResult<Json<FlowEndpoint>> {
    require_looking(&caller)?;
    let flows = Flow::all(&caller.broker()?.topology()).await;
    off_the_runtime(move || Ok(Json(describe(find(&caller, &path)?, &path.vhost, &flows)))).await
}

pub async fn save(
    caller: Caller,
    Path(FlowPath { vhost, name }): Path<FlowPath>,
    Upload(endpoint): Upload<Endpoint>,
) -> ApiResult<StatusCode> {
    require_in(&caller, &vhost, Role::Flows)?;
    let is_new = Endpoint { name: name.to_string(), ..endpoint }.save(&caller.broker()?, &caller.login, &vhost).await?;
    Ok(put_status(!is_new))
}

pub async fn delete(caller: Caller, Path(FlowPath { vhost, name }): Path<FlowPath>) -> ApiResult<StatusCode> {
    require_in(&caller, &vhost, Role::Flows)?;
    Endpoint::delete(&caller.broker()?, &caller.login, &vhost, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn test(
    caller: Caller,
    Path(path): Path<FlowPath>,
    JsonBody(trial): JsonBody<Trial>,
) -> ApiResult<Json<EndpointTest>> {
    require_in(&caller, &path.vhost, Role::Flows)?;
    let endpoint = Endpoint { name: path.name.to_string(), ..trial.document.map_or_else(|| find(&caller, &path), Ok)? };
    let (broker, since) = (caller.broker()?, Instant::now());
    let node = broker.topology().member(broker.origin().node).map(|member| member.name.clone()).unwrap_or_default();
    let found = endpoint.test(broker.topology(), path.vhost.to_string()).await;
    let (is_working, milliseconds) = (found.is_ok(), since.elapsed().as_millis() as u64);
    Ok(Json(EndpointTest { is_working, text: found.unwrap_or_else(|error| format!("{error:#}")), node, milliseconds }))
}
