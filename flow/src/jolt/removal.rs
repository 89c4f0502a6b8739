//! `remove`: takes out what the spec names.

use anyhow::{Result, bail};

use super::each_rule;
use super::keys::{Stars, split};
use crate::json::{Json, Object};

/// A key without a removal of its own goes whole.
pub struct Removal(Vec<(Vec<Stars>, Option<Removal>)>);

impl Removal {
    pub fn parse(spec: &Object) -> Result<Self> {
        let mut rules = Vec::new();
        each_rule(spec, |key, value| {
            let inner = match value {
                Json::Object(inner) => Some(Self::parse(inner)?),
                _ if value.text().is_some_and(|text| text.is_empty()) => None,
                _ => bail!(r#"the value must be "" or an object"#),
            };
            rules.push((split(key, '|').map(Stars::parse).collect(), inner));
            Ok(())
        })?;
        Ok(Self(rules))
    }

    /// An array's indexes are those from before any removal.
    pub fn apply(&self, document: &mut Json) {
        match document {
            Json::Object(object) => object.retain(|key, value| self.keeps(key, value)),
            Json::Array(items) => {
                let mut indexes = (0_usize..).map(|index| index.to_string());
                items.retain_mut(|item| indexes.next().is_some_and(|index| self.keeps(&index, item)));
            }
            _ => {}
        }
    }

    fn keeps(&self, key: &str, value: &mut Json) -> bool {
        let mut matching = self.0.iter().filter(|(choices, _)| choices.iter().any(|it| it.capture(key).is_some()));
        matching.all(|(_, inner)| inner.as_ref().map(|inner| inner.apply(value)).is_some())
    }
}
