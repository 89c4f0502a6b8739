//! Secret settings go in and never come out.

use serde_json::Value;

use super::{Document, Step};
use crate::component::catalog::Kind;

/// Stands for a secret in all that is shown.
pub const HIDDEN: &str = "********";

impl Document {
    pub fn without_secrets(&self) -> Self {
        let mut shown = self.clone();
        for step in shown.components.values_mut() {
            for name in step.secret_names() {
                step.settings.0.entry(name).and_modify(hide);
            }
        }
        shown
    }

    /// Fills in those that were sent back hidden, unless they would now go elsewhere.
    pub(crate) fn keep_secrets_of(&mut self, old: &Self) {
        for (name, step) in &mut self.components {
            let Some(before) = old.components.get(name).filter(|before| step.goes_as(before)) else { continue };
            for name in step.secret_names() {
                if let (Some(value), Some(kept)) = (step.settings.0.get_mut(name), before.settings.0.get(name)) {
                    fill_in(value, kept);
                }
            }
        }
    }
}

impl Step {
    /// One that is still hidden, since there was nothing to fill in.
    pub(super) fn missing_secret(&self) -> Option<&str> {
        self.secret_names()
            .iter()
            .find(|name| self.settings.0.get(*name).is_some_and(is_partly_hidden))
            .map(String::as_str)
    }

    fn secret_names(&self) -> &'static [String] {
        Kind::named(&self.r#type).map_or(&[], |kind| &kind.secrets)
    }

    fn goes_as(&self, before: &Self) -> bool {
        let places = Kind::named(&self.r#type).map_or(&[][..], |kind| kind.secrets_go_to);
        self.r#type == before.r#type
            && places.iter().all(|&name| self.settings.0.get(name) == before.settings.0.get(name))
    }
}

fn fill_in(value: &mut Value, kept: &Value) {
    if *value == HIDDEN {
        return value.clone_from(kept);
    }
    for (name, entry) in value.as_object_mut().into_iter().flatten().filter(|(_, entry)| **entry == HIDDEN) {
        kept.get(name).into_iter().for_each(|kept| entry.clone_from(kept));
    }
}

fn is_partly_hidden(value: &Value) -> bool {
    value == HIDDEN || value.as_object().is_some_and(|entries| entries.values().any(|entry| entry == HIDDEN))
}

fn hide(value: &mut Value) {
    if !value.is_null() {
        *value = HIDDEN.into();
    }
}
