//! Reading the API's answers. What is missing, or of another type, counts as empty.

use serde_json::Value;

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// A field with dots lies within others.
pub fn within<'v>(object: &'v Value, field: &str) -> &'v Value {
    field.split('.').fold(object, |outer, name| &outer[name])
}
