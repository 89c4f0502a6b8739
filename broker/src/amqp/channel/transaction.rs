//! Transactions: on commit the publishes are stored, then the acknowledgements apply, then `commit-ok` is sent.
//! As in RabbitMQ, that is not atomic across queues.

use std::collections::VecDeque;

use bytes::Bytes;
use leveret_protocol::{Method, ReplyCode};

use super::{Channel, Waiting};
use crate::amqp::connection::Shared;
use crate::amqp::consume::Held;
use crate::amqp::fault::Fault;
use crate::amqp::limits::{UNANSWERED_PUBLISHES, UNCOMMITTED};
use crate::amqp::publish::Incoming;
use crate::engine::api::Settlement;
use crate::ids::QueueId;
use crate::message::Message;
use crate::ops::Handling;

#[derive(Default)]
pub struct Transaction {
    publishes: VecDeque<Staged>,
    pub settlements: Vec<(Held, Settlement)>,
}

struct Staged {
    stored: Bytes,
    queues: Box<[QueueId]>,
    mandatory: bool,
    handling: Handling,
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
        handling: Handling,
    ) -> Result<(), Fault> {
        let stored = incoming.stored.cloned().unwrap_or_else(|| incoming.message.to_stored());
        let staged = Staged { stored, queues: queues.into(), mandatory: incoming.mandatory, handling };
        if shared.uncommitted + staged.cost() > UNCOMMITTED {
            let text = format!("the uncommitted messages on this connection exceed {UNCOMMITTED} bytes");
            return Err(Fault::new(ReplyCode::PreconditionFailed, text));
        }
        shared.uncommitted += staged.cost();
        self.publishes.push_back(staged);
        Ok(())
    }

    fn next_publish(&mut self, shared: &mut Shared) -> Option<Staged> {
        let staged = self.publishes.pop_front();
        if self.publishes.is_empty() {
            self.publishes.shrink_to(4);
        }
        staged.inspect(|staged| shared.uncommitted -= staged.cost())
    }
}

impl Channel {
    pub(super) fn select_transactions(&mut self, shared: &mut Shared) -> Result<(), Fault> {
        if self.transaction.is_none() && self.confirms.is_some() {
            return Err(Fault::new(ReplyCode::PreconditionFailed, "cannot switch from confirm to tx mode"));
        }
        self.transaction.get_or_insert_default();
        self.confirms.get_or_insert_default();
        self.registration.update(|info| info.transactional = true);
        self.reply(shared, Method::TxSelectOk);
        Ok(())
    }

    fn open_transaction(&mut self) -> Result<&mut Transaction, Fault> {
        let refusal = || Fault::new(ReplyCode::PreconditionFailed, "channel is not transactional");
        self.transaction.as_deref_mut().ok_or_else(refusal)
    }

    pub(super) fn commit(&mut self, shared: &mut Shared) -> Result<(), Fault> {
        if !self.open_transaction()?.publishes.is_empty() {
            shared.committing.push_back(self.id.channel);
        }
        self.waiting = Some(Waiting::Commit);
        Ok(())
    }

    /// Batches a commit's publishes, all at once unless they make very many requests. Returns whether it has finished.
    pub fn go_on_committing(&mut self, shared: &mut Shared) -> bool {
        let bound = shared.batcher.overhead() + UNANSWERED_PUBLISHES;
        while shared.batcher.overhead() < bound
            && let Some(staged) = self.transaction.as_mut().and_then(|transaction| transaction.next_publish(shared))
        {
            let Staged { stored, queues, mandatory, handling } = staged;
            let (message, _) = Message::split(&stored).expect("a staged message is well formed");
            let incoming = Incoming { message, stored: Some(&stored), mandatory, following: 0 };
            self.enqueue(shared, &queues, &incoming, handling);
        }
        !self.has_staged_publishes()
    }

    fn has_staged_publishes(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| !transaction.publishes.is_empty())
    }

    /// Answers a commit once all its publishes have been answered.
    pub(super) fn finish_commit(&mut self, shared: &mut Shared) -> Result<(), Fault> {
        if self.has_staged_publishes() {
            return Ok(());
        }
        let (Some(Waiting::Commit), Some(confirms)) = (&self.waiting, &mut self.confirms) else { return Ok(()) };
        let Some(stored) = confirms.outcome() else { return Ok(()) };
        self.waiting = None;
        if !stored {
            return Err(
                Fault::new(ReplyCode::PreconditionFailed, "partial tx completion").during(Method::TxCommit.id())
            );
        }
        for (held, how) in std::mem::take(&mut self.open_transaction()?.settlements) {
            super::delivering::apply(&mut self.consumers, &mut self.counts, shared, held, how);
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
            while transaction.next_publish(shared).is_some() {}
            transaction.settlements.drain(..).for_each(|(held, _)| self.unacked.insert(held));
        }
    }
}
