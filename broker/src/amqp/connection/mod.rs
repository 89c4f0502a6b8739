//! One connection after its handshake.
//!
//! In each wake-up its driver feeds it events and bytes, calls [`Connection::flush`], and sends the requests that it
//! returns before writing the replies that they stand behind.

mod channels;
mod closing;
mod events;
mod frames;
mod shared;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Instant;

use bytes::BytesMut;
use leveret_protocol::{Method, frame};
pub use shared::Shared;
use tracing::warn;

use self::channels::Channels;
use super::consume::channel_of;
use super::handshake::Agreement;
use super::heartbeat::Heartbeat;
use super::limits::PARKED_FRAMES;
use super::operation::Operation;
use super::output::Output;
use super::publish::{Orphans, Shelter, Unanswered, Withheld};
use crate::engine::api::{Request, Settlement};
use crate::ops::Session;
use crate::registry::{About, Counter};
use crate::runtime::Conditions;

pub struct Connection {
    peer: SocketAddr,
    shared: Shared,
    state: State,
    /// When a closing connection stops waiting.
    closing_deadline: Option<Instant>,
    heartbeat: Heartbeat,
    channel_max: u16,
    channels: Channels,
    /// Whole frames, of the channels that were waiting when they came.
    parked: BTreeMap<u16, BytesMut>,
    parked_len: usize,
    streamed: Option<frames::StreamedBody>,
    /// Parsing stopped at a bound, so the rest of the input must be offered again before more is read.
    has_unparsed_input: bool,
    unanswered: Unanswered,
    withheld: Withheld,
    orphans: Option<Orphans>,
    /// Why publishers are blocked, while they are.
    alarm: Option<&'static str>,
    blocked: bool,
    /// It has been let store something bulky during an alarm, and is not read from until that ends.
    is_muted: bool,
}

const LOW_ON_MEMORY: &str = "low on memory";

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    /// The client has said its last word, and what it asked for before is being finished.
    Ending(Farewell),
    /// The broker has sent `connection.close`, and waits for the answer.
    Refusing,
    /// What is left in the output is being written.
    Leaving(Farewell),
    Over(Farewell),
}

/// What remains to be done with the socket of a connection that is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Farewell {
    Nothing,
    CloseOk,
    /// The client may still be sending, and a reset could destroy the reason that it has yet to read.
    Linger,
}

impl Connection {
    pub fn new(peer: SocketAddr, agreement: Agreement, shelter: Shelter, now: Instant) -> Self {
        Self {
            peer,
            state: State::Open,
            closing_deadline: None,
            heartbeat: Heartbeat::new(agreement.tuning.heartbeat, now),
            channel_max: agreement.tuning.channel_max,
            channels: Channels::default(),
            parked: BTreeMap::new(),
            parked_len: 0,
            streamed: None,
            has_unparsed_input: false,
            unanswered: Unanswered::default(),
            withheld: Withheld::new(shelter),
            orphans: None,
            alarm: None,
            blocked: false,
            is_muted: false,
            shared: Shared::new(agreement),
        }
    }

    pub fn session(&self) -> &Session {
        &self.shared.session
    }

    pub fn output(&mut self) -> &mut Output {
        &mut self.shared.output
    }

    pub fn set_conditions(&mut self, conditions: &Conditions) {
        let reason = match (conditions.disk_alarms.is_empty(), conditions.memory_alarms.is_empty()) {
            (true, _) => LOW_ON_MEMORY,
            (false, true) => "low on disk",
            (false, false) => "low on disk & memory",
        };
        self.alarm = conditions.blocks_publishers().then_some(reason);
        self.is_muted &= self.alarm.is_some();
    }

    pub fn has_unparsed_input(&self) -> bool {
        self.has_unparsed_input
    }

    fn has_room_for_publishes(&self) -> bool {
        self.unanswered.has_room() && !self.shared.batcher.is_full()
    }

    pub fn wants_input(&self) -> bool {
        match self.state {
            State::Open => {
                self.has_room_for_publishes()
                    && !self.is_muted
                    && self.parked_len < PARKED_FRAMES
                    && self.shared.output.has_room_for_replies()
            }
            State::Refusing | State::Ending(Farewell::CloseOk) => true,
            _ => false,
        }
    }

    /// Whether another wake-up would get something done without any news.
    pub fn has_work(&self) -> bool {
        let Shared { output, unsent, acks_when_written, .. } = &self.shared;
        (output.is_empty() && (!acks_when_written.is_empty() || matches!(self.state, State::Leaving(_))))
            || (output.has_room_for_deliveries() && !unsent.is_empty())
            || self.resumable_channel().is_some()
            || (self.has_unparsed_input && self.wants_input())
            || (!self.shared.committing.is_empty() && self.has_room_for_publishes())
    }

    pub fn heard(&mut self, count: usize, now: Instant) {
        self.heartbeat.heard(now);
        self.shared.meter.add(About::Client, Counter::BytesReceived, count as u64);
    }

    pub fn wrote(&mut self, count: usize, now: Instant) {
        self.heartbeat.wrote(now);
        self.shared.meter.add(About::Client, Counter::BytesSent, count as u64);
        self.shared.output.advance(count);
    }

    /// The last step of a wake-up, so that no reply waits for it.
    pub fn report_counts(&mut self) {
        self.shared.meter.flush();
    }

    /// Acts on all that this wake-up brought, and returns what the engine must be told.
    pub fn flush(&mut self, now: Instant) -> Vec<Request> {
        self.go_on_committing();
        let has_published = !self.shared.batcher.is_empty();
        self.seal_batches();
        self.flush_channels(now);
        self.set_blocked(self.alarm.filter(|_| self.blocked || !self.unanswered.is_empty()));
        // A large message or transaction may be the alarm's cause, and can only leave memory by being stored.
        let is_bulky = self.alarm == Some(LOW_ON_MEMORY) && self.unanswered.is_bulky();
        self.is_muted |= is_bulky;
        self.keep_time(now);
        self.go_on_closing(now);
        if self.shared.output.is_empty() {
            self.shared.settle_written(Settlement::Ack);
        } else if self.farewell().is_some() {
            self.shared.settle_written(Settlement::Requeue);
        }
        let requests = self.shared.requests.take();
        if self.alarm.is_none() || self.withheld.count() == 0 || is_bulky {
            self.shared.meter.put_back(self.withheld.take_counts());
            return self.withheld.release(requests);
        }
        if has_published {
            self.withheld.keep_counts(self.shared.meter.take_publishes());
        }
        if self.farewell().is_some() { self.bequeath(requests) } else { self.withheld.let_pass(requests) }
    }

    /// To be started after the requests from [`Self::flush`] have been sent.
    pub fn take_operations(&mut self) -> Vec<(u16, Operation)> {
        std::mem::take(&mut self.shared.operations)
    }

    /// When [`Self::flush`] must be called at the latest.
    pub fn deadline(&self) -> Option<Instant> {
        let Self { heartbeat, shared, closing_deadline, .. } = self;
        [
            heartbeat.send_at(),
            heartbeat.give_up_at(),
            *closing_deadline,
            shared.head_starts_end,
            shared.patrol.due,
            shared.throttle.deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn go_on_committing(&mut self) {
        while let Some(&number) = self.shared.committing.front()
            && self.has_room_for_publishes()
            && self.channels.touch(number).is_none_or(|channel| channel.go_on_committing(&mut self.shared))
        {
            self.shared.committing.pop_front();
        }
    }

    fn seal_batches(&mut self) {
        if self.shared.batcher.is_empty() {
            return;
        }
        for sealed in self.shared.batcher.seal() {
            if let Some(channel) = self.channels.touch(sealed.sender.channel).filter(|it| it.id == sealed.sender) {
                channel.batch_sealed(&sealed.tags);
            }
            for &queue in &sealed.queues {
                self.shared.meter.add(About::Queue(queue), Counter::Publish, sealed.batch.count.into());
            }
            self.unanswered.add(sealed, &mut self.withheld);
        }
    }

    fn flush_channels(&mut self, now: Instant) {
        if self.shared.head_starts_end.take_if(|end| *end <= now).is_some() {
            for number in self.channels.open_numbers() {
                if let Some(channel) = self.channels.touch(number) {
                    channel.end_head_start();
                }
            }
        }
        if self.shared.patrol.due.take_if(|due| *due <= now).is_some() {
            let topology = self.shared.session.broker().topology();
            for number in self.channels.open_numbers() {
                if let Some(channel) = self.channels.touch(number) {
                    channel.check_acknowledgements(&mut self.shared, &topology, now);
                }
            }
        }
        while let Some(consumer) = self.shared.throttle.next_turn(now) {
            if let Some(channel) = self.channels.touch(channel_of(consumer)) {
                channel.unpause(consumer);
            }
        }
        while let Some(channel) = self.channels.next_touched() {
            let number = channel.id.channel;
            if let Err(fault) = channel.flush(&mut self.shared, now) {
                self.fail(number, &fault);
            }
        }
    }

    fn set_blocked(&mut self, reason: Option<&str>) {
        if std::mem::replace(&mut self.blocked, reason.is_some()) == reason.is_some() {
            return;
        }
        self.shared.registration.set_blocked(self.blocked);
        if self.shared.abilities.hears_of_blocking && self.state == State::Open {
            let notice = reason.map_or(Method::ConnectionUnblocked, |reason| Method::ConnectionBlocked { reason });
            self.shared.output.method(0, notice);
        }
    }

    fn keep_time(&mut self, now: Instant) {
        self.heartbeat.set_listening(self.wants_input(), now);
        let jammed = self.state == State::Open && !self.shared.output.has_room_for_replies();
        self.heartbeat.set_jammed(jammed, now);
        if self.heartbeat.give_up_at().is_some_and(|at| at <= now) {
            let reason = if jammed { "it does not read its replies" } else { "missed heartbeats" };
            warn!(peer = %self.peer, "closing an AMQP connection: {reason}");
            self.abandon();
        } else if self.heartbeat.send_at().is_some_and(|at| at <= now) {
            self.heartbeat.sent(now);
            if self.shared.output.is_empty() {
                self.shared.output.frames().extend_from_slice(&frame::HEARTBEAT);
            }
        }
    }
}
