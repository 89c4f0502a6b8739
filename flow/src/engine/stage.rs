//! A component's sink: a task that gives each batch to the processor, and answers once the results are confirmed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context as _, Error, Result, anyhow, ensure};
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use leveret_broker::ops::{Consignment, Published};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::dispatch::{Dispatcher, Shipment, Work};
use super::pump::{Outcomes, Sink};
use crate::component::{Batch, Context, Level, Outcome, Processor, SUCCESS};

/// A batch, and where to say how many of its messages are done with.
type Errand = (Batch, oneshot::Sender<usize>);

pub struct Stage {
    context: Context,
    processor: Box<dyn Processor>,
    dispatcher: Arc<Dispatcher>,
    attempts: Arc<AtomicU32>,
}

/// The task ends when this is dropped.
struct Handle {
    errands: Option<mpsc::UnboundedSender<Errand>>,
    /// With the trouble that ended it.
    ended: Shared<BoxFuture<'static, Option<String>>>,
}

/// For a source's messages, which go on as they are.
pub struct Passing;

#[async_trait]
impl Processor for Passing {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        outcomes.extend(batch.iter().map(|_| Outcome::Route(SUCCESS)));
        Ok(())
    }
}

impl Stage {
    pub fn spawn(
        context: Context,
        processor: Box<dyn Processor>,
        dispatcher: Dispatcher,
        attempts: Arc<AtomicU32>,
    ) -> Box<dyn Sink> {
        let ((errands, inbox), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
        task.spawn(Self { context, processor, dispatcher: Arc::new(dispatcher), attempts }.run(inbox));
        let ended = async move {
            task.join_next().await?.unwrap_or_else(|it| Err(it.into())).err().map(|it| format!("{it:#}"))
        };
        Box::new(Handle { errands: Some(errands), ended: ended.boxed().shared() })
    }

    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Errand>) -> Result<()> {
        loop {
            let due = self.processor.due();
            // A timer that is due comes first, or steady traffic would starve it.
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.wake().await?,
                errand = inbox.recv() => {
                    let Some((batch, answer)) = errand else { break };
                    let mut done = 0;
                    let ended = self.handle(&batch, &mut done).await;
                    if done > 0 {
                        answer.send(done).ok();
                    }
                    ended?;
                }
            }
        }
        self.processor.close().await.inspect_err(|error| self.context.bulletin(Level::Error, &format!("{error:#}")))
    }

    async fn handle(&mut self, batch: &Batch, done: &mut usize) -> Result<()> {
        let allowed = self.context.owner.check_still_allowed(&self.context.queues.broker.topology());
        allowed.context("a flow has the rights of whoever last changed it")?;
        while *done < batch.len() {
            let (rest, mut outcomes) = (batch.skip(*done), Vec::new());
            let ended = self.processor.process(rest.clone(), &mut outcomes).await;
            outcomes.truncate(rest.len());
            if !outcomes.is_empty() {
                self.attempts.store(0, Ordering::Relaxed);
            }
            if let Some(trouble) = ended.as_ref().err().filter(|_| outcomes.len() < rest.len() && self.gives_up()) {
                outcomes.push(Outcome::failure(trouble));
            }
            let count = outcomes.len();
            if count > 0 {
                self.ship(Work::new(rest, outcomes, !self.context.has_input())).await?;
                self.processor.confirmed().await?;
                *done += count;
            }
            ended?;
            ensure!(count > 0, "the component took no message");
        }
        Ok(())
    }

    /// Counts an attempt.
    fn gives_up(&self) -> bool {
        let made = self.attempts.load(Ordering::Relaxed).saturating_add(1);
        let gives_up = self.context.plan.step.attempts.is_some_and(|most| made >= most);
        self.attempts.store(if gives_up { 0 } else { made }, Ordering::Relaxed);
        gives_up
    }

    async fn wake(&mut self) -> Result<()> {
        let made = self.processor.wake().await?.into_iter();
        let (outcomes, messages): (Vec<_>, Vec<_>) = made.map(|(output, it)| (Outcome::Route(output), it)).unzip();
        if messages.is_empty() { Ok(()) } else { self.ship(Work::new(messages.into(), outcomes, true)).await }
    }

    async fn ship(&mut self, mut work: Work) -> Result<()> {
        while !work.is_done() {
            let (dispatcher, shipment);
            dispatcher = self.dispatcher.clone();
            (shipment, work) = tokio::task::spawn_blocking(move || (dispatcher.dispatch(&mut work), work)).await?;
            self.store(shipment).await?;
        }
        Ok(())
    }

    async fn store(&mut self, Shipment { mut consignments, events, kept, tally }: Shipment) -> Result<()> {
        let Context { plan, queues, entry, .. } = &self.context;
        let keeper = plan.failures.as_ref().filter(|_| !kept.is_empty());
        if let Some(spec) = keeper {
            let mut consignment = Consignment::new(&*queues.ensure(spec).await?, None);
            kept.iter().for_each(|message| consignment.push(message.publication()));
            consignments.push(consignment);
        }
        // An alarm must not hold up a sink, which may be what can end it.
        let pause = queues.broker.conditions().borrow().blocks_publishers().then(|| entry.pause());
        match events {
            Some(events) if pause.is_some() && events.bytes() > 0 && consignments.iter().all(|it| it.bytes() == 0) => {
                self.context.bulletin(Level::Warning, "a memory or disk alarm keeps provenance from being recorded");
            }
            events => consignments.extend(events),
        }
        queues.store(consignments).await?;

        if let Some(reason) = &tally.last_failure {
            self.context.bulletin_with_content(Level::Warning, &format!("a message failed: {reason}"));
        }
        if let Some(spec) = keeper {
            let text =
                format!("messages have failed, and are kept in the queue {:?} until `failure` is connected", spec.name);
            self.context.bulletin(Level::Error, &text);
        }
        tally.add_to(&mut entry.counts(), &plan.exits);
        Ok(())
    }
}

impl Handle {
    fn trouble(&self) -> impl Future<Output = Error> + use<> {
        self.ended.clone().map(|trouble| anyhow!(trouble.unwrap_or_else(|| "the component has ended".to_owned())))
    }
}

#[async_trait]
impl Sink for Handle {
    fn send(&mut self, batch: &Batch) -> Outcomes {
        let ((answer, done), trouble, count) = (oneshot::channel(), self.trouble(), batch.len());
        self.errands.as_ref().map(|errands| errands.send((batch.clone(), answer)));
        Box::pin(async move {
            let Ok(done) = done.await else { return Err(trouble.await) };
            let mut outcomes = vec![Published::Stored; done];
            outcomes.resize(count, Published::Refused);
            Ok(outcomes)
        })
    }

    async fn failure(&mut self) -> Error {
        self.trouble().await
    }

    async fn close(&mut self) {
        self.errands = None;
        self.ended.clone().await;
    }
}
