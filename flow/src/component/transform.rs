//! The simplest kind of processor: a function of each message, run on a thread that may block.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{Batch, Message, Outcome, Part, Processor};

/// What has been made is stored before more is, once it is this large or has taken this long.
const MOST_BYTES: usize = 8 << 20;
const MOST_TIME: Duration = Duration::from_millis(200);
/// The clock is read each time that this much has been looked at.
const STRIDE_BYTES: usize = 16 << 10;

pub trait Transform: Send + 'static {
    /// An error sends the message to `failure`.
    fn apply(&mut self, message: &Message) -> Result<Outcome>;
}

impl<F: FnMut(&Message) -> Result<Outcome> + Send + 'static> Transform for F {
    fn apply(&mut self, message: &Message) -> Result<Outcome> {
        self(message)
    }
}

impl Part {
    pub fn transform(transform: impl Transform) -> Self {
        Self::Processor(Box::new(Applying(Some(transform))))
    }
}

struct Applying<T>(Option<T>);

#[async_trait]
impl<T: Transform> Processor for Applying<T> {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let mut transform = self.0.take().context("it was interrupted")?;
        let applying = tokio::task::spawn_blocking(move || (apply_to_some(&mut transform, &batch), transform));
        let (mut done, transform) = applying.await?;
        self.0 = Some(transform);
        outcomes.append(&mut done);
        Ok(())
    }

    fn overlaps(&self) -> bool {
        true
    }
}

fn apply_to_some(transform: &mut impl Transform, batch: &[Message]) -> Vec<Outcome> {
    let (mut outcomes, since, mut made, mut read) = (Vec::with_capacity(batch.len()), Instant::now(), 0, 0);
    for message in batch {
        let outcome = transform.apply(message).unwrap_or_else(|error| Outcome::failure(&error));
        if let Outcome::Change(_, changed) = &outcome {
            made += changed.size();
        }
        outcomes.push(outcome);
        read += message.size();
        if made > MOST_BYTES || (read > STRIDE_BYTES && since.elapsed() > MOST_TIME) {
            break;
        }
        read %= STRIDE_BYTES;
    }
    outcomes
}
