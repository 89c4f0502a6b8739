//! One consuming connection: deliveries are checked where they were read, and acknowledged one by one.

use std::mem;

use anyhow::{Context, Result};
use leveret_protocol::{ContentHeader, FieldTable, Frame, FrameKind, Method};

use super::args::QueueType;
use super::body::{Inspection, Pattern, Stamp};
use super::connection::{CHANNEL, Connection};
use super::ledger::{Ledger, Recipient};
use super::meter::{Clock, Meter};
use super::offsets::Offsets;
use super::plan::Plan;

const ACK_LEN: usize = 21;
/// After the frame's head and the method's numbers.
const ACK_TAG_AT: usize = 11;

pub struct Consumer<'a> {
    pub connection: Connection,
    recipient: Recipient,
    assembler: Assembler<'a>,
    /// `None` with auto-ack.
    ack: Option<[u8; ACK_LEN]>,
    outbox: Vec<u8>,
    subscribed: bool,
    last_delivery: u64,
}

impl<'a> Consumer<'a> {
    pub fn connect(recipient: Recipient, plan: &Plan, pattern: &'a Pattern) -> Result<Self> {
        let mut connection = Connection::open(&plan.consume_on, plan.timeout)?;
        let mut ack = None;
        if !plan.auto_ack {
            connection.call(&Method::BasicQos { prefetch_size: 0, prefetch_count: plan.prefetch, global: false })?;
            let mut frame = Vec::new();
            Method::BasicAck { delivery_tag: 0, multiple: false }.encode(CHANNEL, &mut frame);
            ack = Some(frame.try_into().expect("every basic.ack has one length"));
        }
        let assembler = Assembler::new(pattern, (plan.queue_type == QueueType::Stream).then(Offsets::default));
        Ok(Self { connection, recipient, assembler, ack, outbox: Vec::new(), subscribed: false, last_delivery: 0 })
    }

    pub fn subscribe(&mut self, queue: &str) {
        let from_the_start = self.assembler.offsets.iter().map(|_| ("x-stream-offset", "first"));
        subscription(queue, self.ack.is_none(), from_the_start.collect()).encode(CHANNEL, &mut self.outbox);
    }

    pub fn is_subscribed(&self) -> bool {
        self.subscribed
    }

    pub fn has_unwritten(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Whether another turn would do something at once.
    pub fn is_busy(&self) -> bool {
        self.has_unread() || self.connection.is_writable() && self.has_unwritten()
    }

    pub fn has_unread(&self) -> bool {
        self.connection.is_readable()
    }

    /// At most one read.
    pub fn read_deliveries(&mut self, clock: Clock, ledger: &mut Ledger, meter: &mut Meter) -> Result<()> {
        if self.connection.is_readable() && self.connection.read()? {
            self.take_deliveries(clock.now(), ledger, meter)?;
        }
        Ok(())
    }

    /// One write for all that has piled up.
    pub fn write_acks(&mut self) -> Result<()> {
        if self.connection.is_writable() && self.has_unwritten() {
            let written = self.connection.write(&self.outbox)?;
            self.outbox.drain(..written);
        }
        Ok(())
    }

    fn take_deliveries(&mut self, now: u64, ledger: &mut Ledger, meter: &mut Meter) -> Result<()> {
        let delivered = ledger.counts().delivered;
        self.connection.parse(|frame| {
            let Delivery { tag, redelivered, stamp } = match self.assembler.take(frame)? {
                Step::Complete(delivery) => delivery,
                Step::Partial => return Ok(true),
                Step::Unrelated => {
                    let consume_ok = matches!(Method::decode(frame.payload), Ok(Method::BasicConsumeOk { .. }));
                    self.subscribed |= consume_ok;
                    return Ok(consume_ok);
                }
            };
            if ledger.record_delivery(self.recipient, stamp, redelivered)
                && let Some(stamp) = stamp
            {
                meter.latency.record(stamp.due, now);
            }
            if let Some(mut ack) = self.ack {
                ack[ACK_TAG_AT..][..8].copy_from_slice(&tag.to_be_bytes());
                self.outbox.extend_from_slice(&ack);
            }
            Ok(true)
        })?;
        if ledger.counts().delivered > delivered {
            meter.delivery_pauses.record(&mut self.last_delivery, now);
        }
        Ok(())
    }
}

pub fn subscription(queue: &str, no_ack: bool, arguments: FieldTable) -> Method<'_> {
    tagged_subscription(queue, "perf", no_ack, arguments)
}

pub fn tagged_subscription<'a>(
    queue: &'a str,
    consumer_tag: &'a str,
    no_ack: bool,
    arguments: FieldTable,
) -> Method<'a> {
    let (no_local, exclusive, no_wait) = (false, false, false);
    Method::BasicConsume { queue, consumer_tag, no_local, no_ack, exclusive, no_wait, arguments }
}

#[derive(Debug, PartialEq)]
struct Delivery {
    tag: u64,
    redelivered: bool,
    /// `None` if the body is damaged, or a stream's offset is wrong.
    stamp: Option<Stamp>,
}

#[derive(Debug, PartialEq)]
enum Step {
    Partial,
    Complete(Delivery),
    /// The frame is no part of a delivery, or not the part that was due.
    Unrelated,
}

/// Follows the frames of one delivery after another.
struct Assembler<'a> {
    pattern: &'a Pattern,
    expected: FrameKind,
    tag: u64,
    redelivered: bool,
    body_left: u64,
    inspection: Inspection,
    /// Of a stream.
    offsets: Option<Offsets>,
    has_bad_offset: bool,
}

impl<'a> Assembler<'a> {
    fn new(pattern: &'a Pattern, offsets: Option<Offsets>) -> Self {
        let (expected, inspection) = (FrameKind::Method, Inspection::default());
        Self { pattern, expected, tag: 0, redelivered: false, body_left: 0, inspection, offsets, has_bad_offset: false }
    }

    #[inline]
    fn take(&mut self, Frame { kind, payload, .. }: Frame) -> Result<Step> {
        match kind {
            FrameKind::Method if kind == self.expected => {
                let Some(deliver) = decode_deliver(payload) else { return Ok(Step::Unrelated) };
                (self.tag, self.redelivered) = deliver;
                self.expected = FrameKind::Header;
            }
            FrameKind::Header if kind == self.expected => {
                let header = ContentHeader::decode(payload).context("malformed content header")?;
                self.body_left = header.body_len;
                self.has_bad_offset = self.offsets.as_mut().is_some_and(|offsets| !offsets.accept(header.properties));
                if self.body_left == 0 {
                    return Ok(self.complete(None));
                }
                self.expected = FrameKind::Body;
            }
            FrameKind::Body if kind == self.expected => {
                let left = self.body_left.checked_sub(payload.len() as u64);
                self.body_left = left.context("the broker sent a body longer than its header says")?;
                if self.body_left == 0 && self.inspection.is_unstarted() {
                    return Ok(self.complete(self.pattern.inspect(payload)));
                }
                self.inspection.feed(self.pattern, payload);
                if self.body_left == 0 {
                    let stamp = mem::take(&mut self.inspection).finish(self.pattern);
                    return Ok(self.complete(stamp));
                }
            }
            _ => return Ok(Step::Unrelated),
        }
        Ok(Step::Partial)
    }

    #[inline]
    fn complete(&mut self, stamp: Option<Stamp>) -> Step {
        self.expected = FrameKind::Method;
        let stamp = stamp.filter(|_| !self.has_bad_offset);
        Step::Complete(Delivery { tag: self.tag, redelivered: self.redelivered, stamp })
    }
}

/// The tag and the flag of a `basic.deliver`, without the cost of decoding a whole [`Method`].
#[inline]
fn decode_deliver(payload: &[u8]) -> Option<(u64, bool)> {
    let [0, 60, 0, 60, consumer_tag_len, rest @ ..] = payload else { return None };
    let (tag, rest) = rest.get(usize::from(*consumer_tag_len)..)?.split_first_chunk()?;
    Some((u64::from_be_bytes(*tag), rest.first()? & 1 != 0))
}

#[cfg(test)]
mod tests {
    use leveret_protocol::frame;

    use super::*;
    use crate::perf::body::{CHECKSUM_LEN, STAMP_LEN};

    #[test]
    fn deliveries_are_assembled_from_their_frames_and_damage_does_not_spread() {
        let (pattern, stamp) = (Pattern::new(100, false), Stamp { publisher: 0, sequence: 1, due: 2 });
        let sound = [&stamp.to_bytes(), &pattern.bytes()[STAMP_LEN..100 - CHECKSUM_LEN], &stamp.checksum()].concat();
        let (mut wire, mut expected) = (Vec::new(), Vec::new());
        for (tag, len, frame_max) in [(1, 100, 4096), (2, 99, 40), (3, 100, 40), (4, 0, 4096), (5, 100, 4096)] {
            let (redelivered, exchange, routing_key) = (tag == 3, b"", b"q");
            Method::BasicDeliver { consumer_tag: b"perf", delivery_tag: tag, redelivered, exchange, routing_key }
                .encode(CHANNEL, &mut wire);
            frame::encode_content(CHANNEL, &[0, 0], &sound[..len], frame_max, &mut wire);
            expected.push(Step::Complete(Delivery { tag, redelivered, stamp: (len == 100).then_some(stamp) }));
        }

        let (mut assembler, mut rest, mut steps) = (Assembler::new(&pattern, None), &wire[..], Vec::new());
        while let Some((frame, following)) = Frame::parse(rest, 4096).unwrap() {
            rest = following;
            steps.push(assembler.take(frame).unwrap());
        }
        steps.retain(|step| *step != Step::Partial);
        assert_eq!(steps, expected);
    }
}
