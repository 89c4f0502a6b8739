//! A channel's consumers, gets and acknowledgements.

use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use leveret_protocol::hot::Route;
use leveret_protocol::{FieldTable, Method, MethodId, ReplyCode};

use super::timeouts::queue_timeout;
use super::{Channel, Waiting};
use crate::amqp::connection::Shared;
use crate::amqp::consume::{Consumer, Consumers, Held, Terms, consumer_number};
use crate::amqp::fault::Fault;
use crate::amqp::limits::CONSUMERS_PER_CHANNEL;
use crate::amqp::operation::{queue_name, wire_count};
use crate::engine::api::{ConsumerOptions, Delivery, QueueError, Request, Settlement};
use crate::ids::QueueId;
use crate::message::{Head, Message};
use crate::meta::QueueDef;
use crate::ops::{DIRECT_REPLY_TO, generated_name};
use crate::registry::{About, ChannelCounts, ConsumerInfo, Counter};
use crate::stream::{OffsetStamp, Reading};

const TIMEOUT: &str = "x-consumer-timeout";

pub struct Subscription {
    pub tag: String,
    pub no_ack: bool,
    pub exclusive: bool,
    pub no_wait: bool,
    pub arguments: FieldTable,
}

impl Channel {
    pub(super) fn consume(
        &mut self,
        shared: &mut Shared,
        method: MethodId,
        queue: &str,
        subscription: Subscription,
    ) -> Result<(), Fault> {
        let tag = &subscription.tag;
        if self.consumers.tagged(tag).is_some() {
            return Err(Fault::new(ReplyCode::NotAllowed, format!("attempt to reuse consumer tag '{tag}'")));
        }
        if self.consumers.len() >= CONSUMERS_PER_CHANNEL {
            let text = format!("reached maximum ({CONSUMERS_PER_CHANNEL}) of consumers per channel");
            return Err(Fault::new(ReplyCode::NotAllowed, text));
        }
        if queue == DIRECT_REPLY_TO {
            return self.consume_replies(shared, method, subscription);
        }
        let queue = shared.session.queue_to_read(&queue_name(queue, &self.last_queue)?)?;
        self.start_consumer(shared, method, queue, subscription).map(drop)
    }

    /// Returns its number.
    pub(super) fn start_consumer(
        &mut self,
        shared: &mut Shared,
        method: MethodId,
        queue: Arc<QueueDef>,
        subscription: Subscription,
    ) -> Result<u64, Fault> {
        let Subscription { tag, no_ack, exclusive, no_wait, arguments } = subscription;
        let exclusive = exclusive && !queue.is_stream();
        let terms = match queue.is_stream() {
            true => Terms::Stream(Box::new(self.reading(&queue, &tag, no_ack, &arguments)?)),
            false => Terms::Queue(ConsumerOptions {
                exclusive,
                priority: integer(&arguments, "x-priority", &queue)?.unwrap_or(0),
            }),
        };
        let timeout = own_timeout(&arguments, &queue)?;
        if let Some(timeout) = timeout.or_else(|| queue_timeout(&queue, shared)) {
            shared.patrol.suit(timeout);
        }
        let tag = if tag.is_empty() { generated_name("amq.ctag-") } else { tag };
        let number = consumer_number(shared.next_serial(), self.id.channel);
        shared.consumer_count += 1;
        let consumer = Consumer::new(number, &tag, queue.id, no_ack, timeout);
        self.consumers.add(consumer, terms, shared.consumer_count, &mut shared.requests);
        if !queue.is_hidden() {
            self.registration.update(|info| {
                let (queue, ack_required, prefetch) = (queue.name.clone(), !no_ack, info.prefetch);
                info.consumers.push(ConsumerInfo { number, tag, queue, ack_required, exclusive, prefetch, arguments });
            });
        }
        self.waiting = Some(Waiting::Consume { method, queue, consumer: number, no_wait });
        Ok(number)
    }

    /// The checks and their order are RabbitMQ's.
    fn reading(&self, stream: &QueueDef, tag: &str, no_ack: bool, arguments: &FieldTable) -> Result<Reading, Fault> {
        match self.consumers.has_prefetch() {
            (false, _) if !no_ack => {
                let text = format!("consumer prefetch count is not set for stream {}", stream.resource());
                return Err(Fault::new(ReplyCode::PreconditionFailed, text));
            }
            _ if no_ack => stream.refuse_if_stream("automatic acknowledgement")?,
            (_, true) => stream.refuse_if_stream("global QoS")?,
            _ => {}
        }
        Ok(Reading::from_arguments(arguments, tag, stream)?)
    }

    pub(super) fn set_prefetch(&mut self, shared: &Shared, count: u16, global: bool) {
        if global {
            self.consumers.set_shared_prefetch(count);
            return self.registration.update(|info| info.global_prefetch = count);
        }
        let for_existing_too = shared.abilities.qos_reaches_consumers;
        self.consumers.set_prefetch(count, for_existing_too);
        self.registration.update(|info| {
            info.prefetch = count;
            info.consumers.iter_mut().filter(|_| for_existing_too).for_each(|consumer| consumer.prefetch = count);
        });
    }

    /// Returns false if the delivery must go back to its queue.
    pub fn admit(&mut self, shared: &mut Shared, number: u64, delivery: &Delivery) -> bool {
        self.consumers.admit(number, &delivery.run, &mut shared.throttle)
    }

    pub fn unpause(&mut self, number: u64) {
        self.consumers.unpause(number);
    }

    fn stop_waiting_for(&mut self, number: u64) -> Option<Waiting> {
        self.waiting.take_if(|waiting| matches!(waiting, Waiting::Consume { consumer, .. } if *consumer == number))
    }

    pub fn consumer_started(&mut self, shared: &mut Shared, number: u64) {
        if let Some(Waiting::Consume { no_wait: false, .. }) = self.stop_waiting_for(number)
            && let Some((consumer, _)) = self.consumers.with_room(number)
        {
            self.reply(shared, Method::BasicConsumeOk { consumer_tag: &consumer.tag });
        }
    }

    /// Fails if the engine has refused the consumer that the channel is waiting for.
    pub fn check_refusal(&mut self, shared: &mut Shared, number: u64, cause: QueueError) -> Result<(), Fault> {
        match self.stop_waiting_for(number) {
            Some(Waiting::Consume { method, queue, .. }) => {
                self.forget_consumer(shared, number);
                Err(Fault::from(shared.session.queue_error(&queue, cause)).during(method))
            }
            _ => Ok(()),
        }
    }

    /// The engine has ended a consumer, and all that it was sent has been passed on.
    pub fn consumer_ended(&mut self, shared: &mut Shared, number: u64) {
        if let Some(consumer) = self.forget_consumer(shared, number)
            && shared.abilities.hears_of_cancels
        {
            self.cancelled.push(consumer.tag);
            // A py-amqp call that deletes its own consumer's queue raises if the cancel comes before `delete-ok`.
            if !matches!(self.waiting, Some(Waiting::Operation { .. })) {
                self.announce_cancels(shared);
            }
        }
    }

    pub(super) fn announce_cancels(&mut self, shared: &mut Shared) {
        for tag in std::mem::take(&mut self.cancelled) {
            self.reply(shared, Method::BasicCancel { consumer_tag: &tag, no_wait: true });
        }
    }

    fn forget_consumer(&mut self, shared: &mut Shared, number: u64) -> Option<Consumer> {
        self.remove_consumer(shared, number).inspect(|_| shared.consumer_count -= 1)
    }

    fn remove_consumer(&mut self, shared: &mut Shared, number: u64) -> Option<Consumer> {
        shared.throttle.forget(|other| other == number);
        self.reply_consumer.take_if(|consumer| consumer.number == number);
        self.registration.update(|info| info.consumers.retain(|consumer| consumer.number != number));
        self.consumers.remove(number)
    }

    pub(super) fn cancel(&mut self, shared: &mut Shared, tag: &str) {
        if let Some(consumer) = self.consumers.tagged(tag).and_then(|number| self.remove_consumer(shared, number)) {
            shared.cancel(&consumer);
            shared.give_back_unsent(|number| number == consumer.number);
        }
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

fn integer(arguments: &FieldTable, name: &str, queue: &QueueDef) -> Result<Option<i64>, Fault> {
    let Some(value) = arguments.get(name) else { return Ok(None) };
    let refusal = || invalid_argument(name, queue, &format!("\"expected integer, got {}\"", value.type_name()));
    value.as_integer().map(Some).ok_or_else(refusal)
}

fn own_timeout(arguments: &FieldTable, queue: &QueueDef) -> Result<Option<Duration>, Fault> {
    match integer(arguments, TIMEOUT, queue)? {
        Some(negative @ ..0) => Err(invalid_argument(TIMEOUT, queue, &format!("{{value_negative,{negative}}}"))),
        millis => Ok(millis.map(|millis| Duration::from_millis(millis.unsigned_abs()))),
    }
}

fn invalid_argument(name: &str, queue: &QueueDef, problem: &str) -> Fault {
    Fault::new(ReplyCode::PreconditionFailed, format!("invalid arg '{name}' for {}: {problem}", queue.resource()))
}
