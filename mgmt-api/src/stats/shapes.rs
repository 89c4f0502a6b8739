//! Figures in RabbitMQ's shapes.

use leveret_broker::registry::Counter::{self, *};
use schemars::JsonSchema;
use serde::Serialize;

use super::figures::{Figure, Line};
use super::series::{DAY, HOUR, RATE_SPAN, TIERS};
use super::subject::Field;

pub const DELIVERIES: [Counter; 4] = [Deliver, DeliverNoAck, Get, GetNoAck];

pub const RETENTION: Retention = Retention { global: AGES, basic: AGES, detailed: [TIERS[0].0, HOUR] };
const AGES: [u32; 4] = [TIERS[0].0, TIERS[1].0, TIERS[2].0, DAY];

/// The ages, in seconds, at which the resolution of the history falls.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Retention {
    /// Of the totals.
    global: [u32; 4],
    /// Of vhosts, queues and exchanges.
    basic: [u32; 4],
    /// Of connections and channels.
    detailed: [u32; 2],
}

/// How a number changes. The history comes with an age and an increment in the request.
#[derive(Serialize, JsonSchema)]
pub struct Details {
    /// Per second, over the last five.
    rate: f64,
    /// The newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<Vec<Sample>>,
    /// The mean of the samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    avg: Option<f64>,
    /// Per second, from the oldest sample to the newest.
    #[serde(skip_serializing_if = "Option::is_none")]
    avg_rate: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Sample {
    sample: i64,
    /// In milliseconds since 1970.
    timestamp: u64,
}

/// Defines a struct of counts, each with its details, and the method of [`Figure`] that fills it.
macro_rules! counts {
    ($(#[$doc:meta])* $name:ident, $method:ident: $($count:ident, $details:ident = $counters:expr;)*) => {
        $(#[$doc])*
        #[derive(Serialize, JsonSchema)]
        pub struct $name {
            $($count: i64, $details: Details,)*
        }

        impl Figure<'_> {
            fn $method(&self) -> ($name, bool) {
                $(let ($count, $details) = self.measure(&$counters.map(Field::Count));)*
                ($name { $($count, $details,)* }, [$($count),*].iter().any(|&count| count != 0))
            }
        }
    };
}

counts! {
    /// What clients have done. `deliver_get` is the sum of the four kinds of delivery.
    MessageStats, all_messages:
    publish, publish_details = [Publish];
    confirm, confirm_details = [Confirm];
    return_unroutable, return_unroutable_details = [ReturnUnroutable];
    drop_unroutable, drop_unroutable_details = [DropUnroutable];
    deliver, deliver_details = [Deliver];
    deliver_no_ack, deliver_no_ack_details = [DeliverNoAck];
    get, get_details = [Get];
    get_no_ack, get_no_ack_details = [GetNoAck];
    get_empty, get_empty_details = [GetEmpty];
    deliver_get, deliver_get_details = DELIVERIES;
    redeliver, redeliver_details = [Redeliver];
    ack, ack_details = [Ack];
}

counts! {
    /// What clients have done with a queue. `deliver_get` is the sum of the four kinds of delivery.
    QueueStats, queue_messages:
    publish, publish_details = [Publish];
    deliver, deliver_details = [Deliver];
    deliver_no_ack, deliver_no_ack_details = [DeliverNoAck];
    get, get_details = [Get];
    get_no_ack, get_no_ack_details = [GetNoAck];
    get_empty, get_empty_details = [GetEmpty];
    deliver_get, deliver_get_details = DELIVERIES;
    redeliver, redeliver_details = [Redeliver];
    ack, ack_details = [Ack];
}

counts! {
    /// The messages published to an exchange, one for each queue that each of them reached, and those that reached none.
    ExchangeStats, exchange_messages:
    publish_in, publish_in_details = [Publish];
    publish_out, publish_out_details = [Routed];
    unroutable, unroutable_details = [Unroutable];
}

counts! {
    /// Bytes of AMQP after the handshake.
    DataRates, bytes:
    recv_oct, recv_oct_details = [BytesReceived];
    send_oct, send_oct_details = [BytesSent];
}

counts! {
    Churn, comings_and_goings:
    connection_created, connection_created_details = [ConnectionCreated];
    connection_closed, connection_closed_details = [ConnectionClosed];
    channel_created, channel_created_details = [ChannelCreated];
    channel_closed, channel_closed_details = [ChannelClosed];
    queue_declared, queue_declared_details = [QueueDeclared];
    queue_created, queue_created_details = [QueueCreated];
    queue_deleted, queue_deleted_details = [QueueDeleted];
}

#[derive(Serialize, JsonSchema)]
pub struct LengthDetails {
    messages_details: Details,
    messages_ready_details: Details,
    messages_unacknowledged_details: Details,
}

#[derive(Serialize, JsonSchema)]
pub struct UsageDetails {
    mem_used_details: Details,
    fd_used_details: Details,
    disk_free_details: Details,
}

impl Figure<'_> {
    /// `None` if nothing has happened, here and in the next two.
    pub fn message_stats(&self) -> Option<MessageStats> {
        self.if_any(Self::all_messages)
    }

    pub fn queue_stats(&self) -> Option<QueueStats> {
        self.if_any(Self::queue_messages)
    }

    pub fn exchange_stats(&self) -> Option<ExchangeStats> {
        self.if_any(Self::exchange_messages)
    }

    pub fn data_rates(&self) -> DataRates {
        self.bytes().0
    }

    pub fn churn(&self) -> Churn {
        self.comings_and_goings().0
    }

    pub fn lengths(&self) -> LengthDetails {
        LengthDetails {
            messages_details: self.measure(&Field::LENGTHS).1,
            messages_ready_details: self.measure(&[Field::Ready]).1,
            messages_unacknowledged_details: self.measure(&[Field::Unacknowledged]).1,
        }
    }

    pub fn usage(&self) -> UsageDetails {
        UsageDetails {
            mem_used_details: self.measure(&[Field::Memory]).1,
            fd_used_details: self.measure(&[Field::Descriptors]).1,
            disk_free_details: self.measure(&[Field::DiskFree]).1,
        }
    }

    fn if_any<T>(&self, fill: fn(&Self) -> (T, bool)) -> Option<T> {
        let (counts, has_any) = (!self.lines.is_empty()).then(|| fill(self))?;
        has_any.then_some(counts)
    }

    /// The sum of fields that share a range.
    fn measure(&self, fields: &[Field]) -> (i64, Details) {
        let mut sum = Line::still(fields[0], 0);
        self.lines.iter().filter(|line| fields.contains(&line.field)).for_each(|line| sum.add(line));
        let rate = sum.movement as f64 / f64::from(RATE_SPAN);
        let mut details = Details { rate, samples: None, avg: None, avg_rate: None };
        if let Some(range) = self.ranges.of(sum.field) {
            let sample = |(index, time)| Sample { sample: sum.sample(index), timestamp: u64::from(time) * 1000 };
            let samples: Vec<_> = range.times().enumerate().map(sample).collect();
            let steps = samples.len() - 1;
            let growth = sum.sample(0).saturating_sub(sum.sample(steps)) as f64;
            details.avg = Some(samples.iter().map(|it| it.sample as f64).sum::<f64>() / samples.len() as f64);
            details.avg_rate = (steps > 0).then(|| growth / (steps as f64 * f64::from(range.step)));
            details.samples = Some(samples);
        }
        (sum.value, details)
    }
}
