//! A shovel as a job: the source of a `queue-in` joined straight to the sink of a `queue-out`, with no queue between.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use async_trait::async_trait;
use leveret_broker::Broker;
use leveret_broker::meta::Parameter;
use leveret_broker::ops::{Login, Removal};
use leveret_protocol::FieldTable;
use tokio::time::sleep;
use tracing::info;

use super::COMPONENT;
use super::config::Config;
use crate::amqp::config::{DeleteAfter, Origin};
use crate::amqp::ends::Caller;
use crate::engine::board::{Entry, Key};
use crate::engine::lock;
use crate::engine::pump::{Fault, Pump, Sink};
use crate::engine::worker::Job;

pub const SOURCE_URI: &str = "src-uri";
pub const DESTINATION_URI: &str = "dest-uri";
const DELETE_RETRY: Duration = Duration::from_secs(1);

pub struct Shovel {
    caller: Caller,
    config: Result<Config, String>,
    entry: Arc<Entry>,
}

impl Shovel {
    pub fn new(broker: Broker, parameter: Arc<Parameter>, entry: Arc<Entry>) -> Self {
        let config = serde_json::from_str(&parameter.value).map_err(Into::into).and_then(|value| Config::parse(&value));
        lock(&entry.facts).extend(config.iter().flat_map(Config::route));
        let (name, title) = (parameter.name.to_string(), format!("Shovel {}", parameter.name));
        let caller = Caller { broker, owner: parameter.set_by.clone(), name, title, allowed: None };
        Self { caller, config: config.map_err(|error| format!("{error:#}")), entry }
    }

    fn hop(&self, config: &Config, facts: &BTreeMap<String, String>) -> FieldTable {
        let (topology, route, Key { vhost, name, .. }) =
            (self.caller.broker.topology(), config.route(), &self.entry.key);
        let fixed = [
            ("shovelled-by", topology.cluster_name()),
            ("shovel-type", "dynamic"),
            ("shovel-name", name),
            ("shovel-vhost", vhost),
        ];
        let uris = [SOURCE_URI, DESTINATION_URI].into_iter().filter_map(|key| Some((key, facts.get(key)?.as_str())));
        fixed.into_iter().chain(uris).chain(route.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect()
    }
}

#[async_trait]
impl Job for Shovel {
    /// The destination comes first, so that nothing is taken while it cannot be reached.
    async fn open(&self, pump: &mut Option<Pump>) -> Result<Box<dyn Sink>> {
        let (config, Entry { facts, meter, .. }) =
            (self.config.as_ref().map_err(|it| Error::msg(it.clone()))?, &*self.entry);
        let (mut sink, uri) = self.caller.open_sink(&config.destination).await.context("destination")?;
        lock(facts).insert(DESTINATION_URI.to_owned(), uri);
        if pump.is_none() {
            let (source, length, uri) = self.caller.open_source(&config.source).await.context("source")?;
            lock(facts).insert(SOURCE_URI.to_owned(), uri);
            let quota = match config.source.delete_after {
                DeleteAfter::Never => u64::MAX,
                DeleteAfter::QueueLength => length,
                DeleteAfter::Count(count) => count.saturating_sub(meter.moved()),
            };
            *pump = Some(Pump::new(source, quota, meter.clone()));
        }
        sink.hop = config.adds_forward_headers.then(|| self.hop(config, &lock(facts)));
        Ok(Box::new(sink))
    }

    fn pause(&self, _troubles: u32) -> Option<Duration> {
        self.config.as_ref().ok()?.reconnect_delay
    }

    /// What is published to an exchange does not wait for the shovel.
    fn awaits_handover(&self) -> bool {
        self.config.as_ref().is_ok_and(|config| matches!(config.source.origin, Origin::Queue(_)))
    }

    fn explain(&self, fault: Fault) -> Error {
        match fault {
            Fault::Sink(error) => error.context("destination"),
            Fault::Source(error) => error.context("source"),
        }
    }

    fn announce(&self) {
        let (Key { vhost, name, .. }, facts) = (&self.entry.key, lock(&self.entry.facts));
        let [source, destination] = [SOURCE_URI, DESTINATION_URI].map(|key| facts.get(key).map_or("", String::as_str));
        info!(?vhost, shovel = ?name, ?source, ?destination, "a shovel is running");
    }

    async fn finish(&self) {
        let (Key { vhost, name, .. }, moved) = (self.entry.key.clone(), self.entry.meter.moved());
        info!(?vhost, shovel = ?name, moved, "a shovel has finished, and deletes itself");
        let removal = Removal::Parameter { vhost, component: COMPONENT.into(), name };
        while self.caller.broker.remove(&Login::cookie_holder(), removal.clone()).await.is_err() {
            sleep(DELETE_RETRY).await;
        }
    }
}
