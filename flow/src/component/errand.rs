//! For components that go outside once for each message: several errands at a time, with their outcomes in order.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;

use super::{Batch, Message, Outcome, Part, Processor};

const MOST_AT_ONCE: usize = 64;

#[async_trait]
pub trait Errand: Send + Sync + 'static {
    /// An error is trouble that may pass, as for [`Processor::process`].
    async fn run(&self, message: &Message) -> Result<Outcome>;
}

pub fn check_concurrency(concurrency: usize) -> Result<()> {
    ensure!((1..=MOST_AT_ONCE).contains(&concurrency), "concurrency must be from 1 to {MOST_AT_ONCE}");
    Ok(())
}

pub fn part(errand: impl Errand, concurrency: usize) -> Part {
    Part::Processor(Box::new(Errands { errand, concurrency, has_succeeded: false }))
}

struct Errands<E> {
    errand: E,
    concurrency: usize,
    /// Until then they go singly, so that the others wait behind a troubled message, and a sick endpoint is spared.
    has_succeeded: bool,
}

#[async_trait]
impl<E: Errand> Processor for Errands<E> {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let count = if self.has_succeeded { self.concurrency } else { 1 };
        let mut running = FuturesOrdered::from_iter(batch.iter().take(count).map(|message| self.errand.run(message)));
        // Those behind a troubled one are seen through, or they would be done twice.
        let mut trouble = None;
        while let Some(outcome) = running.next().await {
            outcomes.push(outcome.unwrap_or_else(|error| {
                trouble.get_or_insert(error);
                Outcome::Again
            }));
        }
        self.has_succeeded = trouble.is_none();
        trouble.map_or(Ok(()), Err)
    }

    /// What has been done outside is acknowledged before more is begun, so a fault repeats no more than this.
    fn window(&self) -> usize {
        self.concurrency
    }
}
