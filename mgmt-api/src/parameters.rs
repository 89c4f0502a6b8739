//! `/api/parameters`: shovels, flows with their endpoints and templates, and what RabbitMQ keeps as parameters too,
//! operator policies and a vhost's limits.

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::meta::{self, Author, Limited, Name, Tier, Topology, Vhost, is_about_flows};
use leveret_broker::ops::{Definition, Removal, Role};
use leveret_flow::endpoint::Endpoint;
use leveret_flow::{Flow, shovel};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::limits;
use crate::answer::put_status;
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::flows::parameters::{ENDPOINT, FLOW, TEMPLATE};
use crate::listing::{Listed, Listing};
use crate::openapi::Routes;
use crate::policies::{PolicyBody, PolicyDefinition};
use crate::{flows, input};

pub const OPERATOR_POLICY: &str = "operator_policy";
pub const VHOST_LIMITS: &str = "vhost-limits";
/// The one parameter of [`VHOST_LIMITS`].
const LIMITS: &str = "limits";

pub fn routes() -> Routes {
    let one = "/parameters/{component}/{vhost}/{name}";
    Routes::new("Parameters")
        .get("/parameters", list, "The parameters")
        .get("/parameters/{component}", list, "The parameters of a component")
        .get("/parameters/{component}/{vhost}", list, "The parameters of a component in a vhost")
        .get(one, show, "A parameter")
        .put(one, set, "Sets a parameter")
        .delete(one, clear, "Clears a parameter")
}

#[derive(Serialize, JsonSchema)]
struct Parameter {
    vhost: Name,
    #[serde(flatten)]
    definition: ParameterDefinition,
}

#[derive(Serialize, JsonSchema)]
pub struct ParameterDefinition {
    /// `shovel`, `flow`, `flow-endpoint`, `flow-template`, `operator_policy` or `vhost-limits`.
    component: Name,
    name: Name,
    value: Value,
}

#[derive(Deserialize, JsonSchema)]
pub struct ValueBody {
    pub value: Value,
}

#[derive(Deserialize)]
struct Choice {
    component: Option<Name>,
    vhost: Option<Name>,
}

#[derive(Clone, Deserialize)]
pub struct Key {
    pub component: Name,
    pub vhost: Name,
    pub name: Name,
}

impl Key {
    pub fn set_to(self, value: Value, set_by: &Author) -> ApiResult<Vec<Definition>> {
        let Self { component, vhost, name } = self;
        match &*component {
            OPERATOR_POLICY => {
                Ok(vec![input::convert::<PolicyBody>("value", value)?.named(vhost, Tier::Operator, name)])
            }
            VHOST_LIMITS if &*name == LIMITS => limits::definitions(Limited::Vhost(vhost), value),
            VHOST_LIMITS => Err(ApiError::BadRequest(format!("the parameter of {VHOST_LIMITS} is called '{LIMITS}'"))),
            shovel::COMPONENT => {
                shovel::check(&value).map_err(ApiError::BadRequest)?;
                let parameter = meta::Parameter {
                    component,
                    name,
                    value: value.to_string(),
                    set_by: set_by.clone(),
                    edition: None,
                };
                Ok(vec![Definition::Parameter { vhost, parameter }])
            }
            TEMPLATE => Ok(vec![flows::parameters::template(vhost, name, value, set_by)?]),
            _ => Err(ApiError::BadRequest(format!(
                "component {component} not found: Leveret has {}, {FLOW}, {ENDPOINT}, {TEMPLATE}, {OPERATOR_POLICY} and {VHOST_LIMITS}",
                shovel::COMPONENT
            ))),
        }
    }

    async fn find(&self, caller: &Caller) -> ApiResult<Option<Parameter>> {
        require_reading(caller, Some(&self.component))?;
        let topology = caller.broker()?.topology();
        caller.vhost(&topology, &self.vhost)?;
        let flows = Vec::from_iter(Flow::find(&topology, &self.vhost, &self.name).await);
        let Self { component, vhost, name } = self.clone();
        off_the_runtime(move || {
            let mut all = describe_all(&topology, topology.existing_vhost(&vhost)?, &flows);
            Ok(all.find(|it| it.definition.component == component && it.definition.name == name))
        })
        .await
    }
}

fn require_reading(caller: &Caller, component: Option<&str>) -> ApiResult<()> {
    if component.is_some_and(is_about_flows) {
        flows::require_looking(caller)
    } else {
        caller.require(Role::Policymaker)
    }
}

async fn list(caller: Caller, Path(choice): Path<Choice>, listing: Listing) -> ApiResult<Listed<Parameter>> {
    require_reading(&caller, choice.component.as_deref())?;
    let topology = caller.broker()?.topology();
    let flows = Flow::all(&topology).await;
    off_the_runtime(move || {
        let vhosts = match &choice.vhost {
            Some(name) => vec![caller.vhost(&topology, name)?],
            None => topology.vhosts().filter(|vhost| caller.sees(vhost)).collect(),
        };
        let is_wanted = |Parameter { definition: ParameterDefinition { component, .. }, .. }: &Parameter| {
            choice.component.as_ref().is_none_or(|it| it == component)
                && require_reading(&caller, Some(component)).is_ok()
        };
        listing.all(vhosts.into_iter().flat_map(|vhost| describe_all(&topology, vhost, &flows)).filter(is_wanted))
    })
    .await
}

async fn show(caller: Caller, Path(key): Path<Key>) -> ApiResult<Json<Parameter>> {
    key.find(&caller).await?.map(Json).ok_or(ApiError::NotFound)
}

/// RabbitMQ lets a policymaker lift an administrator's limits and operator policies by this route. Here it cannot.
async fn set(caller: Caller, Path(key): Path<Key>, JsonBody(body): JsonBody<ValueBody>) -> ApiResult<StatusCode> {
    caller.expect_vhost(&key.vhost)?;
    let existed = key.find(&caller).await?.is_some();
    let setting = async {
        if &*key.component == FLOW {
            return flows::parameters::save(&caller.broker()?, &caller.login, &key.vhost, &key.name, body.value).await;
        }
        if &*key.component == ENDPOINT {
            let endpoint = flows::parameters::endpoint(&key.name, body.value)?;
            return Ok(endpoint.save(&caller.broker()?, &caller.login, &key.vhost).await.map(drop)?);
        }
        if &*key.component == shovel::COMPONENT {
            shovel::check_rights(&caller.broker()?, &caller.login, &body.value).map_err(ApiError::BadRequest)?;
        }
        let replaced = match &*key.component {
            VHOST_LIMITS => limits_not_in(&body.value, &caller, &key.vhost)?,
            _ => Vec::new(),
        };
        let by = caller.login.author();
        caller.revise(replaced, off_the_runtime(move || key.set_to(body.value, &by)).await?).await
    };
    setting.await.map(|()| put_status(existed)).map_err(ApiError::of_validation)
}

async fn clear(caller: Caller, Path(key): Path<Key>) -> ApiResult<StatusCode> {
    if &*key.component == FLOW {
        Flow::delete(&caller.broker()?, &caller.login, &key.vhost, &key.name, false).await?;
        return Ok(StatusCode::NO_CONTENT);
    }
    if &*key.component == ENDPOINT {
        Endpoint::delete(&caller.broker()?, &caller.login, &key.vhost, &key.name).await?;
        return Ok(StatusCode::NO_CONTENT);
    }
    key.find(&caller).await?.ok_or(ApiError::NotFound)?;
    let Key { component, vhost, name } = key;
    let removals = match &*component {
        OPERATOR_POLICY => vec![Removal::Policy { vhost, tier: Tier::Operator, name }],
        VHOST_LIMITS => limits_not_in(&Value::Null, &caller, &vhost)?,
        _ => vec![Removal::Parameter { vhost, component, name }],
    };
    caller.revise(removals, Vec::new()).await.map(|()| StatusCode::NO_CONTENT)
}

fn limits_not_in(kept: &Value, caller: &Caller, vhost: &Name) -> ApiResult<Vec<Removal>> {
    let topology = caller.broker()?.topology();
    let limits = topology.existing_vhost(vhost)?.details.limits.0.keys().filter(|it| kept.get(it.name()).is_none());
    Ok(limits.map(|limit| Removal::Limit { of: Limited::Vhost(vhost.clone()), limit: *limit }).collect())
}

fn describe_all(topology: &Topology, vhost: &Vhost, flows: &[Arc<Flow>]) -> impl Iterator<Item = Parameter> {
    definitions(topology, vhost, flows).map(|definition| Parameter { vhost: vhost.name.clone(), definition })
}

/// Of the `flows`, it has those in the vhost.
pub fn definitions(
    topology: &Topology,
    vhost: &Vhost,
    flows: &[Arc<Flow>],
) -> impl Iterator<Item = ParameterDefinition> {
    let policies = vhost.policies(Tier::Operator).map(|policy| PolicyDefinition::of(policy));
    let policies = policies.map(|policy| (OPERATOR_POLICY.into(), policy.name, json!(policy.terms)));
    // Their stored values have their secrets.
    let stored = vhost.parameters().filter(|parameter| ![FLOW, ENDPOINT].contains(&&*parameter.component));
    let endpoints =
        Endpoint::all(vhost).map(|it| (ENDPOINT.into(), it.name.as_str().into(), json!(it.without_secrets())));
    let flows = flows.iter().filter(|flow| flow.vhost == vhost.name);
    let flows = flows.map(|flow| (FLOW.into(), flow.name.clone(), flows::parameters::value_of(flow, topology)));
    let stored = stored.map(|it| (it.component.clone(), it.name.clone(), value_of(it))).chain(endpoints).chain(flows);
    let limits = Some(limits::values(&vhost.details.limits)).filter(|limits| !limits.is_empty());
    let all = policies.chain(stored).chain(limits.map(|limits| (VHOST_LIMITS.into(), LIMITS.into(), json!(limits))));
    all.map(|(component, name, value)| ParameterDefinition { component, name, value })
}

/// It was JSON when it was stored.
pub fn value_of(parameter: &meta::Parameter) -> Value {
    serde_json::from_str(&parameter.value).unwrap_or_default()
}
