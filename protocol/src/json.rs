//! Field values from JSON, in which definitions give their arguments.

use serde_json::Value;

use crate::FieldValue;

/// The JSON parser has limited the depth.
impl From<Value> for FieldValue {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Void,
            Value::Bool(flag) => flag.into(),
            Value::Number(number) => {
                number.as_i64().map(Self::I64).or(number.as_f64().map(Self::F64)).unwrap_or(Self::Void)
            }
            Value::String(text) => text.into(),
            Value::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Value::Object(object) => Self::Table(object.into_iter().collect()),
        }
    }
}
