//! Saving, trying and deleting an endpoint.

use std::sync::Arc;

use anyhow::{Context, Result};
use leveret_broker::Broker;
use leveret_broker::meta::{Parameter, Topology};
use leveret_broker::ops::{Definition, Login, Removal};

use super::{COMPONENT, Endpoint};
use crate::document::{abridged, names};
use crate::flow::{Flow, Refusal, authorize};

impl Endpoint {
    /// Whether it is new.
    pub async fn save(self, broker: &Broker, login: &Login, vhost: &str) -> Result<bool, Refusal> {
        authorize(broker, login, vhost).await?;
        let is_new = super::parameter(&broker.topology(), vhost, &self.name).is_none();
        broker.define(login, self.definition(broker, login, vhost, false).await?).await?;
        Ok(is_new)
    }

    /// Every way in which one can come goes through here. A draft may lack what an export leaves out.
    pub async fn definition(
        self,
        broker: &Broker,
        login: &Login,
        vhost: &str,
        is_draft: bool,
    ) -> Result<Definition, Refusal> {
        let (topology, place) = (broker.topology(), vhost.to_owned());
        let check = move || {
            let endpoint = self.completed(&topology, &place)?;
            names::check(&endpoint.name).context("the endpoint's name")?;
            if is_draft { Ok(endpoint) } else { endpoint.configure().map(|_| endpoint) }
        };
        let checked = async { tokio::task::spawn_blocking(check).await? };
        let endpoint = checked.await.map_err(|error: anyhow::Error| Refusal::Invalid(format!("{error:#}")))?;
        let (name, value) = (endpoint.name.as_str().into(), serde_json::json!(endpoint).to_string());
        let parameter = Parameter { component: COMPONENT.into(), name, value, set_by: login.author(), edition: None };
        Ok(Definition::Parameter { vhost: vhost.into(), parameter })
    }

    /// With the secrets that were sent back hidden.
    fn completed(mut self, topology: &Topology, vhost: &str) -> Result<Self> {
        let form = &self.kind()?.form;
        form.check_structure(&self.settings, &["description"])?;
        if let Some(before) = Self::find(topology, vhost, &self.name).filter(|before| before.r#type == self.r#type) {
            form.keep_secrets(&mut self.settings, &before.settings);
        }
        Ok(self)
    }

    /// From this node. It need not have been saved.
    pub async fn test(self, topology: Arc<Topology>, vhost: String) -> Result<String> {
        let testing = async move {
            let configure = move || self.completed(&topology, &vhost)?.service(crate::allowed());
            tokio::task::spawn_blocking(configure).await??.test(crate::allowed()).await
        };
        crate::runtime()?.spawn(testing).await?
    }

    pub async fn delete(broker: &Broker, login: &Login, vhost: &str, name: &str) -> Result<(), Refusal> {
        authorize(broker, login, vhost).await?;
        let topology = broker.topology();
        super::parameter(&topology, vhost, name).ok_or(Refusal::NotFound)?;
        let users = Self::users(&Flow::all(&topology).await, vhost, name);
        if !users.is_empty() {
            return Err(Refusal::InUse(format!(
                "the endpoint {name:?} is used by the flows {}",
                abridged(&users, ", ")
            )));
        }
        let removal = Removal::Parameter { vhost: vhost.into(), component: COMPONENT.into(), name: name.into() };
        Ok(broker.remove(login, removal).await.map(drop)?)
    }

    /// The names of those flows that have a component with this endpoint.
    pub fn users(flows: &[Arc<Flow>], vhost: &str, name: &str) -> Vec<String> {
        let uses = |flow: &&Arc<Flow>| {
            &*flow.vhost == vhost && flow.document.components.values().any(|step| step.endpoint() == Some(name))
        };
        flows.iter().filter(uses).map(|flow| flow.name.to_string()).collect()
    }
}
