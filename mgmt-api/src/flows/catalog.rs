//! `/api/flow-components` and `/api/flow-endpoint-types`: the types that this node has.

use axum::Json;
use leveret_flow::{Category, FAILURE, Form, Kind, catalog, services};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::require_looking;
use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::error::ApiResult;
use crate::tables::Object;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FlowEndpointType")]
pub struct Described {
    r#type: &'static str,
    /// The first sentence of the description.
    summary: String,
    description: &'static str,
    /// A JSON Schema of its own settings, without references.
    #[schemars(with = "Object")]
    schema: &'static Value,
}

#[derive(Serialize, JsonSchema)]
pub struct ComponentType {
    #[serde(flatten)]
    described: Described,
    category: Category,
    takes_input: bool,
    /// With default settings, and with `failure` last.
    outputs: Vec<&'static str>,
    /// The types of endpoints that its setting `endpoint` can name.
    endpoint_types: Vec<&'static str>,
}

impl Described {
    fn new(r#type: &'static str, Form { schema, .. }: &'static Form) -> Self {
        let description = schema["description"].as_str().unwrap_or_default();
        Self { r#type, summary: first_sentence(description), description, schema }
    }
}

fn describe(kind: &'static Kind) -> ComponentType {
    ComponentType {
        described: Described::new(kind.name, &kind.form),
        category: kind.category,
        takes_input: kind.takes_input(),
        outputs: [kind.outputs, &[FAILURE]].concat(),
        endpoint_types: kind.endpoint.iter().flat_map(|purpose| purpose.types()).collect(),
    }
}

fn first_sentence(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace());
    words.split_inclusive(|word| word.ends_with('.')).next().unwrap_or_default().join(" ")
}

pub async fn list(caller: Caller) -> ApiResult<Json<Vec<ComponentType>>> {
    require_looking(&caller)?;
    off_the_runtime(|| Ok(Json(catalog().iter().map(describe).collect()))).await
}

pub async fn endpoint_types(caller: Caller) -> ApiResult<Json<Vec<Described>>> {
    require_looking(&caller)?;
    off_the_runtime(|| Ok(Json(services().iter().map(|kind| Described::new(kind.name, &kind.form)).collect()))).await
}
