//! The ways in which a connection and its channels end.

use std::time::Instant;

use leveret_protocol::ReplyCode;
use tracing::{info, warn};

use super::channels::Slot;
use super::{Connection, Farewell, State};
use crate::Error;
use crate::amqp::consume::channel_of;
use crate::amqp::fault::Fault;
use crate::amqp::limits::{CLOSE_OK_WAIT, SETTLE_WAIT};
use crate::amqp::publish::Orphans;
use crate::engine::api::Request;

impl Connection {
    /// `Some` once the connection is over. It holds nothing of the engine's after the next [`Self::flush`].
    pub fn farewell(&self) -> Option<Farewell> {
        if let State::Over(farewell) = self.state { Some(farewell) } else { None }
    }

    pub fn input_ended(&mut self) {
        match self.state {
            State::Open => self.enter(State::Ending(Farewell::Nothing)),
            State::Ending(_) => self.state = State::Ending(Farewell::Nothing),
            _ => self.abandon(),
        }
    }

    /// For when nothing can be said to the client any more.
    pub fn abandon(&mut self) {
        self.end(Farewell::Nothing);
    }

    pub fn force_closed(&mut self, reason: &str) {
        self.closed_by_operator(&format!("broker forced connection closure with reason '{reason}'"));
    }

    pub fn closed_by_operator(&mut self, reason: &str) {
        self.force_closed_with(Error::new(ReplyCode::ConnectionForced, reason));
    }

    pub fn force_closed_with(&mut self, error: Error) {
        if self.state == State::Open {
            self.refuse(&error.into());
        }
    }

    /// What a connection that is over has left waiting for the end of an alarm.
    pub fn take_orphans(&mut self) -> Option<Orphans> {
        self.orphans.take()
    }

    pub(super) fn bequeath(&mut self, requests: Vec<Request>) -> Vec<Request> {
        let withheld = self.withheld.count();
        let (requests, share, counts) = self.withheld.bequeath(requests);
        let dropped = withheld - requests.iter().filter(|request| matches!(request, Request::Publish { .. })).count();
        if dropped > 0 {
            warn!(peer = %self.peer, "dropping unconfirmed publishes of a connection that ended during an alarm");
        }
        if let Some(share) = share {
            let mut meter = self.shared.session.meter();
            meter.put_back(counts);
            self.orphans = Some(Orphans { unanswered: self.unanswered.awaited() - dropped, share, meter });
        }
        requests
    }

    pub(super) fn go_on_closing(&mut self, now: Instant) {
        let (farewell, wait) = match self.state {
            State::Open | State::Over(_) => return,
            State::Refusing => (Farewell::Nothing, CLOSE_OK_WAIT),
            State::Leaving(farewell) => (farewell, SETTLE_WAIT),
            State::Ending(farewell) => {
                for number in self.channels.open_numbers() {
                    if !self.is_parked(number) {
                        self.close_channel(number, Slot::Closing);
                    }
                }
                let idle = self.channels.open_numbers().is_empty();
                // A client takes close-ok to mean that its publishes are in, so it waits out an alarm with them.
                if self.blocked && !self.unanswered.is_empty() && farewell == Farewell::CloseOk {
                    self.closing_deadline = None;
                    return;
                }
                if idle && (self.unanswered.is_empty() || self.blocked) {
                    self.state = State::Leaving(farewell);
                }
                (farewell, SETTLE_WAIT)
            }
        };
        let deadline = *self.closing_deadline.get_or_insert(now + wait);
        match (self.state, self.shared.output.is_empty()) {
            (State::Leaving(_), true) => self.end(farewell),
            (_, true) if deadline <= now => self.end(farewell),
            (_, false) if deadline <= now => self.abandon(),
            _ => {}
        }
    }

    pub(super) fn enter(&mut self, state: State) {
        (self.state, self.closing_deadline) = (state, None);
    }

    pub(super) fn end(&mut self, farewell: Farewell) {
        self.close_all_channels();
        self.enter(State::Over(farewell));
    }

    /// Closes the channel, or the connection if the code asks for that.
    pub(super) fn fail(&mut self, channel: u16, fault: &Fault) {
        if channel == 0 || fault.error.code.closes_connection() {
            warn!(peer = %self.peer, reason = ?fault.to_string(), "closing an AMQP connection");
            return self.refuse(fault);
        }
        info!(peer = %self.peer, channel, reason = ?fault.to_string(), "closing an AMQP channel");
        self.close_channel(channel, Slot::Closing);
        fault.encode(channel, self.shared.output.frames());
    }

    pub(super) fn refuse(&mut self, fault: &Fault) {
        self.close_all_channels();
        if self.state == State::Open {
            fault.encode(0, self.shared.output.frames());
            self.enter(State::Refusing);
        }
    }

    pub(super) fn close_channel(&mut self, number: u16, successor: Slot) {
        if let Slot::Open(mut channel) = self.channels.replace(number, successor) {
            channel.release(&mut self.shared);
            self.shared.committing.retain(|other| *other != number);
            self.shared.throttle.forget(|consumer| channel_of(consumer) == number);
            self.shared.give_back_unsent(|consumer| channel_of(consumer) == number);
        }
    }

    pub(super) fn close_all_channels(&mut self) {
        for number in self.channels.open_numbers() {
            self.close_channel(number, Slot::Closing);
        }
        self.shared.give_back_unsent(|_| true);
        self.shared.operations.clear();
        self.parked.clear();
        self.parked_len = 0;
    }
}
