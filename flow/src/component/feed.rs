//! A source that is written as a plain task: it sends batches, and learns how much of each has been confirmed.

use std::collections::VecDeque;
use std::future::pending;
use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::{Error, Result, anyhow};
use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{Message, Part};
use crate::engine::pump::{MAX_BATCH, Source};

type Offer = (Vec<Message>, oneshot::Sender<usize>);

/// Its user bounds what it has sent and not seen confirmed. Under back pressure, receipts simply take longer.
#[derive(Clone)]
pub struct Feed(mpsc::UnboundedSender<Offer>);

/// How many of a batch's messages were confirmed, from the first. It is less than all only if the source is stopping,
/// and then no later batch has any. Dropping it withdraws the batch, unless that has been taken up.
#[must_use]
pub struct Receipt(oneshot::Receiver<usize>);

impl Feed {
    /// Once the feed has stopped, the task has up to two seconds to note how far it came, and return.
    pub fn spawn<F: Future<Output = Result<()>> + Send + 'static>(produce: impl FnOnce(Self) -> F) -> Part {
        let ((sender, offers), mut task) = (mpsc::unbounded_channel(), JoinSet::new());
        task.spawn(produce(Self(sender)));
        Part::Source(Box::new(Fed { offers, task, taken: VecDeque::new(), confirmed: 0, error: None }))
    }

    /// A message that has no id is given a random one.
    pub fn send(&self, batch: Vec<Message>) -> Receipt {
        let (answer, receipt) = oneshot::channel();
        if !batch.is_empty() {
            self.0.send((batch, answer)).ok();
        }
        Receipt(receipt)
    }

    /// Whether all were confirmed. If not, the source is stopping.
    pub async fn store(&self, batch: Vec<Message>) -> bool {
        let count = batch.len();
        self.send(batch).await == count
    }

    pub fn is_stopped(&self) -> bool {
        self.0.is_closed()
    }

    /// `None` if the source is stopped first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        crate::engine::unless(self.0.closed(), work).await
    }
}

impl Future for Receipt {
    type Output = usize;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<usize> {
        self.0.poll_unpin(context).map(|confirmed| confirmed.unwrap_or(0))
    }
}

struct Fed {
    offers: mpsc::UnboundedReceiver<Offer>,
    task: JoinSet<Result<()>>,
    /// The length of each batch that has yet to be confirmed whole.
    taken: VecDeque<(usize, oneshot::Sender<usize>)>,
    /// Of the first of them.
    confirmed: usize,
    error: Option<Error>,
}

impl Fed {
    fn take(&mut self, (mut messages, answer): Offer, batch: &mut Vec<Message>) {
        if answer.is_closed() {
            return;
        }
        self.taken.push_back((messages.len(), answer));
        if batch.is_empty() { *batch = messages } else { batch.append(&mut messages) }
    }
}

#[async_trait]
impl Source for Fed {
    async fn next(&mut self) -> Result<Vec<Message>> {
        let mut batch = Vec::new();
        while batch.is_empty() {
            // What has been taken is seen through first.
            if self.error.is_some() && !self.taken.is_empty() {
                return pending().await;
            }
            self.error.take().map_or(Ok(()), Err)?;
            tokio::select! {
                biased;
                Some(offer) = self.offers.recv() => self.take(offer, &mut batch),
                Some(ended) = self.task.join_next() => self.error = ended.unwrap_or_else(|it| Err(anyhow!(it))).err(),
                else => pending().await,
            }
        }
        while batch.len() < MAX_BATCH
            && let Ok(offer) = self.offers.try_recv()
        {
            self.take(offer, &mut batch);
        }
        Ok(batch)
    }

    /// They come in order, since the connections of a flow take all of a batch or none.
    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        self.confirmed += messages.len();
        while let Some((count, answer)) = self.taken.pop_front_if(|(count, _)| *count <= self.confirmed) {
            self.confirmed -= count;
            answer.send(count).ok();
        }
        Ok(())
    }

    async fn close(&mut self) {
        self.offers.close();
        while self.offers.try_recv().is_ok() {}
        if let Some((_, answer)) = self.taken.drain(..).next() {
            answer.send(self.confirmed).ok();
        }
        if let Some(Ok(Err(error))) = self.task.join_next().await {
            tracing::warn!(reason = ?format!("{error:#}"), "a source of a flow did not stop cleanly");
        }
    }
}
