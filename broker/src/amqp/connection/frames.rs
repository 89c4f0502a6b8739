//! What a connection does with the bytes that it reads.

use std::sync::Arc;

use bytes::Buf;
use leveret_protocol::frame::{END, FrameHead, HEAD_LEN, OVERHEAD};
use leveret_protocol::hot::{Ack, Publish};
use leveret_protocol::{Frame, FrameError, FrameKind, Method, MethodId, ReplyCode};

use super::channels::Slot;
use super::{Connection, Farewell, State};
use crate::Broker;
use crate::amqp::channel::Channel;
use crate::amqp::fault::Fault;
use crate::amqp::limits::LARGE;
use crate::amqp::publish::Sender;
use crate::engine::api::Settlement;
use crate::meta::Topology;
use crate::ops::Routes;

/// A large body frame that goes into its message as it arrives.
#[derive(Clone, Copy)]
pub struct StreamedBody {
    channel: u16,
    /// Of the payload. The end marker follows.
    missing: usize,
}

impl Connection {
    /// Handles all of `input` that can be handled, and returns the rest, which must be offered again with what follows.
    pub fn receive<'a>(&mut self, mut input: &'a [u8], broker: &Broker) -> &'a [u8] {
        let topology = self.snapshot(broker);
        self.has_unparsed_input = false;
        match self.frames(&mut input, &mut Routes::new(&topology)) {
            Ok(()) if matches!(self.state, State::Open | State::Refusing) => return input,
            Ok(()) => {}
            Err(error) => {
                // There is no telling where the next frame begins, so an answer to the close cannot be awaited.
                self.fail(0, &error.into());
                self.enter(State::Leaving(Farewell::Linger));
            }
        }
        &[]
    }

    /// Asks first: a node that catches up between the two steps would otherwise vouch for a stale snapshot.
    fn snapshot(&mut self, broker: &Broker) -> Arc<Topology> {
        self.shared.is_topology_current = broker.is_topology_current();
        broker.topology()
    }

    fn frames(&mut self, input: &mut &[u8], routes: &mut Routes) -> Result<(), FrameError> {
        while matches!(self.state, State::Open | State::Refusing) {
            if let Some(streamed) = self.streamed {
                if !self.go_on_streaming(streamed, input, routes)? {
                    break;
                }
            } else if self.shared.batcher.is_full() {
                self.has_unparsed_input = true;
                break;
            } else if let Some((frame, rest)) = Frame::parse(input, self.shared.max_payload)? {
                let whole = &input[..OVERHEAD + frame.payload.len()];
                *input = rest;
                if self.is_parked(frame.channel) {
                    self.parked.entry(frame.channel).or_default().extend_from_slice(whole);
                    self.parked_len += whole.len();
                } else {
                    self.frame(frame, input, routes);
                }
            } else if !self.start_streaming(input)? {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn is_parked(&self, channel: u16) -> bool {
        self.channels.is_waiting(channel) || (!self.parked.is_empty() && self.parked.contains_key(&channel))
    }

    pub(super) fn resumable_channel(&self) -> Option<u16> {
        let channel = self.parked.keys().copied().find(|&channel| !self.channels.is_waiting(channel))?;
        (self.shared.output.has_room_for_replies() && self.has_room_for_publishes()).then_some(channel)
    }

    /// Handles the frames of channels that have stopped waiting.
    pub fn resume(&mut self, broker: &Broker) {
        while let Some(channel) = self.resumable_channel()
            && let Some(mut frames) = self.parked.remove(&channel)
        {
            let topology = self.snapshot(broker);
            let (routes, mut input) = (&mut Routes::new(&topology), &frames[..]);
            self.parked_len -= frames.len();
            while !self.channels.is_waiting(channel)
                && !self.shared.batcher.is_full()
                && let Ok(Some((frame, rest))) = Frame::parse(input, self.shared.max_payload)
            {
                input = rest;
                self.frame(frame, &mut input, routes);
            }
            if !input.is_empty() {
                frames.advance(frames.len() - input.len());
                self.parked_len += frames.len();
                self.parked.insert(channel, frames);
            }
        }
    }

    fn start_streaming(&mut self, input: &mut &[u8]) -> Result<bool, FrameError> {
        if let Some(FrameHead { kind: FrameKind::Body, channel, payload_len }) =
            FrameHead::parse(input, self.shared.max_payload)?
            && payload_len >= LARGE
            && !self.is_parked(channel)
            && self.channels.touch(channel).and_then(|channel| channel.room_in_body(payload_len)).is_some()
        {
            self.streamed = Some(StreamedBody { channel, missing: payload_len });
            input.advance(HEAD_LEN);
        }
        Ok(self.streamed.is_some())
    }

    /// Returns whether the frame has ended.
    fn go_on_streaming(
        &mut self,
        streamed: StreamedBody,
        input: &mut &[u8],
        routes: &mut Routes,
    ) -> Result<bool, FrameError> {
        let StreamedBody { channel, missing } = streamed;
        let (part, rest) = input.split_at(missing.min(input.len()));
        if let Some(body) = self.channels.touch(channel).and_then(|channel| channel.room_in_body(part.len())) {
            body.extend_from_slice(part);
        }
        self.body_grew(part.len());
        *input = rest;
        match input.split_off_first() {
            None => return Ok(false),
            Some(&END) => self.streamed = None,
            Some(&other) => return Err(FrameError::BadEnd(other)),
        }
        self.on_channel(channel, |channel, shared| channel.finish_assembly(shared, routes, input.len()));
        Ok(true)
    }

    /// The body that the next bytes from the socket belong to, and how many, if that is worth a read of their own.
    /// It has spare capacity for [`OVERHEAD`] bytes more. Report what stays in it to [`Self::body_grew`].
    pub fn body_to_read_into(&mut self) -> Option<(&mut Vec<u8>, usize)> {
        let StreamedBody { channel, missing } = self.streamed.filter(|streamed| streamed.missing >= LARGE)?;
        Some((self.channels.touch(channel)?.room_in_body(missing)?, missing))
    }

    pub fn body_grew(&mut self, count: usize) {
        if let Some(streamed) = &mut self.streamed {
            streamed.missing -= count;
        }
    }

    #[inline]
    fn frame(&mut self, frame: Frame, rest: &mut &[u8], routes: &mut Routes) {
        let shared = &mut self.shared;
        let result = match self.channels.touch(frame.channel) {
            Some(channel) if channel.is_assembling() => {
                channel.assemble(shared, frame).and_then(|()| channel.finish_assembly(shared, routes, rest.len()))
            }
            Some(channel) if frame.kind == FrameKind::Method => {
                if let Some(publish) = Publish::decode(frame.payload) {
                    channel.publish(shared, routes, publish, rest)
                } else if let Some(Ack { delivery_tag, multiple }) = Ack::decode(frame.payload) {
                    let result = channel.settle(shared, delivery_tag, multiple, Settlement::Ack);
                    result.map_err(|fault| fault.during(MethodId::of_payload(frame.payload).unwrap_or_default()))
                } else {
                    self.rare_frame(frame)
                }
            }
            _ => self.rare_frame(frame),
        };
        if let Err(fault) = result {
            self.fail(frame.channel, &fault);
        }
    }

    #[inline(never)]
    fn rare_frame(&mut self, Frame { kind, channel, payload }: Frame) -> Result<(), Fault> {
        let method = (kind == FrameKind::Method).then(|| Method::decode(payload));
        if self.state == State::Refusing || matches!(self.channels.slot(channel), Slot::Closing) {
            if let Some(Ok(method)) = method {
                self.method_while_closing(channel, &method);
            }
            return Ok(());
        }
        let method = match method {
            Some(method) => method.map_err(|error| Fault::undecodable(payload, error))?,
            None if (kind, channel) == (FrameKind::Heartbeat, 0) => return Ok(()),
            None => {
                return Err(Fault::new(
                    ReplyCode::UnexpectedFrame,
                    "expected method frame, got non method frame instead",
                ));
            }
        };
        let id = method.id();
        let result = if channel == 0 { self.connection_method(&method) } else { self.channel_method(channel, method) };
        result.map_err(|fault| fault.during(id))
    }

    fn method_while_closing(&mut self, channel: u16, method: &Method) {
        match (self.state, channel, method) {
            (State::Refusing, 0, Method::ConnectionCloseOk) => self.enter(State::Leaving(Farewell::Nothing)),
            (State::Refusing, 0, Method::ConnectionClose { .. }) => self.enter(State::Leaving(Farewell::CloseOk)),
            (State::Open, _, Method::ChannelCloseOk) => self.close_channel(channel, Slot::Free),
            (State::Open, _, Method::ChannelClose { .. }) => self.agree_to_close(channel),
            _ => {}
        }
    }

    fn connection_method(&mut self, method: &Method) -> Result<(), Fault> {
        match method {
            Method::ConnectionClose { .. } => self.enter(State::Ending(Farewell::CloseOk)),
            // A password does not expire, so there is nothing to renew.
            Method::ConnectionUpdateSecret { .. } => self.shared.output.method(0, Method::ConnectionUpdateSecretOk),
            _ => return Err(Fault::new(ReplyCode::ChannelError, "unexpected method in connection state running")),
        }
        Ok(())
    }

    fn channel_method(&mut self, number: u16, method: Method) -> Result<(), Fault> {
        let (max, in_use) = (self.channel_max, self.channels.in_use());
        match (self.channels.touch(number), method) {
            (None, Method::ChannelOpen) if in_use >= max.into() => {
                let text =
                    format!("number of channels opened ({in_use}) has reached the negotiated channel_max ({max})");
                return Err(Fault::new(ReplyCode::NotAllowed, text));
            }
            (None, Method::ChannelOpen) => {
                self.shared.session.check_channel_limit()?;
                let id = Sender { channel: number, serial: self.shared.next_serial() };
                let channel = Channel::new(id, self.shared.registration.open_channel(number));
                self.channels.replace(number, Slot::Open(Box::new(channel)));
                self.shared.output.method(number, Method::ChannelOpenOk);
            }
            // When both sides close at once, the client's close has freed the channel before this comes.
            (None, Method::ChannelCloseOk) => {}
            (None, _) => return Err(Fault::new(ReplyCode::ChannelError, "expected 'channel.open'")),
            (Some(_), Method::ChannelOpen) => {
                return Err(Fault::new(ReplyCode::ChannelError, "second 'channel.open' seen"));
            }
            (Some(_), Method::ChannelClose { .. }) => self.agree_to_close(number),
            (Some(channel), method) => channel.method(&mut self.shared, method)?,
        }
        Ok(())
    }

    fn agree_to_close(&mut self, channel: u16) {
        self.close_channel(channel, Slot::Free);
        self.shared.output.method(channel, Method::ChannelCloseOk);
    }
}
