//! An endpoint holds a server's address and secrets once, under a name that the flows of its vhost use.

mod editing;
mod service;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use leveret_broker::meta::{Parameter, Topology, Vhost};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::service::{Described, EndpointName, Purpose, Service, ServiceKind};
use crate::allow::Allowed;
use crate::component::catalog::Kind;
use crate::document::{Settings, Step, names};

/// Of its parameter.
pub const COMPONENT: &str = "flow-endpoint";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FlowEndpointDocument")]
pub struct Endpoint {
    #[serde(default)]
    pub name: String,
    pub r#type: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(flatten)]
    pub settings: Settings,
}

impl Endpoint {
    /// In order of name, and with their secrets.
    pub fn all(vhost: &Vhost) -> impl Iterator<Item = Self> {
        vhost.parameters().filter(|parameter| &*parameter.component == COMPONENT).filter_map(|it| Self::read(it))
    }

    pub fn find(topology: &Topology, vhost: &str, name: &str) -> Option<Self> {
        Self::read(parameter(topology, vhost, name)?)
    }

    fn read(parameter: &Parameter) -> Option<Self> {
        serde_json::from_str(&parameter.value).ok()
    }

    /// Of a type that this node lacks, no setting is known to be harmless.
    pub fn without_secrets(&self) -> Self {
        let mut shown = self.clone();
        match ServiceKind::named(&self.r#type) {
            Some(kind) => kind.form.hide_secrets(&mut shown.settings),
            None => shown.settings.0.clear(),
        }
        shown
    }

    /// Why this node could not use it. It may block.
    pub fn problem(&self) -> Option<String> {
        self.service(crate::allowed()).err().map(|problem| format!("{problem:#}"))
    }

    /// Each as `host:port`. It may block.
    pub fn hosts(&self) -> Vec<String> {
        let hosts = self.configure().and_then(|service| service.hosts()).unwrap_or_default();
        let is_bare_ipv6 = |host: &str| host.contains(':') && !host.starts_with('[');
        hosts
            .iter()
            .map(|(host, port)| if is_bare_ipv6(host) { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
            .collect()
    }

    fn kind(&self) -> Result<&'static ServiceKind> {
        let known = crate::services().iter().map(|kind| kind.name);
        ServiceKind::named(&self.r#type).with_context(|| names::unknown("type of endpoint", &self.r#type, known))
    }

    fn configure(&self) -> Result<Arc<dyn Service>> {
        let kind = self.kind()?;
        let service = kind.form.read(&self.settings, kind.parse)?;
        service.check().map(|()| service)
    }

    fn service(&self, allowed: &Allowed) -> Result<Arc<dyn Service>> {
        let service = self.configure()?;
        service.hosts()?.iter().try_for_each(|(host, port)| allowed.check_host(host, *port))?;
        Ok(service)
    }
}

pub(crate) fn parameter<'a>(topology: &'a Topology, vhost: &str, name: &str) -> Option<&'a Arc<Parameter>> {
    topology.vhost(vhost)?.parameter(COMPONENT, name)
}

/// The one that a component names, if any. It may block.
pub(crate) fn resolve(topology: &Topology, vhost: &str, step: &Step) -> Result<Option<Arc<dyn Service>>> {
    let purpose = Kind::named(&step.r#type).and_then(|kind| kind.endpoint);
    let Some((name, purpose)) = step.endpoint().zip(purpose) else { return Ok(None) };
    let endpoint = Endpoint::find(topology, vhost, name).with_context(|| {
        let others = Vec::from_iter(topology.vhost(vhost).into_iter().flat_map(Endpoint::all));
        names::unknown("endpoint", name, others.iter().map(|it| it.name.as_str()))
    })?;
    let (given, fitting) = (&endpoint.r#type, Vec::from_iter(purpose.types()).join(", "));
    ensure!(endpoint.kind()?.purpose == purpose, "the endpoint {name:?} has the type {given}; it takes {fitting}");
    endpoint.service(crate::allowed()).map(Some).with_context(|| format!("endpoint {name:?}"))
}
