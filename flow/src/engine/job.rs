//! A component as a job: it opens the component, its connections and its stage.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, Error, Result, bail};
use async_trait::async_trait;
use leveret_broker::Broker;
use leveret_broker::engine::api::ConsumerOptions;

use super::board::Entry;
use super::dispatch::Dispatcher;
use super::gate::{Gate, WINDOW, Watch};
use super::plan::{Plan, Threshold};
use super::pump::{Fault, Pump, Sink, Source};
use super::queues::Queues;
use super::stage::Stage;
use super::stand_ins::{Passing, Unopened};
use super::worker::Job;
use super::{Merged, lock};
use crate::amqp::local::{Local, LocalSource, Taking};
use crate::component::{Context, Part, Processor, Schedule, Ticker};
use crate::endpoint::resolve;
use crate::message::Id;

const BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// What has been delivered neither expires nor is overtaken.
const SORTING_PREFETCH: usize = 256;

pub struct ComponentJob {
    broker: Broker,
    plan: Arc<Plan>,
    entry: Arc<Entry>,
    /// Of the source that is open.
    source_names: Mutex<Vec<Option<Id>>>,

    /// How often the next message has met trouble.
    attempts: Arc<AtomicU32>,
}

impl ComponentJob {
    pub fn new(broker: Broker, plan: Arc<Plan>, entry: Arc<Entry>) -> Self {
        let (source_names, attempts) = Default::default();
        Self { broker, plan, entry, source_names, attempts }
    }

    async fn context(&self) -> Result<Context> {
        self.plan.check_owner(&self.broker)?;
        let (queues, topology) = (Queues::of(&self.broker, &self.plan.vhost)?, self.broker.topology());
        for spec in self.plan.queues.iter().chain(self.plan.provenance.iter().map(|(_, stream)| stream)) {
            queues.ensure(spec).await?;
        }
        let node = topology.member(self.broker.origin().node).context("this node has left the cluster")?;
        let (node, plan) = (node.name.as_str().into(), self.plan.clone());
        let service = tokio::task::spawn_blocking(move || resolve(&topology, &plan.vhost, &plan.step)).await??;
        Ok(Context { plan: self.plan.clone(), queues, entry: self.entry.clone(), node, service })
    }

    async fn part(&self, context: &Context) -> Result<Part> {
        let Some(opener) = &self.plan.component else { return Ok(Part::Processor(Box::new(Passing))) };
        let component = opener.0.clone();
        tokio::task::spawn_blocking(move || component.verify_allowed(crate::allowed())).await??;
        match opener.0.clone().start(context.clone()).await {
            Err(trouble) if context.has_input() && self.plan.step.attempts.is_some() => {
                Ok(Part::Processor(Box::new(Unopened::new(&trouble))))
            }
            opened => opened,
        }
    }

    fn watch(&self, context: &Context, thresholds: &[Threshold]) -> Watch {
        let (queues, entry) = (context.queues.clone(), self.entry.clone());
        Watch { queues, entry, thresholds: thresholds.into(), is_source: !context.has_input() }
    }

    async fn open_source(&self, context: &Context) -> Result<Box<dyn Source>> {
        let Part::Source(source) = self.part(context).await? else { bail!("no connection leads to it") };
        *lock(&self.source_names) = source.names();
        Ok(Box::new(Gate::new(source, self.watch(context, &self.plan.thresholds), WINDOW)))
    }

    async fn open_inputs(&self, context: &Context, window: usize) -> Result<Box<dyn Source>> {
        let Queues { broker, session, .. } = &context.queues;

        let mut gates = Vec::<Box<dyn Source>>::new();
        for input in &self.plan.inputs {
            let prefetch =
                window.saturating_mul(2).clamp(1, if input.is_sorting { SORTING_PREFETCH } else { 2 * WINDOW });
            let (local, taking) = (Local::within(broker, session), Taking::Queue(ConsumerOptions::default()));
            let source = LocalSource::open(local, input.queue.to_string(), prefetch as u16, taking).await?;
            let mut gate = Gate::new(Box::new(source), self.watch(context, &input.thresholds), window);
            if let Some(schedule) = self.plan.schedule.as_ref().filter(|it| **it != Schedule::Every(Duration::ZERO)) {
                gate.schedule(Ticker::new(schedule.clone()), input.queue.clone());
            }
            gates.push(Box::new(gate));
        }

        Ok(Merged::of(gates))
    }
}

#[async_trait]
impl Job for ComponentJob {
    async fn open(&self, pump: &mut Option<Pump>) -> Result<Box<dyn Sink>> {
        let context = self.context().await?;
        let processor: Box<dyn Processor> = match context.has_input() {
            true if let Part::Processor(processor) = self.part(&context).await? => processor,
            true => bail!("it is a source, and takes no connection"),
            false => Box::new(Passing),
        };
        if pump.is_none() {
            let source = match context.has_input() {
                true => self.open_inputs(&context, processor.window()).await?,
                false => self.open_source(&context).await?,
            };
            *pump = Some(Pump::new(source, u64::MAX, self.entry.meter.clone()));
        }
        let dispatcher = Dispatcher::new(&context, lock(&self.source_names).clone())?;
        Ok(Stage::spawn(context, processor, dispatcher, self.attempts.clone()))
    }

    fn pause(&self, troubles: u32) -> Option<Duration> {
        let first = self.plan.step.backoff.map_or(BACKOFF, |it| it.0);
        let most = self.plan.step.max_backoff.map_or(MAX_BACKOFF.max(first), |it| it.0);
        Some(first.saturating_mul(2_u32.saturating_pow(troubles - 1)).min(most))
    }

    fn explain(&self, (Fault::Source(error) | Fault::Sink(error)): Fault) -> Error {
        error
    }
}
