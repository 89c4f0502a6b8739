//! Field tables as JSON objects, and back.

use leveret_protocol::{FieldTable, FieldValue};
use serde_json::{Map, Value};

pub type Object = Map<String, Value>;

pub fn to_json(table: &FieldTable) -> Object {
    table.iter().map(|(name, value)| (name.to_owned(), value_to_json(value))).collect()
}

/// The JSON parser has limited the depth.
pub fn from_json(object: Object) -> FieldTable {
    object.into_iter().map(|(name, value)| (name, value_from_json(value))).collect()
}

fn value_to_json(value: &FieldValue) -> Value {
    match value {
        FieldValue::Bool(flag) => (*flag).into(),
        FieldValue::F32(number) => (*number).into(),
        FieldValue::F64(number) => (*number).into(),
        FieldValue::Decimal { scale, value } => (f64::from(*value) / 10f64.powi((*scale).into())).into(),
        FieldValue::String(bytes) | FieldValue::Bytes(bytes) => String::from_utf8_lossy(bytes).into(),
        FieldValue::Array(items) => items.iter().map(value_to_json).collect(),
        FieldValue::Timestamp(seconds) => (*seconds).into(),
        FieldValue::Table(table) => to_json(table).into(),
        integer_or_void => integer_or_void.as_integer().into(),
    }
}

fn value_from_json(value: Value) -> FieldValue {
    match value {
        Value::Null => FieldValue::Void,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => {
            number.as_i64().map(FieldValue::I64).or(number.as_f64().map(FieldValue::F64)).unwrap_or(FieldValue::Void)
        }
        Value::String(text) => text.into(),
        Value::Array(items) => FieldValue::Array(items.into_iter().map(value_from_json).collect()),
        Value::Object(object) => from_json(object).into(),
    }
}
