//! `/api/flows` and the routes around it, and who may use them.

mod bulletins;
mod catalog;
mod concerns;
mod editing;
mod endpoints;
mod list;
pub mod parameters;
mod provenance;
mod reports;
mod status;
mod templates;
mod upload;
mod waiting;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use leveret_broker::Broker;
use leveret_broker::meta::{Author, Name, Topology};
use leveret_broker::ops::{Login, Role, Session};
use leveret_flow::{Flow, Refusal};
use serde::Deserialize;

pub use self::concerns::{FlowConcern, concerns};
pub use self::reports::{ReportsWanted, failed, obstacle};
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Routes};
use crate::scope::Scope;

pub fn routes() -> Routes {
    let (one, template) = ("/flows/{vhost}/{name}", "/flow-templates/{vhost}/{name}");
    let endpoint = "/flow-endpoints/{vhost}/{name}";
    let below = |rest: &str| format!("{one}/{rest}");
    Routes::new("Flows")
        .get("/flow-components", catalog::list, "The types of components, with the schemas of their settings")
        .get("/flows", list::list, "All flows, in order of vhost and name")
        .get("/flows/{vhost}", list::list, "The flows of a vhost")
        .get(one, editing::show, "A flow's document, without its secrets")
        .put(one, editing::save, "Creates or changes a flow")
        .delete(one, editing::delete, "Deletes a flow, with its queues and its provenance")
        .post(&below("start"), editing::start, "Starts components")
        .post(&below("stop"), editing::stop, "Stops components")
        .get(&below("history"), editing::history, "The changes to a flow, the newest first")
        .get(&below("status"), status::show, "How a flow's components and connections are doing")
        .get(&below("messages"), waiting::peek, "Looks at the messages in a connection, or at held failures")
        .delete(&below("messages"), waiting::empty, "Empties a connection, or drops held failures")
        .get(&below("events"), provenance::search, "Searches a flow's provenance, the newest first")
        .get(&below("events/{event}"), provenance::show, "An event, with its message before and after")
        .post(&below("events/{event}/replay"), provenance::replay, "Sends a copy of an event's message again")
        .get(&below("lineage/{id}"), provenance::lineage, "The events of a message, its ancestors and its descendants")
        .get("/flow-bulletins", bulletins::list, "What components have reported, the newest first")
        .get("/flow-templates/{vhost}", templates::list, "The built-in templates, and a vhost's own")
        .put(template, templates::save, "Stores a template, without its secrets")
        .delete(template, templates::delete, "Deletes a template")
        .get(
            "/flow-endpoint-types",
            catalog::endpoint_types,
            "The types of endpoints, with the schemas of their settings",
        )
        .get("/flow-endpoints/{vhost}", endpoints::list, "The endpoints of a vhost, without their secrets")
        .get(endpoint, endpoints::show, "An endpoint, without its secrets")
        .put(endpoint, endpoints::save, "Creates or changes an endpoint")
        .delete(endpoint, endpoints::delete, "Deletes an endpoint that no flow uses")
        .post(&format!("{endpoint}/test"), endpoints::test, "Connects to an endpoint from this node, and logs in")
}

fn may_look(caller: &Caller) -> bool {
    [Role::Flows, Role::FlowContent, Role::Monitoring].into_iter().any(|role| caller.login.has_role(role))
}

pub fn require_looking(caller: &Caller) -> ApiResult<()> {
    let refusal = "it takes the tag 'flows', 'flow-content', 'monitoring' or 'administrator'";
    if may_look(caller) { Ok(()) } else { Err(ApiError::NotAuthorized(refusal.into())) }
}

/// For more than looking, which takes permissions in the vhost even of an administrator.
fn require_in(caller: &Caller, vhost: &str, role: Role) -> ApiResult<()> {
    caller.require(role)?;
    caller.session(vhost).map(drop)
}

fn sees_content(caller: &Caller, topology: &Topology, vhost: &str) -> bool {
    caller.login.has_role(Role::FlowContent) && topology.vhost(vhost).is_some_and(|it| caller.login.may_enter(it))
}

/// Those that the caller may look at, in order of vhost and name.
pub async fn visible(Scope { caller, topology, .. }: &Scope) -> Vec<Arc<Flow>> {
    let mut flows = if may_look(caller) { Flow::all(topology).await } else { Vec::new() };
    flows.retain(|flow| topology.vhost(&flow.vhost).is_some_and(|vhost| caller.sees(vhost)));
    flows
}

async fn within(scope: &Scope) -> Vec<Arc<Flow>> {
    visible(scope).await.into_iter().filter(|flow| scope.covers(&flow.vhost)).collect()
}

fn owner_of(flow: &Flow) -> Name {
    match flow.owner() {
        Author::User { name, .. } => name.clone(),
        Author::CookieHolder => Login::cookie_holder().name().into(),
    }
}

#[derive(Deserialize)]
struct FlowPath {
    vhost: Name,
    name: Name,
}

/// The flow in a request's path, which the caller may look at.
struct Addressed {
    caller: Caller,
    broker: Broker,
    flow: Arc<Flow>,
}

impl Input for Addressed {}

impl<S: Send + Sync> FromRequestParts<S> for Addressed {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, state).await?;
        require_looking(&caller)?;
        let Path(FlowPath { vhost, name }) = Path::from_request_parts(parts, state).await?;
        let broker = caller.broker()?;
        let topology = broker.topology();
        caller.vhost(&topology, &vhost)?;
        let flow = Flow::find(&topology, &vhost, &name).await;
        let flow = flow.ok_or_else(|| ApiError::Missing(format!("there is no flow {name:?} in vhost {vhost:?}")))?;
        Ok(Self { caller, broker, flow })
    }
}

impl Addressed {
    fn require(&self, role: Role) -> ApiResult<()> {
        require_in(&self.caller, &self.flow.vhost, role)
    }

    fn sees_content(&self) -> bool {
        sees_content(&self.caller, &self.broker.topology(), &self.flow.vhost)
    }

    /// It may do anything to the flow's queues, so the route has to check the caller's tags.
    fn own_session(&self) -> ApiResult<Session> {
        Ok(self.broker.session(&Login::cookie_holder(), &self.flow.vhost, None)?)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound => Self::NotFound,
            Refusal::Invalid(reason) => Self::BadRequest(reason),
            Refusal::Conflict(reason) => Self::Conflict(reason),
            Refusal::HoldsMessages(reason) | Refusal::InUse(reason) => Self::Protected(reason),
            Refusal::Broker(error) => error.into(),
        }
    }
}
