//! Secret settings go in and never come out.

use super::Document;
use crate::component::catalog::Kind;

/// Stands for a secret in all that is shown.
pub const HIDDEN: &str = "********";

impl Document {
    pub fn without_secrets(&self) -> Self {
        let mut shown = self.clone();
        for step in shown.components.values_mut() {
            Kind::named(&step.r#type).inspect(|kind| kind.form.hide_secrets(&mut step.settings));
        }
        shown
    }

    pub(crate) fn keep_secrets_of(&mut self, old: &Self) {
        for (name, step) in &mut self.components {
            let before = old.components.get(name).filter(|before| before.r#type == step.r#type);
            if let Some((kind, before)) = Kind::named(&step.r#type).zip(before) {
                kind.form.keep_secrets(&mut step.settings, &before.settings);
            }
        }
    }
}
