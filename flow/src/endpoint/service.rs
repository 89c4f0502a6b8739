//! What a type of endpoint is: the settings that say where a server is and how to log in, and a way to try them.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::allow::Allowed;
use crate::form::{Form, Misfit};
use crate::store::Store;

/// Which components can use an endpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Files,
    Sql,
    Kafka,
    Mail,
}

/// The type of a component's setting `endpoint`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndpointName(String);

crate::values::text_schema!(EndpointName => { "type": "string", "format": "endpoint" });

/// Its fields are the settings, as those of a component are.
pub trait Described: Service + DeserializeOwned + JsonSchema {
    const TYPE: &str;
    const PURPOSE: Purpose;
    /// The settings that say where its secrets are sent, and how safely.
    const SECRETS_GO_TO: &[&str];
}

#[async_trait]
pub trait Service: Any + Send + Sync {
    /// What is wrong with the settings, beyond their types. It may take a moment, and does no I/O.
    fn check(&self) -> Result<()>;

    /// What it connects to first.
    fn hosts(&self) -> Result<Vec<(String, u16)>>;

    /// Connects and logs in, changes nothing, and says what it found.
    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String>;

    /// For [`Purpose::Files`]: the files below that directory.
    async fn store(self: Arc<Self>, _directory: &str, _allowed: &'static Allowed) -> Result<Arc<dyn Store>> {
        bail!("the endpoint holds no files")
    }
}

pub struct ServiceKind {
    pub name: &'static str,
    pub form: Form,
    pub(super) purpose: Purpose,
    pub(super) parse: fn(&Value) -> Result<Arc<dyn Service>, Misfit>,
}

impl ServiceKind {
    pub fn of<S: Described>() -> Self {
        Self {
            name: S::TYPE,
            form: Form::of::<S>(S::SECRETS_GO_TO),
            purpose: S::PURPOSE,
            parse: |settings| Ok(Arc::new(serde_path_to_error::deserialize::<_, S>(settings)?)),
        }
    }

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        crate::services().iter().find(|kind| kind.name == name)
    }
}

impl Purpose {
    /// The types of endpoints that serve it.
    pub fn types(self) -> impl Iterator<Item = &'static str> {
        crate::services().iter().filter(move |kind| kind.purpose == self).map(|kind| kind.name)
    }
}
