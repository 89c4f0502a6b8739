//! What the leader does with each request of a handle.

use leveret_cluster::raft::Millis;

use super::{Leader, Phase, Session};
use crate::engine::Context;
use crate::engine::api::{ConsumerOptions, Credit, QueryKind, QueueError, QueueStatus};
use crate::ids::{ConsumerId, NodeId};
use crate::queue::log::Log;
use crate::queue::machine::Command;
use crate::queue::note::{Answer, Ask, Attach, LOCAL_TERM};

/// How long the node that asked for a deletion has to finish it. If it does, it learns how many messages went.
const DELETION_GRACE: Millis = 1000;

impl Leader {
    pub fn on_attach(&mut self, node: NodeId, attach: Attach, log: &Log, context: &mut Context) {
        if attach.term != self.term {
            return;
        }
        self.drop_node(node);
        let session = Session { node, number: attach.session, boot: attach.boot };
        self.sessions.insert(node, session);
        if self.term == LOCAL_TERM && log.is_replicated() {
            self.agenda.answer_when_stored(session, Answer::Replicated);
        }
        self.dispatcher.adopt(node, &attach.held);
        for (consumer, options, credit) in attach.consumers {
            self.add_consumer(session, consumer, options, credit, context);
        }
    }

    pub fn on_no_handle(&mut self, node: NodeId) {
        self.awaited.remove(&node);
    }

    pub fn on_ask(&mut self, node: NodeId, session: u64, ask: Ask, log: &Log, context: &mut Context) {
        let Some(&session) = self.sessions.get(&node).filter(|current| current.number == session) else { return };
        match ask {
            // Handles learn from the metadata that the queue is gone, and answer for it.
            Ask::Query { question, kind: kind @ QueryKind::Delete { .. } } if self.phase == Phase::Sealing => {
                self.on_query(session, question, kind, log, context);
            }
            _ if self.phase == Phase::Sealing => {}
            Ask::Publish { number, batch } => self.agenda.add_publish(session, number, batch),
            _ if !self.awaited.is_empty() || !self.deferred.is_empty() => self.deferred.push((session, ask)),
            Ask::Remove(ids) => {
                self.dispatcher.remove(&ids);
                // On a replicated queue an acknowledgement waits a little for a publish with which to share a sync.
                let patience = if log.is_replicated() { 5 } else { 0 };
                self.agenda.add_removal(Some(session), ids, context.host.now + patience);
            }
            Ask::PutBack { ids, were_seen } => self.dispatcher.put_back(node, &ids, were_seen),
            Ask::Consume { consumer, options, credit } => {
                self.add_consumer(session, consumer, options, credit, context)
            }
            Ask::Grant { consumer, credit } => self.dispatcher.grant((node, consumer), credit),
            Ask::Cancel { consumer } => self.dispatcher.remove_consumer((node, consumer)),
            Ask::Get { question } => self.dispatcher.add_get(node, question),
            Ask::Query { question, kind } => self.on_query(session, question, kind, log, context),
        }
    }

    fn add_consumer(
        &mut self,
        session: Session,
        consumer: ConsumerId,
        options: ConsumerOptions,
        credit: Credit,
        context: &mut Context,
    ) {
        let accepted = self.dispatcher.add_consumer((session.node, consumer), options, credit);
        self.has_had_consumer |= accepted;
        self.answer(session, Answer::Consuming { consumer, accepted }, context);
    }

    fn on_query(&mut self, session: Session, question: u64, kind: QueryKind, log: &Log, context: &mut Context) {
        let (status, now) = (self.status(log, context), context.host.now);
        let reply = |result: Result<QueueStatus, _>| Answer::Status { question, result: result.map(Box::new) };
        match kind {
            QueryKind::Status => self.answer(session, reply(Ok(status)), context),
            QueryKind::Purge => {
                let ids = self.dispatcher.all_ready();
                self.dispatcher.remove(&ids);
                self.agenda.add_removal(None, ids, now);
                self.agenda.answer_when_stored(session, reply(Ok(status)));
            }
            QueryKind::Delete { .. } if self.phase == Phase::Sealing => {
                self.agenda.answer_when_stored(session, reply(Ok(status)));
            }
            QueryKind::Delete { if_unused: true, .. } if status.consumers > 0 => {
                self.answer(session, reply(Err(QueueError::InUse)), context);
            }
            QueryKind::Delete { if_empty: true, .. } if status.ready > 0 => {
                self.answer(session, reply(Err(QueueError::NotEmpty)), context);
            }
            QueryKind::Delete { .. } => {
                self.seal(now + DELETION_GRACE);
                self.agenda.answer_when_stored(session, reply(Ok(status)));
            }
        }
    }

    fn status(&self, log: &Log, context: &Context) -> QueueStatus {
        let roster = log.roster(&context.host);
        QueueStatus {
            ready: self.dispatcher.ready_count(),
            unacknowledged: self.dispatcher.out_count(),
            consumers: self.dispatcher.consumer_count() as u32,
            leader: context.origin.node,
            members: roster.members,
            online: roster.online,
            synchronised: roster.in_step,
        }
    }

    pub(super) fn judge_auto_delete(&mut self, auto_delete: bool, now: Millis) {
        if !auto_delete || !self.has_had_consumer || self.phase != Phase::Serving {
            return;
        }
        if !std::mem::replace(&mut self.is_use_logged, true) {
            self.agenda.add(Command::Use(true));
        }
        if self.dispatcher.consumer_count() == 0 {
            self.seal(now);
        }
    }

    fn seal(&mut self, delete_at: Millis) {
        (self.phase, self.delete_at) = (Phase::Sealing, Some(delete_at));
        self.agenda.drop_publishes();
        self.agenda.add(Command::Seal);
    }
}
