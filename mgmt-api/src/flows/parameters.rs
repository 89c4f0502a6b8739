//! Flows, endpoints and templates as parameters, for `/api/parameters` and definitions. Secrets are never shown.

use std::collections::{BTreeMap, BTreeSet};

use leveret_broker::Broker;
use leveret_broker::meta::{Author, Name, Topology};
use leveret_broker::ops::{Definition, Login};
pub use leveret_flow::COMPONENT as FLOW;
pub use leveret_flow::endpoint::COMPONENT as ENDPOINT;
use leveret_flow::endpoint::Endpoint;
use leveret_flow::{Document, Flow, Refusal, Saving};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::warn;

use super::templates;
pub use super::templates::COMPONENT as TEMPLATE;
use crate::blocking::off_the_runtime;
use crate::error::{ApiError, ApiResult};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Portable {
    document: Document,
    /// Without it, those run that do already.
    running: Option<BTreeSet<String>>,
    /// The nodes of the components that need one and name none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pins: BTreeMap<String, String>,
}

/// The flows of one import.
pub struct Import<'a> {
    pub broker: &'a Broker,
    pub login: &'a Login,
    /// Of the node's own files, which is repeated at every start.
    pub is_at_start: bool,
}

pub fn value_of(flow: &Flow, topology: &Topology) -> Value {
    let (running, pins) = (Some(flow.running().clone()), flow.pinned_nodes(topology));
    json!(Portable { document: flow.document.clone(), running, pins })
}

pub fn template(vhost: Name, name: Name, value: Value, by: &Author) -> ApiResult<Definition> {
    templates::definition(vhost, name, parse(value)?, by)
}

pub fn endpoint(name: &str, value: Value) -> ApiResult<Endpoint> {
    Ok(Endpoint { name: name.to_owned(), ..parse(value)? })
}

pub async fn save(broker: &Broker, login: &Login, vhost: &str, name: &str, value: Value) -> ApiResult<()> {
    let (document, saving) = read(name, value).await?;
    Ok(Flow::save(broker, login, vhost, document, saving).await.map(drop)?)
}

impl Import<'_> {
    /// `None` if the flow stays as it is. The `others` are those that are imported with it.
    pub async fn flow(
        &self,
        vhost: &str,
        name: &str,
        value: Value,
        others: &[Definition],
    ) -> ApiResult<Option<Definition>> {
        let topology = self.broker.topology();
        let (document, saving) = read(name, value).await?;
        // A restart is not to start what an operator has stopped, nor to fail for messages that only it can drain.
        let is_reload = self.is_at_start && Flow::find(&topology, vhost, name).await.is_some();
        // As a draft, since an export has no secrets, and may come from a node that allows more.
        let saving = Saving { is_draft: true, running: saving.running.filter(|_| !is_reload), ..saving };
        match Flow::definition(self.broker, self.login, vhost, document, saving).await {
            Err(refusal @ (Refusal::HoldsMessages(_) | Refusal::Broker(_))) if is_reload => {
                let reason = ApiError::from(refusal).into_reason();
                warn!(?vhost, flow = ?name, ?reason, "a flow is not loaded from the definitions, and stays as it is");
                Ok(None)
            }
            Ok(Some(_)) if !self.may_enter(&topology, vhost, others) => Err(ApiError::BadRequest(format!(
                "it would act as the user '{}', who has no permissions in vhost '{vhost}'",
                self.login.name()
            ))),
            definition => Ok(definition?),
        }
    }

    fn may_enter(&self, topology: &Topology, place: &str, others: &[Definition]) -> bool {
        let admits = |it: &Definition| matches!(it, Definition::Permission { vhost, user, .. } if **vhost == *place && **user == *self.login.name());
        self.login.author() == Author::CookieHolder
            || topology.vhost(place).is_some_and(|vhost| self.login.may_enter(vhost))
            || others.iter().any(admits)
    }
}

async fn read(name: &str, value: Value) -> ApiResult<(Document, Saving)> {
    let Portable { document, running, pins } = off_the_runtime(move || parse(value)).await?;
    Ok((Document { name: name.to_owned(), ..document }, Saving { running, pins, ..Saving::default() }))
}

fn parse<T: DeserializeOwned>(value: Value) -> ApiResult<T> {
    serde_path_to_error::deserialize(value).map_err(|error| ApiError::BadRequest(error.to_string()))
}
