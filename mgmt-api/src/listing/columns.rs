//! Writing only some fields of an item.

use serde::Serialize;
use serde_json::{Value, json};

use crate::tables::Object;

/// An item becomes a tree only if columns are chosen, and only while it is written.
pub struct Columns<'a, T> {
    pub item: T,
    /// Empty keeps all.
    pub chosen: &'a [String],
}

impl<T: Serialize> Serialize for Columns<'_, T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (!self.chosen.is_empty()).then(|| json!(self.item)) {
            Some(Value::Object(fields)) => pick(fields, self.chosen).serialize(serializer),
            _ => self.item.serialize(serializer),
        }
    }
}

fn pick(fields: Object, columns: &[String]) -> Object {
    let chosen = fields.into_iter().filter_map(|(name, value)| {
        if columns.contains(&name) {
            return Some((name, value));
        }
        let Value::Object(inner) = value else { return None };
        let within = columns.iter().filter_map(|it| it.strip_prefix(&name)?.strip_prefix('.'));
        let within: Vec<_> = within.map(Into::into).collect();
        (!within.is_empty()).then(|| (name, pick(inner, &within).into()))
    });
    chosen.collect()
}
