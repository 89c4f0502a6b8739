//! Values in the loose forms that RabbitMQ accepts, and that its tools send: `"true"`, `"5"`, and `[]` for `{}`.

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use leveret_protocol::{FieldTable, RawTable};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{ApiError, ApiResult};
use crate::openapi::{Input, Operation};
use crate::tables;

/// The query string.
pub struct Parameters<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let Query(parameters) = Query::try_from_uri(&parts.uri).map_err(|it| ApiError::BadRequest(it.body_text()))?;
        Ok(Self(parameters))
    }
}

impl<T: JsonSchema> Input for Parameters<T> {
    fn describe(operation: &mut Operation) {
        operation.query::<T>();
    }
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "bool")]
pub struct Flag(pub bool);

impl TryFrom<Value> for Flag {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        value.as_bool().or_else(|| value.as_str()?.parse().ok()).map(Self).ok_or("expected true or false")
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "u64")]
pub struct Count(pub u64);

impl TryFrom<Value> for Count {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        value.as_u64().or_else(|| value.as_str()?.parse().ok()).map(Self).ok_or("expected a whole number from 0")
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "tables::Object")]
pub struct Table(pub FieldTable);

impl TryFrom<Value> for Table {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let table = tables::from_json(object(value)?);
        // JSON allows longer names and deeper nesting than AMQP can carry.
        let survives = RawTable(&table.to_raw()).decode().is_ok_and(|decoded| decoded == table);
        survives.then_some(Self(table)).ok_or("a name is longer than 255 bytes, or tables are nested too deeply")
    }
}

pub fn object(value: Value) -> Result<tables::Object, &'static str> {
    match value {
        Value::Object(object) => Ok(object),
        Value::Array(items) if items.is_empty() => Ok(Default::default()),
        Value::Null => Ok(Default::default()),
        _ => Err("expected an object"),
    }
}

/// For a part of a body whose type depends on another part.
pub fn convert<T: DeserializeOwned>(what: &str, value: Value) -> ApiResult<T> {
    T::deserialize(pairs_as_objects(value)).map_err(|error| ApiError::BadRequest(format!("{what}: {error}")))
}

/// `rabbitmqctl export_definitions` writes some objects as Erlang has them: lists of `[name, value]`.
fn pairs_as_objects(value: Value) -> Value {
    fn pair(item: &Value) -> Option<(&str, Value)> {
        let [Value::String(name), value] = &item.as_array()?[..] else { return None };
        Some((name, pairs_as_objects(value.clone())))
    }
    match value {
        Value::Array(ref items) => items.iter().map(pair).collect::<Option<Value>>().unwrap_or(value),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, pairs_as_objects(value))).collect(),
        other => other,
    }
}
