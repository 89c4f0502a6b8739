//! The parts of a connection that its channels work on.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use crate::amqp::consume::{Consumer, Patrol, Throttle};
use crate::amqp::handshake::{Abilities, Agreement};
use crate::amqp::operation::Operation;
use crate::amqp::output::Output;
use crate::amqp::publish::Batcher;
use crate::amqp::requests::Requests;
use crate::engine::api::{Delivery, Request, Settlement};
use crate::ids::QueueId;
use crate::ops::Session;
use crate::registry::{Meter, Registration};

/// What the engine sent for a consumer, waiting for room in the output.
pub enum Unsent {
    Delivery { queue: QueueId, consumer: u64, delivery: Delivery },
    End { consumer: u64 },
}

impl Unsent {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Delivery { delivery, .. } => delivery.run.bytes.len(),
            Self::End { .. } => 0,
        }
    }
}

pub struct Shared {
    pub session: Session,
    pub registration: Registration,
    pub meter: Meter,
    pub abilities: Abilities,
    /// All of `frame_max`: like RabbitMQ, forgive clients that forget a frame's overhead.
    pub max_payload: usize,
    pub max_body: usize,
    /// Whether the snapshot that routes the present input was known to be current.
    pub is_topology_current: bool,
    pub output: Output,
    pub batcher: Batcher,
    pub requests: Requests,
    /// To be started, each for a channel.
    pub operations: Vec<(u16, Operation)>,
    pub unsent: VecDeque<Unsent>,
    pub throttle: Throttle,
    /// Messages in the output that need no acknowledgement from the client.
    pub acks_when_written: Vec<(QueueId, Range<u64>)>,
    pub consumer_count: usize,
    pub head_starts_end: Option<Instant>,
    pub patrol: Patrol,
    pub partial_bodies: usize,
    pub uncommitted: usize,
    /// The channels whose commits have publishes left to batch.
    pub committing: VecDeque<u16>,
    last_serial: u64,
}

impl Shared {
    pub fn new(Agreement { session, abilities, tuning, registration }: Agreement) -> Self {
        Self {
            max_body: session.broker().house_rules().max_message_size,
            meter: session.meter(),
            session,
            registration,
            abilities,
            max_payload: tuning.frame_max as usize,
            is_topology_current: false,
            output: Output::new(tuning.frame_max as usize),
            batcher: Batcher::default(),
            requests: Requests::default(),
            operations: Vec::new(),
            unsent: VecDeque::new(),
            throttle: Throttle::default(),
            acks_when_written: Vec::new(),
            consumer_count: 0,
            head_starts_end: None,
            patrol: Patrol::default(),
            partial_bodies: 0,
            uncommitted: 0,
            committing: VecDeque::new(),
            last_serial: 0,
        }
    }

    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn cancel(&mut self, consumer: &Consumer) {
        self.consumer_count -= 1;
        self.requests.push(Request::Cancel { queue: consumer.queue, consumer: consumer.number });
    }

    pub fn give_back(&mut self, queue: QueueId, consumer: Option<u64>, delivery: &Delivery) {
        self.requests.settle(queue, consumer, Settlement::Unseen, delivery.run.ids());
    }

    /// Returns to their queues, and to the caller, the waiting deliveries of the consumers that `chosen` picks.
    pub fn give_back_unsent(&mut self, chosen: impl Fn(u64) -> bool) -> Vec<Delivery> {
        let mut given_back = Vec::new();
        for unsent in std::mem::take(&mut self.unsent) {
            match unsent {
                Unsent::Delivery { queue, consumer, delivery } if chosen(consumer) => {
                    self.give_back(queue, Some(consumer), &delivery);
                    self.throttle.unsent -= delivery.run.bytes.len();
                    given_back.push(delivery);
                }
                other => self.unsent.push_back(other),
            }
        }
        given_back
    }

    pub fn settle_written(&mut self, how: Settlement) {
        for (queue, ids) in self.acks_when_written.drain(..) {
            self.requests.settle(queue, None, how, ids);
        }
    }
}
