//! What the struct of some settings tells of them: their names, their schema, and which are secret.

use anyhow::{Error, Result, anyhow, bail};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use crate::document::{HIDDEN, Settings, names};

/// Well within what the stored form can be read back with.
const MOST_DEPTH: usize = 64;

pub type Misfit = serde_path_to_error::Error<serde_json::Error>;

pub struct Form {
    /// Without references. Its `description` is the struct's.
    pub schema: Value,
    /// The names of the settings that are never shown.
    secrets: Vec<String>,
    secrets_go_to: &'static [&'static str],
}

impl Form {
    /// Whoever changes one of the settings that the secrets go to must give those again.
    pub(crate) fn of<T: JsonSchema>(secrets_go_to: &'static [&'static str]) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
        let all = schema["properties"].as_object().into_iter().flatten();
        let secrets = all.filter(|(_, schema)| holds_secret(schema)).map(|(name, _)| name.clone()).collect();
        Self { schema, secrets, secrets_go_to }
    }

    /// What must hold even of a draft, in which a misspelt secret would be shown. `common` are further names.
    pub(crate) fn check_structure(&self, Settings(settings): &Settings, common: &[&str]) -> Result<()> {
        let known = self.schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
        if let Some(setting) = settings.keys().find(|given| known.clone().all(|known| known != *given)) {
            bail!(names::unknown("setting", setting, known.chain(common.iter().copied())));
        }
        let too_deep = settings.iter().find(|(_, value)| depth(value) > MOST_DEPTH);
        too_deep.map_or(Ok(()), |(name, _)| Err(anyhow!("{name} is nested more than {MOST_DEPTH} deep")))
    }

    /// The error names the setting, and quotes no secret.
    pub(crate) fn read<T>(&self, Settings(settings): &Settings, parse: fn(&Value) -> Result<T, Misfit>) -> Result<T> {
        if let Some(name) = self.secrets.iter().find(|name| settings.get(*name).is_some_and(is_partly_hidden)) {
            bail!("{name}: give the secret, which is not kept in copies or when its address changes");
        }
        parse(&Value::Object(settings.clone())).map_err(|misfit| self.explain(&misfit))
    }

    fn explain(&self, misfit: &Misfit) -> Error {
        let (path, cause) = (misfit.path().to_string(), misfit.inner().to_string());
        let setting = path.split(['.', '[']).next().unwrap_or_default();
        match cause.strip_prefix("missing field ") {
            Some(name) if setting.is_empty() => anyhow!("the setting {name} is missing"),
            _ if setting.is_empty() => anyhow!("{cause}"),
            _ if self.secrets.iter().any(|secret| secret == setting) => anyhow!("{setting}: the value is not valid"),
            _ => anyhow!("{path}: {cause}"),
        }
    }

    pub(crate) fn hide_secrets(&self, Settings(settings): &mut Settings) {
        let secrets = settings.iter_mut().filter(|(name, value)| self.secrets.contains(name) && !value.is_null());
        secrets.for_each(|(_, value)| *value = HIDDEN.into());
    }

    /// Fills in those that were sent back hidden, unless they would now go elsewhere.
    pub(crate) fn keep_secrets(&self, Settings(settings): &mut Settings, Settings(before): &Settings) {
        if self.secrets_go_to.iter().any(|&name| settings.get(name) != before.get(name)) {
            return;
        }
        for name in &self.secrets {
            if let (Some(value), Some(kept)) = (settings.get_mut(name), before.get(name)) {
                fill_in(value, kept);
            }
        }
    }
}

fn holds_secret(schema: &Value) -> bool {
    match schema {
        Value::Object(keys) => keys.get("writeOnly") == Some(&Value::Bool(true)) || keys.values().any(holds_secret),
        Value::Array(items) => items.iter().any(holds_secret),
        _ => false,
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

fn depth(value: &Value) -> usize {
    let (items, entries) =
        (value.as_array().into_iter().flatten(), value.as_object().into_iter().flat_map(|it| it.values()));
    items.chain(entries).map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}
