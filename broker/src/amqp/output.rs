//! What waits to be written: encoded frames, with large bodies spliced in by reference.
//!
//! It only grows until all of it has been written, and then starts again. Those who fill it stop at a bound, so that
//! moment always comes for a client that reads.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::Bytes;
use leveret_protocol::frame::{self, BASIC_CLASS, FrameHead};
use leveret_protocol::{ContentHeader, FrameKind, Method};

use super::limits::{LARGE, UNREAD_REPLIES, WRITE_SIZE};
use crate::message::Message;

pub struct Output {
    frame_max: usize,
    frames: Vec<u8>,
    /// How much of `frames` has been written.
    written: usize,
    /// Each goes before the byte of `frames` at its offset.
    splices: VecDeque<(usize, Bytes)>,
    spliced_len: usize,
    deliveries_len: usize,
}

impl Output {
    pub fn new(frame_max: usize) -> Self {
        Self { frame_max, frames: Vec::new(), written: 0, splices: VecDeque::new(), spliced_len: 0, deliveries_len: 0 }
    }

    /// For appending whole frames.
    #[inline]
    pub fn frames(&mut self) -> &mut Vec<u8> {
        &mut self.frames
    }

    pub fn method(&mut self, channel: u16, method: Method) {
        method.encode(channel, &mut self.frames);
    }

    /// Appends a message's header and body. `owner` is the buffer that the message lies in, where it has one.
    #[inline]
    pub fn content(&mut self, channel: u16, message: &Message, owner: Option<&Bytes>) {
        let Message { head, body } = *message;
        match owner {
            Some(owner) if body.len() >= LARGE => self.splice_content(channel, head.properties, owner.slice_ref(body)),
            _ => frame::encode_content(channel, head.properties, body, self.frame_max, &mut self.frames),
        }
    }

    fn splice_content(&mut self, channel: u16, properties: &[u8], mut body: Bytes) {
        ContentHeader { class: BASIC_CLASS, body_len: body.len() as u64, properties }.encode(channel, &mut self.frames);
        self.spliced_len += body.len();
        while !body.is_empty() {
            let payload_len = body.len().min(self.frame_max - frame::OVERHEAD);
            self.frames.extend_from_slice(&FrameHead { kind: FrameKind::Body, channel, payload_len }.to_bytes());
            self.splices.push_back((self.frames.len(), body.split_to(payload_len)));
            self.frames.push(frame::END);
        }
    }

    /// Counts what `write` appends as deliveries. Those never stop the socket from being read: a client with one
    /// thread may be unable to read until what it is writing has been taken.
    pub fn deliveries<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.len();
        let result = write(self);
        self.deliveries_len += self.len() - before;
        result
    }

    #[inline]
    fn len(&self) -> usize {
        self.frames.len() + self.spliced_len
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    #[inline]
    pub fn has_room_for_deliveries(&self) -> bool {
        self.len() < WRITE_SIZE
    }

    pub fn has_room_for_replies(&self) -> bool {
        self.len() - self.deliveries_len < UNREAD_REPLIES
    }

    /// What is to be written next, in order.
    pub fn slices(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let mut from = self.written;
        let spliced = self.splices.iter().map(|(at, bytes)| (*at, &bytes[..]));
        spliced
            .chain([(self.frames.len(), &[][..])])
            .flat_map(move |(at, bytes)| [&self.frames[std::mem::replace(&mut from, at)..at], bytes])
            .filter(|slice| !slice.is_empty())
            .map(IoSlice::new)
    }

    pub fn advance(&mut self, mut count: usize) {
        while let Some((at, bytes)) = self.splices.front_mut()
            && count > *at - self.written
        {
            count -= *at - self.written;
            self.written = *at;
            if count < bytes.len() {
                *bytes = bytes.slice(count..);
                return;
            }
            count -= bytes.len();
            self.splices.pop_front();
        }
        self.written += count;
        if self.written == self.frames.len() {
            self.frames.clear();
            *self = Self { frames: std::mem::take(&mut self.frames), ..Self::new(self.frame_max) };
        }
    }

    /// Takes over a spare buffer, unless there is something to write in its own.
    pub fn borrow_buffer(&mut self, spare: &mut Vec<u8>) {
        if self.is_empty() {
            self.frames = std::mem::take(spare);
        }
    }

    /// Gives its buffer up if all is written, so that an idle connection holds none.
    pub fn return_buffer(&mut self, spare: &mut Vec<u8>) {
        if self.is_empty() {
            let buffer = std::mem::take(&mut self.frames);
            if (spare.capacity()..=4 * WRITE_SIZE).contains(&buffer.capacity()) {
                *spare = buffer;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::message::Head;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn partial_writes_of_spliced_bodies_give_the_same_bytes_as_copying(
            sizes in prop::collection::vec(prop_oneof![0..100usize, LARGE..2 * LARGE], 1..5),
            steps in prop::collection::vec(prop_oneof![1..20usize, 4080..4100usize], 0..50),
        ) {
            let source: Bytes = (0..2 * LARGE).map(|n| (n % 251) as u8).collect();
            let (mut output, mut expected, mut written) = (Output::new(4096), Vec::new(), Vec::new());
            for size in sizes {
                let message = Message { head: Head { route: &[], envelope: &[], properties: &[0, 0] }, body: &source[..size] };
                output.content(1, &message, Some(&source));
                frame::encode_content(1, &[0, 0], message.body, 4096, &mut expected);
            }
            for step in steps.into_iter().chain([usize::MAX]) {
                let before = written.len();
                for slice in output.slices() {
                    written.extend_from_slice(&slice[..slice.len().min(step - (written.len() - before))]);
                }
                output.advance(written.len() - before);
            }
            prop_assert!(output.is_empty());
            prop_assert!(written == expected);
        }
    }
}
