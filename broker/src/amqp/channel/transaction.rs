//! Transactions: on commit the publishes are stored, then the acknowledgements apply, then `commit-ok` is sent.
//! As in RabbitMQ, that is not atomic across queues.

use bytes::Bytes;
use leveret_protocol::{Method, ReplyCode};

use super::{Channel, Waiting};
use crate::amqp::connection::Shared;
use crate::amqp::consume::Held;
use crate::amqp::fault::Fault;
use crate::amqp::limits::UNCOMMITTED;
use crate::amqp::publish::Incoming;
use crate::engine::api::Settlement;
use crate::ids::QueueId;
use crate::message::Message;

#[derive(Default)]
pub struct Transaction {
    publishes: Vec<Staged>,
    pub settlements: Vec<(Held, Settlement)>,
}

struct Staged {
    stored: Bytes,
    queues: Box<[QueueId]>,
    mandatory: bool,
    persistent: bool,
}

impl Staged {
    fn cost(&self) -> usize {
        size_of::<Self>() + self.stored.len() + size_of_val(&*self.queues)
    }
}

impl Transaction {
    pub fn stage(
        &mut self,
        shared: &mut Shared,
        queues: &[QueueId],
        incoming: &Incoming,
        persistent: bool,
    ) -> Result<(), Fault> {
        let stored = incoming.stored.cloned().unwrap_or_else(|| {
            let Message { head, body } = incoming.message;
            let mut stored = Vec::with_capacity(head.stored_len(body.len()));
            head.write(body.len(), &mut stored);
            stored.extend_from_slice(body);
            stored.into()
        });
        let staged = Staged { stored, queues: queues.into(), mandatory: incoming.mandatory, persistent };
        if shared.uncommitted + staged.cost() > UNCOMMITTED {
            let text = format!("the uncommitted messages on this connection exceed {UNCOMMITTED} bytes");
            return Err(Fault::new(ReplyCode::PreconditionFailed, text));
        }
        shared.uncommitted += staged.cost();
        self.publishes.push(staged);
        Ok(())
    }

    fn take_publishes(&mut self, shared: &mut Shared) -> Vec<Staged> {
        shared.uncommitted -= self.publishes.iter().map(Staged::cost).sum::<usize>();
        std::mem::take(&mut self.publishes)
    }
}

impl Channel {
    pub(super) fn select_transactions(&mut self, shared: &mut Shared) -> Result<(), Fault> {
        if self.transaction.is_none() && self.confirms.is_some() {
            return Err(Fault::new(ReplyCode::PreconditionFailed, "cannot switch from confirm to tx mode"));
        }
        self.transaction.get_or_insert_default();
        self.confirms.get_or_insert_default();
        self.reply(shared, Method::TxSelectOk);
        Ok(())
    }

    fn open_transaction(&mut self) -> Result<&mut Transaction, Fault> {
        let refusal = || Fault::new(ReplyCode::PreconditionFailed, "channel is not transactional");
        self.transaction.as_deref_mut().ok_or_else(refusal)
    }

    pub(super) fn commit(&mut self, shared: &mut Shared) -> Result<(), Fault> {
        for Staged { stored, queues, mandatory, persistent } in self.open_transaction()?.take_publishes(shared) {
            let (message, _) = Message::split(&stored).expect("a staged message is well formed");
            let incoming = Incoming { message, stored: Some(&stored), mandatory, following: 0 };
            self.enqueue(shared, &queues, &incoming, persistent);
        }
        self.waiting = Some(Waiting::Commit);
        Ok(())
    }

    /// Answers a commit once all its publishes have been answered.
    pub(super) fn finish_commit(&mut self, shared: &mut Shared) -> Result<(), Fault> {
        let (Some(Waiting::Commit), Some(confirms)) = (&self.waiting, &mut self.confirms) else { return Ok(()) };
        let Some(stored) = confirms.outcome() else { return Ok(()) };
        self.waiting = None;
        if !stored {
            return Err(
                Fault::new(ReplyCode::PreconditionFailed, "partial tx completion").during(Method::TxCommit.id())
            );
        }
        for (held, how) in std::mem::take(&mut self.open_transaction()?.settlements) {
            super::consuming::apply(&mut self.consumers, shared, held, how);
        }
        self.reply(shared, Method::TxCommitOk);
        Ok(())
    }

    pub(super) fn rollback(&mut self, shared: &mut Shared) -> Result<(), Fault> {
        self.open_transaction()?;
        self.undo_transaction(shared);
        self.reply(shared, Method::TxRollbackOk);
        Ok(())
    }

    pub(super) fn undo_transaction(&mut self, shared: &mut Shared) {
        if let Some(transaction) = &mut self.transaction {
            transaction.take_publishes(shared);
            transaction.settlements.drain(..).for_each(|(held, _)| self.unacked.insert(held));
        }
    }
}
