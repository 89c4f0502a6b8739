//! A component's sink: a task that gives each batch to the processor, and answers once the results are confirmed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Error, Result, anyhow, ensure};
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use leveret_broker::ops::{Consignment, Published};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::dispatch::{Dispatcher, Shipment, Work};
use super::pump::{Outcomes, Sink};
use crate::amqp::local::until_unblocked;
use crate::component::{Batch, Context, Level, Outcome, Processor};

/// A batch, and where to say what became of its first messages.
type Errand = (Batch, oneshot::Sender<Vec<Published>>);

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
                    let mut results = Vec::new();
                    let ended = self.handle(&batch, &mut results).await;
                    if results.contains(&Published::Stored) {
                        answer.send(results).ok();
                    }
                    ended?;
                }
            }
        }
        self.processor.close().await.inspect_err(|error| self.context.bulletin(Level::Error, &format!("{error:#}")))
    }

    /// Adds what became of the first messages.
    async fn handle(&mut self, batch: &Batch, results: &mut Vec<Published>) -> Result<()> {
        self.context.plan.check_owner(&self.context.queues.broker)?;
        while results.len() < batch.len() {
            let (rest, mut outcomes) = (batch.skip(results.len()), Vec::new());
            let ended = self.processor.process(rest.clone(), &mut outcomes).await;
            outcomes.truncate(rest.len());
            self.count_attempt(ended.as_ref().err(), &mut outcomes, rest.len());
            let result = |outcome: &Outcome| {
                if matches!(outcome, Outcome::Again) { Published::Refused } else { Published::Stored }
            };
            let news = Vec::from_iter(outcomes.iter().map(result));
            if news.contains(&Published::Stored) {
                self.ship(Work::new(rest, outcomes, !self.context.has_input())).await?;
                self.processor.confirmed().await?;
            }
            results.extend(&news);
            ended?;
            ensure!(!news.is_empty(), "the component took no message");
        }
        Ok(())
    }

    /// The first message that is not done with has met the trouble, and fails if that was its last attempt.
    fn count_attempt(&self, trouble: Option<&Error>, outcomes: &mut Vec<Outcome>, given: usize) {
        let place = outcomes.iter().position(|it| matches!(it, Outcome::Again)).unwrap_or(outcomes.len());
        let earlier = if place > 0 { 0 } else { self.attempts.load(Ordering::Relaxed) };
        let mut made = earlier.saturating_add((trouble.is_some() && place < given).into());
        // Trouble with a whole batch may be another message's fault. It comes again alone.
        let is_singled_out = given == 1 || !outcomes.is_empty();
        if let Some(trouble) = trouble
            && is_singled_out
            && self.context.plan.step.attempts.is_some_and(|most| made >= most)
        {
            outcomes.splice(place..outcomes.len().min(place + 1), [Outcome::failure(trouble)]);
            made = 0;
        }
        self.attempts.store(made, Ordering::Relaxed);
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

    async fn store(&mut self, Shipment { mut consignments, mut events, kept, tally }: Shipment) -> Result<()> {
        let Context { plan, queues, entry, .. } = &self.context;
        let keeper = plan.failures.as_ref().filter(|_| !kept.is_empty());
        if let Some(spec) = keeper {
            let mut consignment = Consignment::new(&*queues.ensure(spec).await?, None);
            kept.iter().for_each(|message| consignment.push(message.publication()));
            consignments.push(consignment);
        }
        let is_blocked = queues.broker.conditions().borrow().blocks_publishers();
        if is_blocked && consignments.iter().any(|it| it.bytes() > 0) {
            let _pause = entry.pause();
            until_unblocked(&queues.broker).await?;
        } else if is_blocked && events.take().is_some() {
            // An alarm must not hold up a sink, which may be what can end it.
            self.context.bulletin(Level::Warning, "a memory or disk alarm keeps provenance from being recorded");
        }
        consignments.extend(events);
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
            let Ok(mut outcomes) = done.await else { return Err(trouble.await) };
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
