//! Flows and templates as parameters, for `/api/parameters` and definitions. A flow's stored value is never shown.

use std::collections::BTreeSet;

use leveret_broker::Broker;
use leveret_broker::meta::{Author, Name};
use leveret_broker::ops::{Definition, Login};
pub use leveret_flow::COMPONENT as FLOW;
use leveret_flow::{Document, Flow, Saving};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::templates;
pub use super::templates::COMPONENT as TEMPLATE;
use crate::error::{ApiError, ApiResult};
use crate::listing::off_the_runtime;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Portable {
    document: Document,
    /// Without it, those run that do already.
    running: Option<BTreeSet<String>>,
}

pub fn value_of(flow: &Flow) -> Value {
    json!(Portable { document: flow.document.clone(), running: Some(flow.running().clone()) })
}

pub fn template(vhost: Name, name: Name, value: Value, by: &Author) -> ApiResult<Definition> {
    templates::definition(vhost, name, parse(value)?, by)
}

pub async fn save(broker: &Broker, login: &Login, vhost: &str, name: &str, value: Value) -> ApiResult<()> {
    let (document, saving) = read(name, value).await?;
    Ok(Flow::save(broker, login, vhost, document, saving).await.map(drop)?)
}

/// As a draft: an export has no secrets, and may come from a node that allows more. `None` if nothing changes.
pub async fn import(
    broker: &Broker,
    login: &Login,
    vhost: &str,
    name: &str,
    value: Value,
) -> ApiResult<Option<Definition>> {
    let (document, saving) = read(name, value).await?;
    Ok(Flow::definition(broker, login, vhost, document, Saving { is_draft: true, ..saving }).await?)
}

async fn read(name: &str, value: Value) -> ApiResult<(Document, Saving)> {
    let Portable { document, running } = off_the_runtime(move || parse(value)).await?;
    Ok((Document { name: name.to_owned(), ..document }, Saving { running, ..Saving::default() }))
}

fn parse<T: DeserializeOwned>(value: Value) -> ApiResult<T> {
    serde_path_to_error::deserialize(value).map_err(|error| ApiError::BadRequest(error.to_string()))
}
