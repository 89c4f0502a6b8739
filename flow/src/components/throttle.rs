//! Lets messages through no faster than a rate.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use crate::component::{Batch, Category, Component, Context, Outcome, Part, Processor, SUCCESS, Size, Span};

/// What is let through at once is the allowance of about this long.
const STEP: Duration = Duration::from_millis(100);
/// For the size of a step, which is settled before any message is seen.
const USUAL_BYTES: u64 = 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Lets messages through no faster than a rate, while the others wait in the connection before it.
///
/// They pass in steps of a tenth of a second's allowance, reckoned at 1KiB a message, and the next step waits until that
/// is paid for. So large messages may pass several at once. Quiet time is not saved up, and a start forgets any debt.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Throttle {
    /// How many messages may pass in each period.
    messages: Option<u64>,
    /// How many bytes of bodies may pass in each period. With `messages`, both limits hold.
    bytes: Option<Size>,
    /// The period.
    per: Span,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { messages: None, bytes: None, per: Span::seconds(1) }
    }
}

#[async_trait]
impl Component for Throttle {
    const TYPE: &str = "throttle";
    const CATEGORY: Category = Category::Route;

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.messages.is_some() || self.bytes.is_some(), "give messages or bytes");
        let has_zero = self.messages == Some(0) || self.bytes == Some(Size(0)) || self.per.0.is_zero();
        ensure!(!has_zero, "messages, bytes and per must be more than 0");
        Ok(())
    }

    async fn open(self: Arc<Self>, _context: Context) -> Result<Part> {
        Ok(Part::Processor(Box::new(Throttling { settings: self, free_at: Instant::now() })))
    }
}

impl Throttle {
    /// The time that this much uses up.
    fn cost(&self, messages: u64, bytes: u64) -> Duration {
        let periods = |used: u64, allowed: Option<u64>| allowed.map_or(0.0, |allowed| used as f64 / allowed as f64);
        let periods = periods(messages, self.messages).max(periods(bytes, self.bytes.map(|size| size.0)));
        Duration::from_secs_f64((periods * self.per.0.as_secs_f64()).min(LONGEST_WAIT.as_secs_f64()))
    }

    fn step(&self) -> usize {
        (STEP.min(self.per.0).div_duration_f64(self.cost(1, USUAL_BYTES)) as usize).max(1)
    }
}

struct Throttling {
    settings: Arc<Throttle>,
    free_at: Instant,
}

#[async_trait]
impl Processor for Throttling {
    /// A batch passes whole, so that a stop during the wait leaves nothing half done, to be repeated.
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let start = self.free_at.max(Instant::now());
        sleep_until(start).await;
        let bytes = batch.iter().map(|message| message.body.len() as u64).sum();
        self.free_at = start + self.settings.cost(batch.len() as u64, bytes);
        outcomes.extend(batch.iter().map(|_| Outcome::Route(SUCCESS)));
        Ok(())
    }

    fn window(&self) -> usize {
        self.settings.step()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stricter_limit_sets_the_pace_and_steps_are_short() {
        let both = Throttle { messages: Some(600), bytes: Some(Size(6 << 20)), per: Span::seconds(60) };
        assert_eq!([both.cost(10, 100), both.cost(1, 3 << 20)], [1, 30].map(Duration::from_secs));
        let step = |messages| Throttle { messages: Some(messages), ..Throttle::default() }.step();
        assert_eq!([step(1), step(15), step(5000)], [1, 1, 500]);
        let slowest = Throttle { messages: None, bytes: Some(Size(1)), per: Span::seconds(300_000_000) };
        assert_eq!(slowest.cost(1, 512 << 20), LONGEST_WAIT);
    }
}
