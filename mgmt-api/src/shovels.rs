//! `/api/shovels`: how the shovels are doing. They are defined through `/api/parameters/shovel`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::Broker;
use leveret_broker::meta::{Name, Parameter};
use leveret_broker::node::Node;
use leveret_broker::ops::{Removal, Role};
use leveret_flow::shovel::{self, COMPONENT, State, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry, Question};
use crate::openapi::Routes;
use crate::scope::Scope;

pub fn routes() -> Routes {
    Routes::new("Shovels")
        .get("/shovels", list, "The state of all shovels")
        .get("/shovels/{vhost}", list, "The state of a vhost's shovels")
        .get("/shovels/vhost/{vhost}/{name}", show, "The state of a shovel")
        .delete("/shovels/vhost/{vhost}/{name}", delete, "Delete a shovel")
        .delete("/shovels/vhost/{vhost}/{name}/restart", restart, "Make a shovel connect afresh")
}

#[derive(Default, Serialize, JsonSchema)]
struct Shovel {
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    /// When it came into its state, in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<String>,
    name: Name,
    vhost: Name,
    /// Always `dynamic`.
    r#type: &'static str,
    /// `starting`, `running` or `terminated`, which lasts through the attempts to reconnect.
    state: &'static str,
    /// Why it is terminated or blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(flatten)]
    running: Option<Running>,
    #[serde(flatten)]
    route: Route,
    /// Messages moved since it started on this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    forwarded: Option<u64>,
    /// Messages taken from the source and not yet confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pending: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Running {
    /// Without its login.
    src_uri: String,
    src_protocol: &'static str,
    dest_uri: String,
    dest_protocol: &'static str,
    /// `running` or `blocked`.
    blocked_status: &'static str,
}

#[derive(Default, Serialize, JsonSchema)]
struct Route {
    #[serde(skip_serializing_if = "Option::is_none")]
    src_queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    src_exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    src_exchange_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dest_queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dest_exchange: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dest_exchange_key: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StatusWanted;

impl Question for StatusWanted {
    const TOPIC: &str = "shovels";
    type Answer = (String, Vec<Status>);

    async fn answer(self, node: Node, _: Broker) -> ApiResult<Self::Answer> {
        Ok((node.name(), shovel::statuses()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RestartWanted(Name, Name);

impl Question for RestartWanted {
    const TOPIC: &str = "restart-shovel";
    type Answer = bool;

    async fn answer(self, _: Node, _: Broker) -> ApiResult<bool> {
        Ok(shovel::restart(&self.0, &self.1))
    }
}

impl Shovel {
    fn new(node: String, status: Status) -> Self {
        let end = |key| status.route.iter().find(|(name, _)| name == key).map(|(_, value)| value.clone());
        let route = Route {
            src_queue: end("src-queue"),
            src_exchange: end("src-exchange"),
            src_exchange_key: end("src-exchange-key"),
            dest_queue: end("dest-queue"),
            dest_exchange: end("dest-exchange"),
            dest_exchange_key: end("dest-exchange-key"),
        };
        let (state, reason, running) = match status.state {
            State::Starting => ("starting", None, None),
            State::Terminated(reason) => ("terminated", Some(reason), None),
            State::Running { source: src_uri, destination: dest_uri } => {
                let blocked_status = if status.obstacle.is_some() { "blocked" } else { "running" };
                let (src_protocol, dest_protocol) = ("amqp091", "amqp091");
                let running = Running { src_uri, src_protocol, dest_uri, dest_protocol, blocked_status };
                ("running", status.obstacle, Some(running))
            }
        };
        Self {
            node: Some(node),
            timestamp: Some(timestamp(status.since)),
            state,
            reason,
            running,
            route,
            forwarded: Some(status.forwarded),
            pending: Some(status.pending),
            ..Self::unclaimed(status.vhost, status.name)
        }
    }

    /// One that is on its way to a node, or waits for a majority.
    fn unclaimed(vhost: Name, name: Name) -> Self {
        Self { vhost, name, r#type: "dynamic", state: "starting", ..Self::default() }
    }
}

fn timestamp(at: SystemTime) -> String {
    let at = time::UtcDateTime::from(at);
    format!("{} {:02}:{:02}:{:02}", at.date(), at.hour(), at.minute(), at.second())
}

/// The wanted ones of all that are defined.
async fn survey(caller: &Caller, is_wanted: impl Fn(&str, &Parameter) -> bool) -> Gathered<Vec<Shovel>> {
    if !caller.login.has_role(Role::Policymaker) {
        caller.require(Role::Monitoring)?;
    }
    let (topology, inquiry) = (caller.broker()?.topology(), Inquiry::of(caller)?);
    let mut reports = BTreeMap::new();
    for (_, (node, statuses)) in inquiry.ask_all(StatusWanted).await {
        for status in statuses {
            // While a shovel moves, two nodes may have it.
            let key = (status.vhost.clone(), status.name.clone());
            if status.state != State::Starting || !reports.contains_key(&key) {
                reports.insert(key, Shovel::new(node.clone(), status));
            }
        }
    }
    let wanted = shovel::defined(&topology).filter(|((vhost, _), parameter)| is_wanted(vhost, parameter));
    let shovels = wanted.map(|(key, _)| reports.remove(&key).unwrap_or_else(|| Shovel::unclaimed(key.0, key.1)));
    Ok((inquiry.missing(), shovels.collect()))
}

async fn list(scope: Scope, listing: Listing) -> Gathered<Listed<Shovel>> {
    let (missing, shovels) = survey(&scope.caller, |vhost, _| scope.covers(vhost)).await?;
    Ok((missing, listing.all(shovels)?))
}

async fn show(caller: Caller, Path((vhost, name)): Path<(Name, Name)>) -> ApiResult<Json<Shovel>> {
    caller.vhost(&caller.broker()?.topology(), &vhost)?;
    let (_, mut shovels) = survey(&caller, |place, parameter| *place == *vhost && parameter.name == name).await?;
    shovels.pop().map(Json).ok_or(ApiError::NotFound)
}

async fn delete(caller: Caller, Path((vhost, name)): Path<(Name, Name)>) -> ApiResult<StatusCode> {
    caller.remove(Removal::Parameter { vhost, component: COMPONENT.into(), name }).await
}

async fn restart(caller: Caller, Path((vhost, name)): Path<(Name, Name)>) -> ApiResult<StatusCode> {
    caller.require(Role::Policymaker)?;
    let topology = caller.broker()?.topology();
    if !caller.login.has_role(Role::Administrator) {
        caller.session(&vhost)?;
    }
    topology.existing_vhost(&vhost)?.parameter(COMPONENT, &name).ok_or(ApiError::NotFound)?;
    let inquiry = Inquiry::of(&caller)?;
    let answers = inquiry.ask_all(RestartWanted(vhost, name)).await;
    // One that no node has is about to start anyway.
    match inquiry.missing() {
        missing if missing.is_empty() || answers.iter().any(|(_, is_there)| *is_there) => Ok(StatusCode::NO_CONTENT),
        missing => Err(missing.unavailable("no other node runs the shovel")),
    }
}
