//! Which history a request asks for.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use leveret_broker::registry::Counter;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sampler::now;
use super::series::{DAY, Second};
use super::subject::Field;
use crate::error::{ApiError, ApiResult};
use crate::input::Parameters;
use crate::openapi::{Input, Operation};

/// For each number, over all the objects of an answer.
const MAX_SAMPLES: usize = 50_000;

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// How many seconds of history to give for the lengths of queues.
    lengths_age: Option<u64>,
    /// The seconds between two of those samples.
    lengths_incr: Option<u64>,
    /// How many seconds of history to give for `message_stats`.
    msg_rates_age: Option<u64>,
    /// The seconds between two of those samples.
    msg_rates_incr: Option<u64>,
    /// How many seconds of history to give for bytes sent and received.
    data_rates_age: Option<u64>,
    /// The seconds between two of those samples.
    data_rates_incr: Option<u64>,
    /// How many seconds of history to give for a node's memory, descriptors, disk and churn.
    node_stats_age: Option<u64>,
    /// The seconds between two of those samples.
    node_stats_incr: Option<u64>,
}

/// With the times fixed, so that every node samples the same moments.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ranges {
    lengths: Option<Range>,
    messages: Option<Range>,
    data: Option<Range>,
    node: Option<Range>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    newest: Second,
    pub step: Second,
    count: u32,
}

impl Range {
    /// As in RabbitMQ, it takes both an age and a step, and its times are multiples of the step.
    fn new(name: &str, age: Option<u64>, step: Option<u64>, now: Second) -> ApiResult<Option<Self>> {
        let Some((age, step)) = age.zip(step) else { return Ok(None) };
        if !(1..=DAY.into()).contains(&step) {
            return Err(ApiError::BadRequest(format!("{name}_incr must be from 1 to {DAY} seconds, not {step}")));
        }
        let (age, step) = (age.min(DAY.into()) as Second, step as Second);
        Ok(Some(Self { newest: now / step * step, step, count: age / step + 1 }))
    }

    /// The newest first.
    pub fn times(self) -> impl Iterator<Item = Second> {
        (0..self.count).map(move |back| self.newest.saturating_sub(back * self.step))
    }
}

impl Ranges {
    pub(super) fn of(&self, field: Field) -> Option<Range> {
        use Counter::*;
        match field {
            Field::Ready | Field::Unacknowledged | Field::Delayed => self.lengths,
            Field::Memory | Field::Descriptors | Field::DiskFree => self.node,
            Field::Count(BytesReceived | BytesSent) => self.data,
            Field::Count(
                ConnectionCreated | ConnectionClosed | ChannelCreated | ChannelClosed | QueueDeclared | QueueCreated
                | QueueDeleted,
            ) => self.node.or(self.messages),
            Field::Count(_) => self.messages,
        }
    }

    pub(super) fn check_size(&self, objects: usize) -> ApiResult<()> {
        let ranges = [self.lengths, self.messages, self.data, self.node];
        let samples = ranges.into_iter().flatten().map(|range| range.count as usize).max().unwrap_or(0);
        if samples * objects <= MAX_SAMPLES {
            return Ok(());
        }
        Err(ApiError::BadRequest(format!(
            "{samples} samples for each of {objects} objects are more than {MAX_SAMPLES}; ask for a smaller age, a \
             larger incr, or a page"
        )))
    }
}

impl<S: Sync> FromRequestParts<S> for Ranges {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let (Parameters(wanted), now) = (Parameters::<Wanted>::from_request_parts(parts, state).await?, now());
        Ok(Self {
            lengths: Range::new("lengths", wanted.lengths_age, wanted.lengths_incr, now)?,
            messages: Range::new("msg_rates", wanted.msg_rates_age, wanted.msg_rates_incr, now)?,
            data: Range::new("data_rates", wanted.data_rates_age, wanted.data_rates_incr, now)?,
            node: Range::new("node_stats", wanted.node_stats_age, wanted.node_stats_incr, now)?,
        })
    }
}

impl Input for Ranges {
    fn describe(operation: &mut Operation) {
        operation.query::<Wanted>();
    }
}
