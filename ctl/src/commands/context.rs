//! What every command that talks to a node works with.

use std::time::Duration;

use hyper::Method;
use serde_json::Value;

use crate::Target;
use crate::client::{Call, Client, Refusal};
use crate::failure::Failure;
use crate::output::Output;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(300);

pub struct Context<'a> {
    pub client: Client,
    pub vhost: &'a str,
    /// `None` where `vhost` is only the default.
    pub chosen_vhost: Option<&'a str>,
    pub chosen_node: Option<&'a str>,
    pub output: &'a Output,
}

impl<'a> Context<'a> {
    pub(super) async fn connect(target: &'a Target, output: &'a Output) -> Result<Self, Failure> {
        let (client, chosen_vhost) =
            (Client::connect(&target.node(), target.timeout()).await?, target.vhost.as_deref());
        Ok(Self {
            client,
            vhost: chosen_vhost.unwrap_or("/"),
            chosen_vhost,
            chosen_node: target.node.as_deref(),
            output,
        })
    }

    /// How long the commands wait whose purpose that is.
    pub fn patience(&self) -> Duration {
        self.client.chosen_timeout().unwrap_or(DEFAULT_PATIENCE)
    }

    /// The objects of one kind in the vhost.
    pub async fn list(&mut self, collection: &str) -> Result<Vec<Value>, Failure> {
        let found = self.gather(Call::new(Method::GET, &[collection, self.vhost])).await;
        found.map_err(Refusal::missing(Failure::no_vhost(self.vhost)))
    }

    /// A list to which every node contributes, with a warning if some did not.
    pub async fn gather(&mut self, call: Call) -> Result<Vec<Value>, Refusal> {
        let found = self.client.fetch(call).await?;
        self.warn_of_missing_nodes();
        Ok(found)
    }

    pub fn warn_of_missing_nodes(&self) {
        if let Some(nodes) = self.client.missing_nodes() {
            self.output
                .warn(&format!("no answer from {nodes}, so this may be incomplete; see `leveretctl cluster_status`"));
        }
    }

    pub async fn expect_vhost(&mut self, name: &str) -> Result<(), Failure> {
        // Unlike the vhost itself, its limits take no counting of messages.
        let found = self.client.send(Method::GET, &["vhost-limits", name], None).await;
        found.map(drop).map_err(Refusal::missing(Failure::no_vhost(name)))
    }

    pub async fn expect_user(&mut self, name: &str) -> Result<(), Failure> {
        let found = self.client.send(Method::GET, &["users", name], None).await;
        found.map(drop).map_err(Refusal::missing(Failure::no_user(name)))
    }

    /// Or a policy.
    pub async fn put_parameter(&mut self, path: &[&str], body: Value) -> Result<(), Failure> {
        self.client.send(Method::PUT, path, Some(body)).await.map(drop).map_err(|refusal| self.explain(refusal))
    }

    /// Or a policy.
    pub async fn delete_parameter(&mut self, path: &[&str]) -> Result<(), Failure> {
        self.client.send(Method::DELETE, path, None).await.map(drop).map_err(|refusal| self.explain(refusal))
    }

    fn explain(&self, refusal: Refusal) -> Failure {
        match refusal {
            Refusal::NoVhost => Failure::no_vhost(self.vhost),
            Refusal::NotFound => Failure::no_parameter(),
            other => other.into(),
        }
    }
}
