//! Frames: a kind, a channel, a length, a payload and an end marker.

use bytes::BufMut;

use crate::wire::{DecodeError, fixed, put_with_length};

/// The bytes before a frame's payload.
pub const HEAD_LEN: usize = 7;
/// All the bytes around a payload. A negotiated `frame_max` includes them.
pub const OVERHEAD: usize = HEAD_LEN + 1;
pub const END: u8 = 0xCE;
pub const HEARTBEAT: [u8; OVERHEAD] = [FrameKind::Heartbeat as u8, 0, 0, 0, 0, 0, 0, END];
/// The only class whose methods carry content.
pub const BASIC_CLASS: u16 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("unknown frame type {0}")]
    UnknownKind(u8),
    #[error("frame size ({size}) exceeds maximum frame size ({max})")]
    TooLarge { size: usize, max: usize },
    #[error("invalid frame end marker {0:#04x}")]
    BadEnd(u8),
}

/// The start of a frame, which can be judged before its payload has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameHead {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload_len: usize,
}

impl FrameHead {
    /// `None` until [`HEAD_LEN`] bytes are there.
    #[inline]
    pub fn parse(input: &[u8], max_payload: usize) -> Result<Option<Self>, FrameError> {
        let Some(&[kind, c0, c1, l0, l1, l2, l3]) = input.first_chunk() else { return Ok(None) };
        let kind = match kind {
            1 => FrameKind::Method,
            2 => FrameKind::Header,
            3 => FrameKind::Body,
            8 => FrameKind::Heartbeat,
            other => return Err(FrameError::UnknownKind(other)),
        };
        let payload_len = u32::from_be_bytes([l0, l1, l2, l3]) as usize;
        if payload_len > max_payload {
            return Err(FrameError::TooLarge { size: payload_len, max: max_payload });
        }
        Ok(Some(Self { kind, channel: u16::from_be_bytes([c0, c1]), payload_len }))
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; HEAD_LEN] {
        let [c0, c1] = self.channel.to_be_bytes();
        let [l0, l1, l2, l3] = (self.payload_len as u32).to_be_bytes();
        [self.kind as u8, c0, c1, l0, l1, l2, l3]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The first frame of `input` and the bytes after it, or `None` until all of it is there.
    #[inline]
    pub fn parse(input: &'a [u8], max_payload: usize) -> Result<Option<(Self, &'a [u8])>, FrameError> {
        let Some(FrameHead { kind, channel, payload_len }) = FrameHead::parse(input, max_payload)? else {
            return Ok(None);
        };
        match input[HEAD_LEN..].split_at_checked(payload_len) {
            Some((payload, [END, rest @ ..])) => Ok(Some((Self { kind, channel, payload }, rest))),
            Some((_, [other, ..])) => Err(FrameError::BadEnd(*other)),
            _ => Ok(None),
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        let head = FrameHead { kind: self.kind, channel: self.channel, payload_len: self.payload.len() };
        out.extend_from_slice(&head.to_bytes());
        out.extend_from_slice(self.payload);
        out.push(END);
    }
}

/// Frames whatever `payload` writes.
#[inline]
pub(crate) fn put_frame(kind: FrameKind, channel: u16, out: &mut Vec<u8>, payload: impl FnOnce(&mut Vec<u8>)) {
    out.push(kind as u8);
    out.put_u16(channel);
    put_with_length(out, payload);
    out.push(END);
}

/// The payload of the frame between a method and its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    pub class: u16,
    pub body_len: u64,
    /// The flags and the list, for [`Properties`](crate::Properties).
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    /// The class, an unused weight and the body's length.
    const FIXED_LEN: usize = 12;

    #[inline]
    pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let (properties, [high, low, _, _, body_len @ ..]) = fixed::<12>(payload)?;
        let (class, body_len) = (u16::from_be_bytes([high, low]), u64::from_be_bytes(body_len));
        Ok(Self { class, body_len, properties })
    }

    /// Appends a whole frame.
    #[inline]
    pub fn encode(&self, channel: u16, out: &mut Vec<u8>) {
        let head = FrameHead { kind: FrameKind::Header, channel, payload_len: Self::FIXED_LEN + self.properties.len() };
        let mut start = [0; HEAD_LEN + Self::FIXED_LEN];
        start[..HEAD_LEN].copy_from_slice(&head.to_bytes());
        start[HEAD_LEN..][..2].copy_from_slice(&self.class.to_be_bytes());
        start[HEAD_LEN + 4..].copy_from_slice(&self.body_len.to_be_bytes());
        out.extend_from_slice(&start);
        out.extend_from_slice(self.properties);
        out.push(END);
    }
}

/// Appends the header frame and the body frames that follow `basic.publish`, `basic.deliver` and their like.
#[inline]
pub fn encode_content(channel: u16, properties: &[u8], body: &[u8], frame_max: usize, out: &mut Vec<u8>) {
    ContentHeader { class: BASIC_CLASS, body_len: body.len() as u64, properties }.encode(channel, out);
    for payload in body.chunks(frame_max.saturating_sub(OVERHEAD).max(1)) {
        Frame { kind: FrameKind::Body, channel, payload }.encode(out);
    }
}
