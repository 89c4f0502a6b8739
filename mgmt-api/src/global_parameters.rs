//! `/api/global-parameters`: the cluster's name, and any values that operators keep with the cluster.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::meta::{Author, Name, Parameter, Topology};
use leveret_broker::ops::{Definition, Removal, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input;
use crate::listing::{Listed, Listing};
use crate::openapi::Routes;
use crate::parameters::{ValueBody, value_of};

const CLUSTER_NAME: &str = "cluster_name";

pub fn routes() -> Routes {
    Routes::new("Parameters")
        .get("/global-parameters", list, "The global parameters")
        .get("/global-parameters/{name}", show, "A global parameter")
        .put("/global-parameters/{name}", set, "Sets a global parameter")
        .delete("/global-parameters/{name}", clear, "Clears a global parameter")
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GlobalParameter {
    pub name: Name,
    value: Value,
}

impl GlobalParameter {
    pub fn all(topology: &Topology) -> impl Iterator<Item = Self> {
        let stored = topology.global_parameters().map(|it| Self { name: it.name.clone(), value: value_of(it) });
        [Self { name: CLUSTER_NAME.into(), value: topology.cluster_name().into() }].into_iter().chain(stored)
    }

    pub fn into_definition(self, set_by: &Author) -> ApiResult<Definition> {
        let Self { name, value } = self;
        if &*name == CLUSTER_NAME {
            return input::convert(CLUSTER_NAME, value).map(Definition::ClusterName);
        }
        let (component, value) = (Name::default(), value.to_string());
        Ok(Definition::GlobalParameter(Parameter { component, name, value, set_by: set_by.clone(), edition: None }))
    }
}

async fn list(caller: Caller, listing: Listing) -> ApiResult<Listed<GlobalParameter>> {
    caller.require(Role::Policymaker)?;
    let topology = caller.broker()?.topology();
    off_the_runtime(move || listing.all(GlobalParameter::all(&topology))).await
}

async fn show(caller: Caller, Path(name): Path<Name>) -> ApiResult<Json<GlobalParameter>> {
    caller.require(Role::Policymaker)?;
    let topology = caller.broker()?.topology();
    GlobalParameter::all(&topology).find(|parameter| parameter.name == name).map(Json).ok_or(ApiError::NotFound)
}

async fn set(caller: Caller, Path(name): Path<Name>, JsonBody(body): JsonBody<ValueBody>) -> ApiResult<StatusCode> {
    caller.define(GlobalParameter { name, value: body.value }.into_definition(&caller.login.author())?).await
}

async fn clear(caller: Caller, Path(name): Path<Name>) -> ApiResult<StatusCode> {
    if &*name == CLUSTER_NAME {
        return Err(ApiError::BadRequest("a cluster always has a name: set another instead".into()));
    }
    caller.remove(Removal::GlobalParameter(name)).await
}
