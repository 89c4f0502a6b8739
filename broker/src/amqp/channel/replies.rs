//! Direct reply-to: a channel's consumer of replies reads a hidden queue, which any node can reach and which goes with it.

use std::sync::Arc;

use leveret_protocol::{MethodId, ReplyCode};

use super::consuming::Subscription;
use super::{Channel, Waiting};
use crate::amqp::connection::Shared;
use crate::amqp::fault::Fault;
use crate::amqp::operation::Operation;
use crate::meta::{Name, QueueDef};

pub struct ReplyConsumer {
    pub number: u64,
    /// The name of its queue, which takes the place of `reply_to` in the channel's requests.
    pub address: Name,
}

impl Channel {
    pub(super) fn consume_replies(
        &mut self,
        shared: &mut Shared,
        method: MethodId,
        subscription: Subscription,
    ) -> Result<(), Fault> {
        if !subscription.no_ack {
            return Err(Fault::new(ReplyCode::PreconditionFailed, "reply consumer cannot acknowledge"));
        }
        if self.reply_consumer.is_some() {
            return Err(Fault::new(ReplyCode::PreconditionFailed, "reply consumer already set"));
        }
        // A refusal after the declaration would leave a queue without the consumer that it goes with.
        let subscription = Box::new(Subscription { arguments: Default::default(), ..subscription });
        shared.operations.push((self.id.channel, Operation::DeclareReplyQueue));
        self.waiting = Some(Waiting::ReplyQueue { method, subscription });
        Ok(())
    }

    pub(super) fn start_reply_consumer(
        &mut self,
        shared: &mut Shared,
        method: MethodId,
        queue: Arc<QueueDef>,
        subscription: Subscription,
    ) -> Result<(), Fault> {
        let address = queue.name.clone();
        let number = self.start_consumer(shared, method, queue, subscription)?;
        self.reply_consumer = Some(ReplyConsumer { number, address });
        Ok(())
    }
}
