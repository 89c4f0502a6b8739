//! Reading, saving, starting, stopping and deleting a flow. The checks are [`Flow`]'s own.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leveret_broker::meta::Name;
use leveret_broker::ops::Role;
use leveret_flow::document::names;
use leveret_flow::{Change, Document, Flow, Phase, Problems, STOP_TIME, Saved, Saving};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::reports::{Detail, Reports};
use super::upload::Upload;
use super::{Addressed, FlowPath, owner_of, require_in};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input::{Count, Flag, Parameters};
use crate::members::Inquiry;
use crate::openapi::{Operation, Output};

/// For the other nodes to learn of a stop.
const LEEWAY: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(2);

#[derive(Serialize, JsonSchema)]
pub struct StoredFlow {
    vhost: Name,
    name: Name,
    /// The user with whose permissions it acts.
    owner: Name,
    revision: u64,
    document: Document,
}

/// A misspelt one is refused, lest a dry run be carried out.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    /// The answer is 409 unless the flow is at this revision. With 0 it must be new.
    revision: Option<Count>,
    /// Components that have problems are stored, and stopped.
    draft: Flag,
    /// Drops the messages in the connections and failure queues that are removed.
    discard: Flag,
    /// Only checks it.
    dry_run: Flag,
}

#[derive(Serialize, JsonSchema)]
pub struct SavedFlow {
    revision: u64,
    /// By component. One that has none is left out.
    problems: Problems,
    #[serde(skip)]
    is_new: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Deletion {
    /// Drops the messages that wait in it.
    discard: Flag,
}

/// With neither, all. A misspelt field is refused, as it would choose more than was meant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chosen {
    components: Option<Vec<String>>,
    /// The components in this group, and in the groups within it.
    group: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct FlowChange {
    /// After the change. Starting and stopping leave it as it is.
    revision: u64,
    /// In milliseconds since 1970.
    at: u64,
    by: Name,
    summary: String,
}

pub async fn show(Addressed { flow, .. }: Addressed) -> ApiResult<Serialized<StoredFlow>> {
    off_the_runtime(move || {
        let (vhost, name, document) = (flow.vhost.clone(), flow.name.clone(), flow.document.clone());
        Serialized::new(&StoredFlow { vhost, name, owner: owner_of(&flow), revision: flow.revision(), document })
    })
    .await
}

pub async fn save(
    caller: Caller,
    Path(FlowPath { vhost, name }): Path<FlowPath>,
    Parameters(terms): Parameters<Terms>,
    Upload(document): Upload<Document>,
) -> ApiResult<SavedFlow> {
    require_in(&caller, &vhost, Role::Flows)?;
    let saving = Saving {
        revision: terms.revision.map(|revision| revision.0),
        is_draft: terms.draft.0,
        discards: terms.discard.0,
        is_dry_run: terms.dry_run.0,
        ..Saving::default()
    };
    let document = Document { name: name.to_string(), ..document };
    let Saved { revision, is_new, problems } =
        Flow::save(&caller.broker()?, &caller.login, &vhost, document, saving).await?;
    Ok(SavedFlow { revision, problems, is_new: is_new && !terms.dry_run.0 })
}

/// It does not read the flow, so that it works on one that cannot be read.
pub async fn delete(
    caller: Caller,
    Path(FlowPath { vhost, name }): Path<FlowPath>,
    Parameters(deletion): Parameters<Deletion>,
) -> ApiResult<StatusCode> {
    Flow::delete(&caller.broker()?, &caller.login, &vhost, &name, deletion.discard.0).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn start(addressed: Addressed, JsonBody(chosen): JsonBody<Chosen>) -> ApiResult<StatusCode> {
    set_running(&addressed, chosen, true).await.map(|_| StatusCode::NO_CONTENT)
}

/// It answers once they have ended, since its caller may go on to use their queues or files.
pub async fn stop(addressed: Addressed, JsonBody(chosen): JsonBody<Chosen>) -> ApiResult<StatusCode> {
    let components = set_running(&addressed, chosen, false).await?;
    let is_meant = |name: &str| components.as_ref().is_none_or(|names| names.iter().any(|it| it == name));
    let (inquiry, flows) = (Inquiry::of(&addressed.caller)?, [addressed.flow]);
    let since = Instant::now();
    while since.elapsed() < STOP_TIME + LEEWAY {
        let reports = Reports::of(&inquiry, &flows, Detail::Brief).await?;
        if !reports.of_flow(&flows[0]).any(|(_, it)| it.phase != Phase::Stopped && is_meant(&it.component)) {
            break;
        }
        sleep((since.elapsed() / 4).max(FIRST_PAUSE)).await;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Returns the names of the components, unless all are meant.
async fn set_running(addressed: &Addressed, chosen: Chosen, is_running: bool) -> ApiResult<Option<Vec<String>>> {
    let Addressed { caller, broker, flow } = addressed;
    let components = chosen.among(&flow.document)?;
    Flow::set_running(broker, &caller.login, &flow.vhost, &flow.name, components.as_deref(), is_running).await?;
    Ok(components)
}

pub async fn history(Addressed { broker, flow, .. }: Addressed) -> ApiResult<Serialized<Vec<FlowChange>>> {
    let describe = |Change { revision, at, by, summary }| FlowChange { revision, at, by, summary };
    off_the_runtime(move || Serialized::new(&flow.history(&broker.topology()).into_iter().map(describe).collect()))
        .await
}

impl Chosen {
    fn among(self, document: &Document) -> ApiResult<Option<Vec<String>>> {
        let Some(group) = self.group else { return Ok(self.components) };
        if !document.groups.contains_key(&group) {
            let known = document.groups.keys().map(String::as_str);
            return Err(ApiError::BadRequest(names::unknown("group", &group, known)));
        }
        Ok(Some([self.components.unwrap_or_default(), document.members_of(&group)].concat()))
    }
}

impl IntoResponse for SavedFlow {
    fn into_response(self) -> Response {
        (if self.is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(self)).into_response()
    }
}

impl Output for SavedFlow {
    fn describe(operation: &mut Operation) {
        operation.answer::<Self>("200", "OK");
        operation.answer::<Self>("201", "Created");
    }
}
