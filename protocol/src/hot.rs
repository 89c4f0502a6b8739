//! Shortcuts for the three methods that come with every message. Each agrees with [`Method`], which covers the rest.

use crate::Method;
use crate::frame::{END, FrameHead, FrameKind, HEAD_LEN};
use crate::wire::{put_short_string, short_string};

/// An exchange and a routing key as two short strings, the form in which methods carry them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route<'a>(pub &'a [u8]);

impl<'a> Route<'a> {
    /// Overwrites `buffer`. Each name is cut at 255 bytes.
    #[inline]
    pub fn encode(exchange: &[u8], key: &[u8], buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        put_short_string(exchange, buffer);
        put_short_string(key, buffer);
        Self(buffer)
    }

    /// The exchange and the routing key. What is missing from a malformed route reads as empty.
    #[inline]
    pub fn parts(self) -> (&'a [u8], &'a [u8]) {
        let (rest, exchange) = short_string(self.0).unwrap_or_default();
        (exchange, short_string(rest).unwrap_or_default().1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Publish<'a> {
    pub route: Route<'a>,
    pub mandatory: bool,
    pub immediate: bool,
}

impl<'a> Publish<'a> {
    /// `None` unless the payload is a well-formed `basic.publish`.
    #[inline]
    pub fn decode(payload: &'a [u8]) -> Option<Self> {
        let [0, 60, 0, 40, _, _, route @ .., bits] = payload else { return None };
        let key_at = 1 + usize::from(*route.first()?);
        let whole = route.len() == key_at + 1 + usize::from(*route.get(key_at)?);
        whole.then_some(Self { route: Route(route), mandatory: bits & 1 != 0, immediate: bits & 2 != 0 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ack {
    pub delivery_tag: u64,
    pub multiple: bool,
}

impl Ack {
    /// `None` unless the payload is a well-formed `basic.ack`.
    #[inline]
    pub fn decode(payload: &[u8]) -> Option<Self> {
        let [0, 60, 0, 80, tag @ .., bits] = payload else { return None };
        Some(Self { delivery_tag: u64::from_be_bytes(tag.try_into().ok()?), multiple: bits & 1 != 0 })
    }
}

/// One consumer's `basic.deliver`, encoded as far as it is the same for all its messages.
#[derive(Clone, Debug)]
pub struct DeliverPrefix {
    channel: u16,
    /// The payload up to the delivery tag.
    start: Box<[u8]>,
}

impl DeliverPrefix {
    /// The delivery tag and the `redelivered` flag.
    const STAMP_LEN: usize = 9;

    pub fn new(channel: u16, consumer_tag: &str) -> Self {
        let (consumer_tag, mut frame) = (consumer_tag.as_bytes(), Vec::new());
        Method::BasicDeliver { consumer_tag, delivery_tag: 0, redelivered: false, exchange: b"", routing_key: b"" }
            .encode(channel, &mut frame);
        let empty_route_and_end = 3;
        Self { channel, start: frame[HEAD_LEN..frame.len() - Self::STAMP_LEN - empty_route_and_end].into() }
    }

    /// Appends a whole frame.
    #[inline]
    pub fn encode(&self, delivery_tag: u64, redelivered: bool, route: Route, out: &mut Vec<u8>) {
        let payload_len = self.start.len() + Self::STAMP_LEN + route.0.len();
        let mut stamp = [redelivered.into(); Self::STAMP_LEN];
        stamp[..8].copy_from_slice(&delivery_tag.to_be_bytes());
        out.extend_from_slice(&FrameHead { kind: FrameKind::Method, channel: self.channel, payload_len }.to_bytes());
        out.extend_from_slice(&self.start);
        out.extend_from_slice(&stamp);
        out.extend_from_slice(route.0);
        out.push(END);
    }
}
