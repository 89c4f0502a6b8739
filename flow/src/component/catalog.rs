//! The types of components, with what their settings' structs tell of them.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{Category, Component, Context, Input, Part};
use crate::allow::Allowed;
use crate::document::Settings;
use crate::endpoint::Purpose;
use crate::form::{Form, Misfit};

pub struct Kind {
    pub name: &'static str,
    pub category: Category,
    /// With default settings, and without `failure`.
    pub outputs: &'static [&'static str],
    /// Of its own settings.
    pub form: Form,
    /// What its setting `endpoint` is for, if it has one.
    pub endpoint: Option<Purpose>,
    pub(crate) input: Input,
    parse: fn(&Value) -> Result<Arc<dyn Configured>, Misfit>,
}

impl Kind {
    pub fn of<C: Component>() -> Self {
        Self {
            name: C::TYPE,
            category: C::CATEGORY,
            outputs: C::OUTPUTS,
            form: Form::of::<C>(C::SECRETS_GO_TO),
            endpoint: C::ENDPOINT,
            input: C::INPUT,
            parse: |settings| Ok(Arc::new(serde_path_to_error::deserialize::<_, C>(settings)?)),
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        crate::catalog().iter().find(|kind| kind.name == name)
    }

    pub fn takes_input(&self) -> bool {
        self.input != Input::Never
    }

    pub(crate) fn configure(&self, settings: &Settings) -> Result<Arc<dyn Configured>> {
        self.form.read(settings, self.parse)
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
