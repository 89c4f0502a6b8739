//! `/api/flow-components`: the types of components that this node has.

use axum::Json;
use leveret_flow::{Category, FAILURE, Kind, catalog};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::require_looking;
use crate::caller::Caller;
use crate::error::ApiResult;
use crate::listing::off_the_runtime;
use crate::tables::Object;

#[derive(Serialize, JsonSchema)]
pub struct ComponentType {
    r#type: &'static str,
    category: Category,
    /// The first sentence of the description.
    summary: String,
    description: &'static str,
    /// A JSON Schema of its own settings, without references.
    #[schemars(with = "Object")]
    schema: &'static Value,
    takes_input: bool,
    /// With default settings, and with `failure` last.
    outputs: Vec<&'static str>,
}

fn describe(kind: &'static Kind) -> ComponentType {
    let description = kind.schema["description"].as_str().unwrap_or_default();
    ComponentType {
        r#type: kind.name,
        category: kind.category,
        summary: first_sentence(description),
        description,
        schema: &kind.schema,
        takes_input: kind.takes_input(),
        outputs: [kind.outputs, &[FAILURE]].concat(),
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
