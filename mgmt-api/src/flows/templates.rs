//! `/api/flow-templates`: documents to begin a flow from, or to paste into one. They never run, and have no secrets.

use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::meta::{Author, Name, Parameter};
use leveret_broker::ops::{Definition, Removal, Role};
use leveret_flow::document::Step;
use leveret_flow::{Document, Kind, services};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::upload::Upload;
use super::{FlowPath, require_in, require_looking};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};

pub const COMPONENT: &str = "flow-template";

const BUILT_IN: [&str; 9] = [
    include_str!("templates/logs-to-stream.toml"),
    include_str!("templates/stream-to-hourly-files.toml"),
    include_str!("templates/http-to-queues.toml"),
    include_str!("templates/poll-url.toml"),
    include_str!("templates/logs-to-kafka.toml"),
    include_str!("templates/kafka-to-hourly-hdfs.toml"),
    include_str!("templates/http-to-sql.toml"),
    include_str!("templates/sftp-to-s3.toml"),
    include_str!("templates/database-to-queue.toml"),
];

#[derive(Serialize, JsonSchema)]
pub struct FlowTemplate {
    name: String,
    description: String,
    is_built_in: bool,
    document: Document,
}

/// Those whose types this build has.
fn built_in() -> impl Iterator<Item = Document> {
    let all = BUILT_IN.into_iter().map(|text| toml::from_str(text).expect("a built-in template is a document"));
    let is_usable =
        |step: &Step| Kind::named(&step.r#type).is_some() && (step.endpoint().is_none() || !services().is_empty());
    all.filter(move |document: &Document| document.components.values().all(is_usable))
}

fn refuse_if_built_in(name: &str) -> ApiResult<()> {
    match built_in().any(|document| document.name == name) {
        true => Err(ApiError::BadRequest(format!("the template {name:?} is built in, and cannot be changed"))),
        false => Ok(()),
    }
}

/// It need not be valid, as it may be a part of a flow.
pub fn definition(vhost: Name, name: Name, document: Document, by: &Author) -> ApiResult<Definition> {
    refuse_if_built_in(&name)?;
    let mut document = Document { name: name.to_string(), ..document };
    document.check_structure().map_err(|error| ApiError::BadRequest(format!("{error:#}")))?;
    let value = json!(document.without_secrets()).to_string();
    let parameter = Parameter { component: COMPONENT.into(), name, value, set_by: by.clone(), edition: None };
    Ok(Definition::Parameter { vhost, parameter })
}

pub async fn list(caller: Caller, Path(vhost): Path<Name>) -> ApiResult<Serialized<Vec<FlowTemplate>>> {
    require_looking(&caller)?;
    let topology = caller.broker()?.topology();
    off_the_runtime(move || {
        let stored = caller.vhost(&topology, &vhost)?.parameters().filter(|it| &*it.component == COMPONENT);
        let stored = stored.filter_map(|parameter| Some((serde_json::from_str(&parameter.value).ok()?, false)));
        let describe = |(document, is_built_in): (Document, bool)| {
            let (name, description) = (document.name.clone(), document.description.clone());
            FlowTemplate { name, description, is_built_in, document }
        };
        Serialized::new(&built_in().map(|document| (document, true)).chain(stored).map(describe).collect())
    })
    .await
}

pub async fn save(
    caller: Caller,
    Path(FlowPath { vhost, name }): Path<FlowPath>,
    Upload(document): Upload<Document>,
) -> ApiResult<StatusCode> {
    require_in(&caller, &vhost, Role::Flows)?;
    let by = caller.login.author();
    caller.define(off_the_runtime(move || definition(vhost, name, document, &by)).await?).await
}

pub async fn delete(caller: Caller, Path(FlowPath { vhost, name }): Path<FlowPath>) -> ApiResult<StatusCode> {
    require_in(&caller, &vhost, Role::Flows)?;
    refuse_if_built_in(&name)?;
    caller.remove(Removal::Parameter { vhost, component: COMPONENT.into(), name }).await
}
