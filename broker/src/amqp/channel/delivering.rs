//! A channel's deliveries and gets, from the engine's runs to frames, and the acknowledgements that settle them.

use bytes::Buf;
use leveret_protocol::hot::Route;
use leveret_protocol::{Method, MethodId, ReplyCode};

use super::{Channel, Waiting};
use crate::amqp::connection::Shared;
use crate::amqp::consume::{Consumers, Held};
use crate::amqp::fault::Fault;
use crate::amqp::operation::{queue_name, wire_count};
use crate::engine::api::{Delivery, QueueError, Request, Settlement};
use crate::ids::QueueId;
use crate::message::{Head, Message};
use crate::registry::{About, ChannelCounts, Counter};
use crate::stream::OffsetStamp;

impl Channel {
    /// Returns false if the delivery must go back to its queue.
    pub fn admit(&mut self, shared: &mut Shared, number: u64, delivery: &Delivery) -> bool {
        self.consumers.admit(number, &delivery.run, &mut shared.throttle)
    }

    /// Turns messages from the front of `delivery` into frames, and removes them from it. Returns false if the rest
    /// must go back to the queue, because the consumer is gone or its prefetch has shrunk since the engine sent them.
    pub fn deliver(&mut self, shared: &mut Shared, number: u64, delivery: &mut Delivery) -> bool {
        let Some((consumer, room)) = self.consumers.with_room(number) else { return false };
        let Delivery { run, redelivered } = delivery;
        let (first_tag, wanted) = (self.last_delivery_tag + 1, room.min(run.count.into()));
        let (count, bytes) = shared.output.deliveries(|output| {
            let (mut count, mut rest, mut stamp) = (0, &run.bytes[..], OffsetStamp::default());
            while count < wanted && output.has_room_for_deliveries() {
                let (message, following) = Message::split(rest).expect("a run holds as many messages as it counts");
                consumer.prefix.encode(first_tag + count, *redelivered, Route(message.head.route), output.frames());
                let Message { head, body } = message;
                let properties =
                    if consumer.is_reader { stamp.apply(head.properties, run.first + count) } else { head.properties };
                output.content(self.id.channel, &Message { head: Head { properties, ..head }, body }, Some(&run.bytes));
                (count, rest) = (count + 1, following);
            }
            (count, run.bytes.len() - rest.len())
        });
        if count > 0 {
            let held = Held { first_tag, first_id: run.first, count, queue: consumer.queue, consumer: Some(number) };
            self.hand_over(shared, held, consumer.no_ack, *redelivered);
            self.consumers.sent(number, count, bytes);
            (run.first, run.count) = (run.first + count, run.count - count as u32);
            run.bytes.advance(bytes);
        }
        run.count == 0 || count < room
    }

    pub fn gave_back(&mut self, number: u64, delivery: &Delivery) {
        self.consumers.gave_back(number, &delivery.run);
    }

    pub fn unpause(&mut self, number: u64) {
        self.consumers.unpause(number);
    }

    pub fn end_head_start(&mut self) {
        self.consumers.end_head_start();
    }

    fn hand_over(&mut self, shared: &mut Shared, held: Held, no_ack: bool, redelivered: bool) {
        let counter = match (held.consumer, no_ack) {
            (Some(_), false) => Counter::Deliver,
            (Some(_), true) => Counter::DeliverNoAck,
            (None, false) => Counter::Get,
            (None, true) => Counter::GetNoAck,
        };
        count(&mut self.counts, shared, held.queue, counter, held.count);
        if redelivered {
            count(&mut self.counts, shared, held.queue, Counter::Redeliver, held.count);
        }
        self.last_delivery_tag += held.count;
        if no_ack {
            shared.acks_when_written.push((held.queue, held.ids()));
        } else {
            self.unacked.insert(held);
        }
    }

    pub(super) fn get(
        &mut self,
        shared: &mut Shared,
        method: MethodId,
        queue: &str,
        no_ack: bool,
    ) -> Result<(), Fault> {
        let queue = shared.session.queue_to_read(&queue_name(queue, &self.last_queue)?)?;
        queue.refuse_if_stream("basic.get")?;
        shared.requests.push(Request::Get { queue: queue.id, ticket: self.id.channel.into() });
        self.waiting = Some(Waiting::Get { method, queue, no_ack });
        Ok(())
    }

    pub fn got(
        &mut self,
        shared: &mut Shared,
        from: QueueId,
        result: Result<Option<(Delivery, u64)>, QueueError>,
    ) -> Result<(), Fault> {
        let Some(Waiting::Get { method, queue, no_ack }) = self.waiting.take() else { return Ok(()) };
        let result = result.map_err(|cause| Fault::from(shared.session.queue_error(&queue, cause)).during(method))?;
        let Some((Delivery { run, redelivered }, ready)) = result else {
            count(&mut self.counts, shared, from, Counter::GetEmpty, 1);
            self.reply(shared, Method::BasicGetEmpty);
            return Ok(());
        };
        let (message, _) = Message::split(&run.bytes).expect("a run holds as many messages as it counts");
        let (exchange, routing_key) = Route(message.head.route).parts();
        let (delivery_tag, message_count) = (self.last_delivery_tag + 1, wire_count(ready));
        self.reply(shared, Method::BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count });
        shared.output.content(self.id.channel, &message, Some(&run.bytes));
        let held = Held { first_tag: delivery_tag, first_id: run.first, count: 1, queue: from, consumer: None };
        self.hand_over(shared, held, no_ack, redelivered);
        Ok(())
    }

    #[inline]
    pub fn settle(&mut self, shared: &mut Shared, tag: u64, multiple: bool, how: Settlement) -> Result<(), Fault> {
        let known = self.unacked.take(tag, multiple, |held| match &mut self.transaction {
            Some(transaction) => transaction.settlements.push((held, how)),
            None => apply(&mut self.consumers, &mut self.counts, shared, held, how),
        });
        if known {
            Ok(())
        } else {
            Err(Fault::new(ReplyCode::PreconditionFailed, format!("unknown delivery tag {tag}")))
        }
    }

    pub(super) fn settle_all(&mut self, shared: &mut Shared, how: Settlement) {
        self.unacked.take_all(|held| apply(&mut self.consumers, &mut self.counts, shared, held, how));
    }
}

#[inline]
pub(super) fn apply(
    consumers: &mut Consumers,
    counts: &mut ChannelCounts,
    shared: &mut Shared,
    held: Held,
    how: Settlement,
) {
    if how == Settlement::Ack {
        count(counts, shared, held.queue, Counter::Ack, held.count);
    }
    shared.requests.settle(held.queue, held.consumer, how, held.ids());
    if let Some(number) = held.consumer {
        consumers.settled(number, held.count);
    }
}

#[inline]
fn count(counts: &mut ChannelCounts, shared: &mut Shared, queue: QueueId, counter: Counter, messages: u64) {
    counts.add(counter, messages);
    shared.meter.add(About::Queue(queue), counter, messages);
}
