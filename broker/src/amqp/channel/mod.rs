//! One open channel: which method means what, and what the channel is waiting for.

mod consuming;
mod delivering;
mod publishing;
mod replies;
mod timeouts;
mod transaction;

use std::sync::Arc;
use std::time::{Duration, Instant};

use leveret_protocol::{Method, MethodId, ReplyCode};

use self::consuming::Subscription;
use self::replies::ReplyConsumer;
use self::transaction::Transaction;
use super::connection::Shared;
use super::consume::{Ages, Consumers, Unacked};
use super::fault::Fault;
use super::limits::HEAD_START;
use super::operation::{Answer, Operation, wire_count};
use super::publish::{Assembly, Confirms, Sender};
use crate::Error;
use crate::engine::api::Settlement;
use crate::meta::QueueDef;
use crate::registry::{ChannelCounts, ChannelRegistration, Counter};

pub struct Channel {
    pub id: Sender,
    /// While it is set, the connection keeps the channel's frames back.
    waiting: Option<Waiting>,
    /// The tags of consumers that ended during an operation. The client hears of them after its answer.
    cancelled: Vec<Box<str>>,
    last_queue: String,
    assembly: Option<Assembly>,
    /// Also in a transaction, which is committed when its publishes could be confirmed.
    confirms: Option<Box<Confirms>>,
    transaction: Option<Box<Transaction>>,
    consumers: Consumers,
    unacked: Unacked,
    last_delivery_tag: u64,
    ages: Ages,
    /// The consumer timeout that it has exceeded. It is closed for that as soon as it waits for nothing.
    exceeded: Option<Duration>,
    reply_consumer: Option<ReplyConsumer>,
    registration: ChannelRegistration,
    counts: ChannelCounts,
    /// Whether the connection has it listed for [`Self::flush`].
    pub listed: bool,
}

enum Waiting {
    Operation { method: MethodId, no_wait: bool },
    Consume { method: MethodId, queue: Arc<QueueDef>, consumer: u64, no_wait: bool },
    ReplyQueue { method: MethodId, subscription: Box<Subscription> },
    Get { method: MethodId, queue: Arc<QueueDef>, no_ack: bool },
    Commit,
}

impl Channel {
    pub fn new(id: Sender, registration: ChannelRegistration) -> Self {
        Self {
            id,
            waiting: None,
            cancelled: Vec::new(),
            last_queue: String::new(),
            assembly: None,
            confirms: None,
            transaction: None,
            consumers: Consumers::default(),
            unacked: Unacked::default(),
            last_delivery_tag: 0,
            ages: Ages::default(),
            exceeded: None,
            reply_consumer: None,
            registration,
            counts: ChannelCounts::default(),
            listed: false,
        }
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    fn reply(&self, shared: &mut Shared, method: Method) {
        shared.output.method(self.id.channel, method);
    }

    /// Any method but `basic.publish` and those that open and close the channel.
    pub fn method(&mut self, shared: &mut Shared, method: Method) -> Result<(), Fault> {
        let not_implemented = |text: &str| Err(Fault::new(ReplyCode::NotImplemented, text));
        let rejection = |requeue, how| if requeue { how } else { Settlement::Discard };
        let id = method.id();
        match method {
            Method::BasicAck { delivery_tag, multiple } => {
                self.settle(shared, delivery_tag, multiple, Settlement::Ack)?
            }
            Method::BasicNack { delivery_tag, multiple, requeue } => {
                self.settle(shared, delivery_tag, multiple, rejection(requeue, Settlement::Return))?;
            }
            Method::BasicReject { delivery_tag, requeue } => {
                self.settle(shared, delivery_tag, false, rejection(requeue, Settlement::Requeue))?
            }
            Method::BasicGet { queue, no_ack } => self.get(shared, id, queue, no_ack)?,
            Method::BasicConsume { queue, consumer_tag, no_ack, exclusive, no_wait, arguments, no_local: _ } => {
                let tag = consumer_tag.to_owned();
                self.consume(shared, id, queue, Subscription { tag, no_ack, exclusive, no_wait, arguments })?;
            }
            Method::BasicCancel { consumer_tag, no_wait } => {
                self.cancel(shared, consumer_tag);
                if !no_wait {
                    self.reply(shared, Method::BasicCancelOk { consumer_tag });
                }
            }
            // Some clients answer the broker's cancel, although it asks for no answer.
            Method::BasicCancelOk { .. } => {}
            Method::BasicQos { prefetch_size: size @ 1.., .. } => {
                not_implemented(&format!("prefetch_size!=0 ({size})"))?
            }
            Method::BasicQos { prefetch_count, global, .. } => {
                self.set_prefetch(shared, prefetch_count, global);
                self.reply(shared, Method::BasicQosOk);
            }
            Method::BasicRecover { requeue: false } | Method::BasicRecoverAsync { requeue: false } => {
                not_implemented("requeue=false")?;
            }
            Method::BasicRecoverAsync { requeue: true } => self.settle_all(shared, Settlement::Return),
            Method::BasicRecover { requeue: true } => {
                self.settle_all(shared, Settlement::Return);
                self.reply(shared, Method::BasicRecoverOk);
            }
            Method::ConfirmSelect { no_wait } => {
                if self.transaction.is_some() {
                    return Err(Fault::new(ReplyCode::PreconditionFailed, "cannot switch from tx to confirm mode"));
                }
                self.confirms.get_or_insert_default();
                self.registration.update(|info| info.confirm = true);
                if !no_wait {
                    self.reply(shared, Method::ConfirmSelectOk);
                }
            }
            Method::TxSelect => self.select_transactions(shared)?,
            Method::TxCommit => self.commit(shared)?,
            Method::TxRollback => self.rollback(shared)?,
            Method::ChannelFlow { active: false } => not_implemented("active=false")?,
            Method::ChannelFlow { active } => self.reply(shared, Method::ChannelFlowOk { active }),
            Method::AccessRequest { .. } => self.reply(shared, Method::AccessRequestOk { ticket: 1 }),
            method => {
                let Some((operation, no_wait)) = Operation::of(method, &self.last_queue)? else {
                    return Err(Fault::new(ReplyCode::CommandInvalid, "unimplemented method"));
                };
                shared.operations.push((self.id.channel, operation));
                self.waiting = Some(Waiting::Operation { method: id, no_wait });
            }
        }
        Ok(())
    }

    pub fn operation_ended(&mut self, shared: &mut Shared, result: Result<Answer, Error>) -> Result<(), Fault> {
        let (method, no_wait, subscription) = match self.waiting.take() {
            Some(Waiting::Operation { method, no_wait }) => (method, no_wait, None),
            Some(Waiting::ReplyQueue { method, subscription }) => (method, subscription.no_wait, Some(subscription)),
            _ => return Ok(()),
        };
        let reply = match result.map_err(|error| Fault::from(error).during(method))? {
            Answer::Reply(reply) => reply,
            Answer::QueueDeclared { name, messages, consumers } => {
                self.last_queue = name;
                let message_count = wire_count(messages);
                Method::QueueDeclareOk { queue: &self.last_queue, message_count, consumer_count: consumers }
            }
            Answer::ReplyQueue(queue) => {
                let started = subscription.map(|it| self.start_reply_consumer(shared, method, queue, *it));
                return started.unwrap_or(Ok(())).map_err(|fault| fault.during(method));
            }
        };
        if !no_wait {
            self.reply(shared, reply);
        }
        self.announce_cancels(shared);
        Ok(())
    }

    /// Sends the confirms and the credit that have gathered. Every batch must have been sealed.
    pub fn flush(&mut self, shared: &mut Shared, now: Instant) -> Result<(), Fault> {
        let mut unconfirmed = 0;
        if self.transaction.is_some() {
            self.finish_commit(shared)?;
        } else if let Some(confirms) = &mut self.confirms {
            let (acked, nacked) = confirms.decided();
            self.counts.add(Counter::Confirm, acked);
            self.counts.add(Counter::Nack, nacked);
            unconfirmed = confirms.open();
            confirms.frames(|method| shared.output.method(self.id.channel, method));
        }
        self.consumers.grant(shared.consumer_count, &mut shared.requests);
        if self.consumers.has_head_start() {
            shared.head_starts_end.get_or_insert(now + HEAD_START);
        }
        self.registration.set_outstanding(self.unacked.count(), unconfirmed);
        self.counts.move_to(&mut shared.meter, self.registration.serial());
        self.watch_acknowledgements(shared, now)
    }

    /// Gives up all that the channel holds. Consumers go first, or they would be sent what is requeued.
    pub fn release(&mut self, shared: &mut Shared) {
        for consumer in self.consumers.remove_all() {
            shared.cancel(&consumer);
        }
        self.undo_transaction(shared);
        self.settle_all(shared, Settlement::Requeue);
        self.take_assembly(shared);
        self.counts.move_to(&mut shared.meter, self.registration.serial());
    }
}
