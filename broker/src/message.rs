//! The stored form of messages: the same bytes in memory, in the journal, in segments and between nodes.
//!
//! A message is three little-endian `u32` lengths (of the whole message, its envelope and its properties), the exchange
//! and the routing key as AMQP short strings, the envelope, the properties as the publisher sent them, and the body.
//! The envelope is what the broker notes about a message, as tagged fields; it is empty when there is nothing to note.

use std::ops::Range;

use bytes::Bytes;
pub use leveret_storage::Block as Run;
use serde::{Deserialize, Serialize};

use crate::ids::QueueId;

const LENGTHS: usize = 12;

/// Messages back to back, on their way into one queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub count: u32,
    /// Holds for all of them: a publisher starts a new batch when the delivery mode changes.
    pub persistent: bool,
    /// Some message has an `expiration` or a delay. Otherwise a plain queue need not look at any.
    pub has_deadlines: bool,
    /// They come from another queue, and may be the only copies of messages that have been in this one before.
    pub is_forwarded: bool,
    #[serde(skip)]
    pub bytes: Bytes,
}

/// What the broker notes about a message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    /// How many milliseconds after its arrival in a queue it becomes ready there.
    pub delay: Option<u64>,
    /// The queues that have dead-lettered it since it was published or last rejected. Reaching one again is a cycle.
    pub died_in: Vec<QueueId>,
}

/// Each field is a tag and a little-endian `u64`.
const DELAY: u8 = 1;
const DIED_IN: u8 = 2;

impl Envelope {
    pub fn encode(&self) -> Vec<u8> {
        let (delay, died_in) = (self.delay.map(|delay| (DELAY, delay)), self.died_in.iter().map(|it| (DIED_IN, it.0)));
        delay.into_iter().chain(died_in).flat_map(|(tag, value)| [tag].into_iter().chain(value.to_le_bytes())).collect()
    }

    pub fn decode(bytes: &[u8]) -> Self {
        Self { delay: Self::delay_in(bytes), died_in: Self::fields(bytes, DIED_IN).map(QueueId).collect() }
    }

    pub fn delay_in(bytes: &[u8]) -> Option<u64> {
        Self::fields(bytes, DELAY).next()
    }

    fn fields(bytes: &[u8], wanted: u8) -> impl Iterator<Item = u64> {
        let fields = bytes.as_chunks::<9>().0.iter();
        fields.filter(move |field| field[0] == wanted).map(|&[_, value @ ..]| u64::from_le_bytes(value))
    }
}

/// All of a message but its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head<'a> {
    /// The exchange and the routing key as two short strings, as `basic.publish` and `basic.deliver` have them.
    pub route: &'a [u8],
    pub envelope: &'a [u8],
    /// The property flags and the property list of the content header.
    pub properties: &'a [u8],
}

impl Head<'_> {
    #[inline]
    pub fn stored_len(&self, body_len: usize) -> usize {
        LENGTHS + self.route.len() + self.envelope.len() + self.properties.len() + body_len
    }

    /// Begins a stored message. The caller appends exactly `body_len` bytes.
    #[inline]
    pub fn write(&self, body_len: usize, out: &mut Vec<u8>) {
        let mut lengths = [0; LENGTHS];
        lengths[..4].copy_from_slice(&(self.stored_len(body_len) as u32).to_le_bytes());
        lengths[4..8].copy_from_slice(&(self.envelope.len() as u32).to_le_bytes());
        lengths[8..].copy_from_slice(&(self.properties.len() as u32).to_le_bytes());
        out.extend_from_slice(&lengths);
        out.extend_from_slice(self.route);
        out.extend_from_slice(self.envelope);
        out.extend_from_slice(self.properties);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub head: Head<'a>,
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    /// Reads the first message of `bytes`, and returns it with the bytes that follow.
    #[inline]
    pub fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (message, following) = bytes.split_at_checked(length_at(bytes, 0)?)?;
        let rest = message.get(LENGTHS..)?;
        let key_at = 1 + usize::from(*rest.first()?);
        let (route, rest) = rest.split_at_checked(key_at + 1 + usize::from(*rest.get(key_at)?))?;
        let (envelope, rest) = rest.split_at_checked(length_at(message, 4)?)?;
        let (properties, body) = rest.split_at_checked(length_at(message, 8)?)?;
        Some((Self { head: Head { route, envelope, properties }, body }, following))
    }

    #[inline]
    pub fn stored_len(&self) -> usize {
        self.head.stored_len(self.body.len())
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        self.head.write(self.body.len(), out);
        out.extend_from_slice(self.body);
    }

    pub fn to_stored(&self) -> Bytes {
        let mut stored = Vec::with_capacity(self.stored_len());
        self.write(&mut stored);
        stored.into()
    }
}

pub fn messages(mut bytes: &[u8]) -> impl Iterator<Item = Message<'_>> {
    std::iter::from_fn(move || {
        let (message, following) = Message::split(bytes)?;
        bytes = following;
        Some(message)
    })
}

pub fn body_bytes(bytes: &[u8]) -> u64 {
    messages(bytes).map(|message| message.body.len() as u64).sum()
}

#[inline]
fn length_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// Steps over up to `count` messages from `offset`, stopping early once `max_bytes` are behind. Returns how many it
/// passed and where it stands.
pub fn skip(bytes: &[u8], offset: usize, count: u64, max_bytes: usize) -> (u64, usize) {
    let (mut passed, mut at) = (0, offset);
    while passed < count
        && at - offset < max_bytes
        && let Some(length @ LENGTHS..) = length_at(bytes, at)
    {
        at = (at + length).min(bytes.len());
        passed += 1;
    }
    (passed, at)
}

/// Cuts the given parts, which are in order and inside the run, out of it without copying.
pub fn parts(run: &Run, wanted: impl Iterator<Item = Range<u64>>) -> impl Iterator<Item = Run> {
    let (mut id, mut offset) = (run.first, 0);
    wanted.map(move |ids| {
        let (_, start) = skip(&run.bytes, offset, ids.start - id, usize::MAX);
        let count = ids.end - ids.start;
        let end = if ids.end == run.end() { run.bytes.len() } else { skip(&run.bytes, start, count, usize::MAX).1 };
        (id, offset) = (ids.end, end);
        Run { first: ids.start, count: count as u32, time: run.time, bytes: run.bytes.slice(start..end) }
    })
}
