//! One of the config file's lists, which knows the line that would add to it.

use std::fmt::Display;

use anyhow::{Error, anyhow};

#[derive(Clone, Debug)]
pub struct Listed<T> {
    pub items: Vec<T>,
    /// The highest number that ends one of its keys.
    pub last_number: u64,
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self { items: Vec::new(), last_number: 0 }
    }
}

/// Numbered from 1, without gaps.
impl<T> From<Vec<T>> for Listed<T> {
    fn from(items: Vec<T>) -> Self {
        Self { last_number: items.len() as u64, items }
    }
}

impl<T> Listed<T> {
    /// `list` is the key's third word, and `value` what would have to be listed.
    pub(super) fn refusal(&self, cause: impl Display, list: &str, value: impl Display) -> Error {
        let (number, value) = (self.last_number.saturating_add(1), quoted(value.to_string()));
        anyhow!(
            "{cause}; to allow it, add `flow.allow.{list}.{number} = {value}` to the node's config file and restart \
             the node"
        )
    }
}

/// So that the config file's reader takes all of it.
fn quoted(value: String) -> String {
    match (value.contains('#') || value.trim() != value, value.contains('"')) {
        (false, _) => value,
        (true, false) => format!("\"{value}\""),
        (true, true) => format!("'{value}'"),
    }
}
