//! The types of components, with what their settings' structs tell of them.

use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use super::{Category, Component, Context, Input, Part};
use crate::allow::Allowed;

static CATALOG: LazyLock<Vec<Kind>> = LazyLock::new(crate::components::all);

pub fn catalog() -> &'static [Kind] {
    &CATALOG
}

type Misfit = serde_path_to_error::Error<serde_json::Error>;

pub struct Kind {
    pub name: &'static str,
    pub category: Category,
    /// With default settings, and without `failure`.
    pub outputs: &'static [&'static str],
    /// Of its own settings, without references. Its `description` is the type's.
    pub schema: Value,
    pub(crate) input: Input,
    pub(crate) secrets_go_to: &'static [&'static str],
    /// The names of the settings that are never shown.
    pub(crate) secrets: Vec<String>,
    parse: fn(&Value) -> Result<Arc<dyn Configured>, Misfit>,
}

impl Kind {
    pub(crate) fn of<C: Component>() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        let schema = settings.into_generator().into_root_schema_for::<C>().to_value();
        let all = schema["properties"].as_object().into_iter().flatten();
        Self {
            name: C::TYPE,
            category: C::CATEGORY,
            outputs: C::OUTPUTS,
            input: C::INPUT,
            secrets_go_to: C::SECRETS_GO_TO,
            secrets: all.filter(|(_, schema)| holds_secret(schema)).map(|(name, _)| name.clone()).collect(),
            parse: |settings| Ok(Arc::new(serde_path_to_error::deserialize::<_, C>(settings)?)),
            schema,
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        catalog().iter().find(|kind| kind.name == name)
    }

    pub fn takes_input(&self) -> bool {
        self.input != Input::Never
    }

    pub(crate) fn setting_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// The error names the setting, and quotes no secret.
    pub(crate) fn configure(&self, settings: &Map<String, Value>) -> Result<Arc<dyn Configured>> {
        (self.parse)(&Value::Object(settings.clone())).map_err(|error| {
            let (path, cause) = (error.path().to_string(), error.inner().to_string());
            let setting = path.split(['.', '[']).next().unwrap_or_default();
            match cause.strip_prefix("missing field ") {
                Some(name) if setting.is_empty() => anyhow!("the setting {name} is missing"),
                _ if setting.is_empty() => anyhow!("{cause}"),
                _ if self.secrets.iter().any(|secret| secret == setting) => {
                    anyhow!("{setting}: the value is not valid")
                }
                _ => anyhow!("{path}: {cause}"),
            }
        })
    }
}

fn holds_secret(schema: &Value) -> bool {
    match schema {
        Value::Object(keys) => keys.get("writeOnly") == Some(&Value::Bool(true)) || keys.values().any(holds_secret),
        Value::Array(items) => items.iter().any(holds_secret),
        _ => false,
    }
}

/// A [`Component`] of any type.
#[async_trait]
pub(crate) trait Configured: Send + Sync {
    fn output_names(&self) -> Vec<String>;
    fn verify(&self, has_input: bool) -> Result<()>;
    fn verify_allowed(&self, allowed: &Allowed) -> Result<()>;
    fn needs_pin(&self, has_input: bool) -> bool;
    async fn start(self: Arc<Self>, context: Context) -> Result<Part>;
}

#[async_trait]
impl<C: Component> Configured for C {
    fn output_names(&self) -> Vec<String> {
        self.outputs()
    }

    fn verify(&self, has_input: bool) -> Result<()> {
        self.check(has_input)
    }

    fn verify_allowed(&self, allowed: &Allowed) -> Result<()> {
        self.check_allowed(allowed)
    }

    fn needs_pin(&self, has_input: bool) -> bool {
        self.is_pinned(has_input)
    }

    async fn start(self: Arc<Self>, context: Context) -> Result<Part> {
        self.open(context).await
    }
}
