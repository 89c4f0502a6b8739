//! What the engine lends a component while it runs.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Level, Schedule, State, Ticker};
use crate::allow::Allowed;
use crate::values::Size;

use crate::endpoint::Service;
use crate::engine::board::Entry;
use crate::engine::plan::Plan;
use crate::engine::queues::Queues;
use crate::store::{Local, Store};

#[derive(Clone)]
pub struct Context {
    pub(crate) plan: Arc<Plan>,
    pub(crate) queues: Queues,

    pub(crate) entry: Arc<Entry>,
    pub(crate) node: Arc<str>,
    pub(crate) service: Option<Arc<dyn Service>>,
}

impl Context {
    pub fn vhost(&self) -> &str {
        &self.plan.vhost
    }

    pub fn flow(&self) -> &str {
        &self.plan.flow
    }

    pub fn name(&self) -> &str {
        &self.plan.name
    }

    /// The name of the node that runs it, as `NAME@host`.
    pub fn node(&self) -> &str {
        &self.node
    }

    pub fn has_input(&self) -> bool {
        !self.plan.inputs.is_empty()
    }

    pub fn allowed(&self) -> &'static Allowed {
        crate::allowed()
    }

    /// Of the endpoint that the component names.
    pub fn service<S: Service>(&self) -> Option<Arc<S>> {
        (self.service.clone()? as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Of that endpoint, or else of this machine.
    pub async fn store(&self, directory: &str) -> Result<Arc<dyn Store>> {
        match self.service.clone() {
            Some(service) => service.store(directory, self.allowed()).await,
            None => Ok(Arc::new(Local::new(directory.as_ref(), &self.allowed().directories))),
        }
    }

    /// The largest body that a queue takes.
    pub fn max_message_bytes(&self) -> usize {
        self.queues.broker.house_rules().max_message_size
    }

    /// The size, or that of the largest body if it is less.
    pub fn capped(&self, size: Size) -> Size {
        size.min(Size(self.max_message_bytes() as u64))
    }

    /// For a source: the component's `every` or `cron`, or else the usual interval.
    pub fn ticker(&self, usual: Duration) -> Ticker {
        Ticker::new(self.plan.schedule.clone().unwrap_or(Schedule::Every(usual)))
    }

    /// Whether back pressure holds it up.
    pub fn is_paused(&self) -> bool {
        self.entry.is_paused()
    }

    pub async fn state(&self) -> Result<State> {
        Ok(State::new(self.queues.clone(), self.queues.ensure(&self.plan.state).await?))
    }

    /// Shown on the canvas. A repeat is only counted, and a new warning or error goes to the log too.
    pub fn bulletin(&self, level: Level, text: &str) {
        self.entry.post(level, text, false);
    }

    /// The same for text that may quote a message, which not every user may see. It is not logged.
    pub fn bulletin_with_content(&self, level: Level, text: &str) {
        self.entry.post(level, text, true);
    }

    /// Adds to one of the component's own counters. It takes a lock, so count a batch at a time.
    pub fn count(&self, counter: &str, more: u64) {
        self.entry.counts().counters.entry(counter.to_owned()).and_modify(|value| *value += more).or_insert(more);
    }

    /// Sets one.
    pub fn gauge(&self, counter: &str, value: u64) {
        self.entry.counts().counters.insert(counter.to_owned(), value);
    }
}
