//! Processors for the stages that have no component's own.

use std::time::Duration;

use anyhow::{Error, Result, bail};
use async_trait::async_trait;
use tokio::time::Instant;

use crate::component::{Batch, Message, Outcome, Output, Processor, SUCCESS};

/// For a message that is waiting to be delivered.
const PATIENCE: Duration = Duration::from_millis(100);

/// For a source's messages, which go on as they are.
pub struct Passing;

#[async_trait]
impl Processor for Passing {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        outcomes.extend(batch.iter().map(|_| Outcome::Route(SUCCESS)));
        Ok(())
    }

    fn overlaps(&self) -> bool {
        true
    }
}

/// For a component that could not be opened. Its next message meets that trouble, which so counts as an attempt.
pub struct Unopened {
    trouble: String,
    until: Instant,
}

impl Unopened {
    pub fn new(trouble: &Error) -> Self {
        Self { trouble: format!("{trouble:#}"), until: Instant::now() + PATIENCE }
    }
}

#[async_trait]
impl Processor for Unopened {
    async fn process(&mut self, _: Batch, _: &mut Vec<Outcome>) -> Result<()> {
        bail!("{}", self.trouble)
    }

    fn due(&self) -> Option<Instant> {
        Some(self.until)
    }

    async fn wake(&mut self) -> Result<Vec<(Output, Message)>> {
        bail!("{}", self.trouble)
    }
}
