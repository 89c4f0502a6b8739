//! One write's worth of publishes, encoded once. Only stamps and routing keys are patched afterwards.

use leveret_protocol::frame::{self, OVERHEAD};
use leveret_protocol::{FieldTable, Method, Properties, RawTable};

use super::args::Exchange;
use super::body::{CHECKSUM_LEN, Pattern, STAMP_LEN, Stamp};
use super::connection::CHANNEL;
use super::plan::Plan;
use super::topology::{KEY_HEADER, Route, TopicKey};

pub struct Batch<'a> {
    bytes: Vec<u8>,
    message_len: usize,
    key_at: usize,
    stamp_at: usize,
    keys: &'a [TopicKey],
}

impl<'a> Batch<'a> {
    pub fn new(plan: &Plan, route: Route<'a>, pattern: &Pattern, frame_max: usize) -> Self {
        let (exchange, routing_key) = (route.exchange.as_bytes(), route.key);
        let mut message = Vec::new();
        Method::BasicPublish { exchange, routing_key, mandatory: false, immediate: false }
            .encode(CHANNEL, &mut message);
        // Only the flags and the end of the frame follow the key.
        let mut key_at = message.len() - 2 - routing_key.len();

        let (body, mut payload_max) = (pattern.bytes(), frame_max - OVERHEAD);
        // The checksum is patched as a whole, so it must not straddle two frames.
        while (1..CHECKSUM_LEN).contains(&(body.len() % payload_max)) {
            payload_max -= 1;
        }
        let header = (plan.exchange == Exchange::Headers).then_some(routing_key);
        frame::encode_content(CHANNEL, &properties(plan, header), body, payload_max + OVERHEAD, &mut message);
        if let Some(key) = header {
            key_at += 1 + memchr::memmem::find(&message[key_at + 1..], key).expect("the header has just been encoded");
        }
        let body_frames_len = body.len() + body.len().div_ceil(payload_max) * OVERHEAD;
        Self {
            bytes: message.repeat((plan.write_size / message.len()).max(1)),
            message_len: message.len(),
            key_at,
            stamp_at: message.len() - body_frames_len + frame::HEAD_LEN,
            keys: route.rotating_keys,
        }
    }

    /// In messages.
    pub fn capacity(&self) -> u64 {
        (self.bytes.len() / self.message_len) as u64
    }

    /// Readies one message for each stamp, and returns how many bytes they take.
    pub fn stamp(&mut self, stamps: impl Iterator<Item = Stamp>) -> usize {
        let checksum_at = self.message_len - 1 - CHECKSUM_LEN;
        let mut len = 0;
        for (message, stamp) in self.bytes.chunks_exact_mut(self.message_len).zip(stamps) {
            message[self.stamp_at..][..STAMP_LEN].copy_from_slice(&stamp.to_bytes());
            message[checksum_at..][..CHECKSUM_LEN].copy_from_slice(&stamp.checksum());
            if self.keys.len() > 1 {
                let key = &self.keys[stamp.sequence as usize % self.keys.len()];
                message[self.key_at..][..key.len()].copy_from_slice(key);
            }
            len += self.message_len;
        }
        len
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// With a `key`, it has the headers that a headers exchange routes by.
pub fn properties(plan: &Plan, key: Option<&[u8]>) -> Vec<u8> {
    let mut headers = FieldTable::new().with("tenant", "example").with("kind", "order.created").with("attempt", 1);
    if let Some(key) = key {
        headers.insert(KEY_HEADER, &*String::from_utf8_lossy(key));
    }
    let headers = headers.to_raw();
    let mut properties = Properties::default();
    if plan.persistent {
        properties.delivery_mode = Some(Properties::PERSISTENT);
    }
    if plan.headers || key.is_some() {
        properties.content_type = Some(b"application/octet-stream");
        properties.message_id = Some(b"6f1c2a9e-4b7d-4e35-9a10-c8d2f3b5e764");
        properties.headers = Some(RawTable(&headers));
    }
    properties.to_bytes()
}

#[cfg(test)]
mod tests {
    use leveret_protocol::{Frame, FrameKind};

    use super::*;
    use crate::perf::topology::Topology;

    #[test]
    fn patched_messages_decode_to_their_stamps_and_keys_wherever_frames_end() {
        const FRAME_MAX: usize = 4096;
        for size in [32, 100].into_iter().chain(FRAME_MAX - 10..FRAME_MAX + 10) {
            let plan = Plan::parse(&format!("--headers --size {size} --exchange topic --bindings 2 --keys 3")).unwrap();
            let (topology, pattern) = (Topology::new(&plan), Pattern::new(size, true));
            let mut batch = Batch::new(&plan, topology.route(0), &pattern, FRAME_MAX);
            let stamps = [4, 5, 6].map(|sequence| Stamp { publisher: 1, sequence, due: 9 });
            let len = batch.stamp(stamps.into_iter());

            let (mut rest, mut keys, mut bodies) = (&batch.bytes()[..len], Vec::new(), Vec::new());
            while let Some((frame, following)) = Frame::parse(rest, FRAME_MAX - OVERHEAD).unwrap() {
                rest = following;
                match (frame.kind, Method::decode(frame.payload)) {
                    (FrameKind::Method, Ok(Method::BasicPublish { routing_key, .. })) => keys.push(routing_key),
                    (FrameKind::Body, _) => bodies.extend_from_slice(frame.payload),
                    (kind, _) => assert_eq!(kind, FrameKind::Header),
                }
            }
            assert_eq!(keys, [b"perf.00001.00000", b"perf.00000.00001", b"perf.00000.00000"]);
            assert_eq!(bodies.chunks(size).map(|body| pattern.inspect(body)).collect::<Vec<_>>(), stamps.map(Some));
        }
    }
}
