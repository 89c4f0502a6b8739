//! A component's sink: a task that gives each batch to the processor, and answers once the results are confirmed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Error, Result, anyhow, ensure};
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use leveret_broker::ops::Published;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::dispatch::{Dispatcher, Work};
use super::pump::{Outcomes, Sink};
use super::shipper::Shipper;
use crate::component::{Batch, Context, Level, Outcome, Processor, UnderWay};

/// One is worked on while the other is being confirmed. What comes meanwhile piles up for the next.
const OVERLAPPING_BATCHES: usize = 2;

type Errand = (Batch, oneshot::Sender<Answer>);

#[derive(Default)]
struct Answer {
    /// What becomes of a batch's first messages.
    results: Vec<Published>,
    /// They hold once this has ended well.
    last_confirm: Option<UnderWay>,
}

pub struct Stage {
    context: Context,
    processor: Box<dyn Processor>,
    shipper: Shipper,
    attempts: Arc<AtomicU32>,
}

/// The task ends when this is dropped.
struct Handle {
    errands: Option<mpsc::UnboundedSender<Errand>>,
    /// With the trouble that ended it.
    ended: Shared<BoxFuture<'static, Option<String>>>,
    most_flights: usize,
}

impl Stage {
    pub fn spawn(
        context: Context,
        processor: Box<dyn Processor>,
        dispatcher: Dispatcher,
        attempts: Arc<AtomicU32>,
    ) -> Box<dyn Sink> {
        let ((errands, inbox), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
        let most_flights = if processor.overlaps() { OVERLAPPING_BATCHES } else { 1 };
        task.spawn(
            Self { shipper: Shipper::new(context.clone(), dispatcher), context, processor, attempts }.run(inbox),
        );
        let ended = async move {
            task.join_next().await?.unwrap_or_else(|it| Err(it.into())).err().map(|it| format!("{it:#}"))
        };
        Box::new(Handle { errands: Some(errands), ended: ended.boxed().shared(), most_flights })
    }

    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Errand>) -> Result<()> {
        loop {
            let due = self.processor.due();
            // A timer that is due comes first, or steady traffic would starve it.
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.wake().await?,
                errand = inbox.recv() => {
                    let Some((batch, asker)) = errand else { break };
                    let mut answer = Answer::default();
                    let ended = self.handle(&batch, &mut answer).await;
                    if answer.results.contains(&Published::Stored) {
                        asker.send(answer).ok();
                    }
                    ended?;
                }
            }
        }
        self.processor.close().await.inspect_err(|error| self.context.bulletin(Level::Error, &format!("{error:#}")))
    }

    async fn handle(&mut self, batch: &Batch, Answer { results, last_confirm }: &mut Answer) -> Result<()> {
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
                let is_last = news.len() == rest.len() && ended.is_ok();
                let confirm = self.ship(Work::new(rest, outcomes, !self.context.has_input())).await?;
                if is_last && self.processor.overlaps() {
                    *last_confirm = Some(confirm);
                } else {
                    confirm.await?;
                    self.processor.confirmed().await?;
                }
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
        if messages.is_empty() { Ok(()) } else { self.ship(Work::new(messages.into(), outcomes, true)).await?.await }
    }

    async fn ship(&mut self, work: Work) -> Result<UnderWay> {
        let Some(under_way) = self.processor.under_way() else { return self.shipper.ship(work).await };
        let shipper = self.shipper.clone();
        Ok(Box::pin(async move {
            under_way.await?;
            shipper.ship(work).await?.await
        }))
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
            let Ok(Answer { mut results, last_confirm }) = done.await else { return Err(trouble.await) };
            if let Some(confirm) = last_confirm {
                confirm.await?;
            }
            results.resize(count, Published::Refused);
            Ok(results)
        })
    }

    fn most_flights(&self) -> usize {
        self.most_flights
    }

    async fn failure(&mut self) -> Error {
        self.trouble().await
    }

    async fn close(&mut self) {
        self.errands = None;
        self.ended.clone().await;
    }
}
