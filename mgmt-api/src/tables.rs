//! Field tables as JSON objects, and back.

use leveret_protocol::{FieldTable, FieldValue};
use serde_json::{Map, Value};

pub type Object = Map<String, Value>;

pub fn to_json(table: &FieldTable) -> Object {
    table.iter().map(|(name, value)| (name.to_owned(), value_to_json(value))).collect()
}

pub fn from_json(object: Object) -> FieldTable {
    object.into_iter().collect()
}

pub fn value_to_json(value: &FieldValue) -> Value {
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
