//! How a channel's consumers begin and end.

use std::sync::Arc;
use std::time::Duration;

use leveret_protocol::{FieldTable, Method, MethodId, ReplyCode};

use super::timeouts::queue_timeout;
use super::{Channel, Waiting};
use crate::amqp::connection::Shared;
use crate::amqp::consume::{Consumer, Terms, consumer_number};
use crate::amqp::fault::Fault;
use crate::amqp::limits::CONSUMERS_PER_CHANNEL;
use crate::amqp::operation::queue_name;
use crate::engine::api::{ConsumerOptions, QueueError};
use crate::meta::QueueDef;
use crate::ops::{DIRECT_REPLY_TO, generated_name};
use crate::registry::ConsumerInfo;
use crate::stream::Reading;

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
