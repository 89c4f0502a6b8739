//! What the leader does with each request of a handle.

use leveret_cluster::raft::Millis;

use super::{Browser, Leader, Phase, Queue, Session};
use crate::engine::Context;
use crate::engine::api::{QueryKind, QueueError, QueueStatus, Reason, Settlement};
use crate::id_set::{IdList, IdSet};
use crate::ids::{ConsumerId, NodeId};
use crate::queue::contents::Contents;
use crate::queue::log::Log;
use crate::queue::machine::Command;
use crate::queue::note::{Answer, Ask, Attach, LOCAL_TERM, ReaderAsk, Subscription};
use crate::queue::stream;

/// How long the node that asked for a deletion has to finish it. If it does, it learns how many messages went.
const DELETION_GRACE: Millis = 1000;
/// On a replicated queue, how long an acknowledgement waits for a publish with which to share a sync.
const SETTLEMENT_PATIENCE: Millis = 5;

/// How long a deletion waits for the queue's dead letters to arrive.
const DELETION_PATIENCE: Millis = 3000;

/// A request to delete the queue, waiting for that.
pub struct Deletion {
    session: Session,
    question: u64,
    kind: QueryKind,
    pub latest: Millis,
}

impl Leader {
    pub fn on_attach(&mut self, node: NodeId, attach: Attach, queue: &mut Queue) {
        self.drop_node(node);
        let session = Session { node, number: attach.session, boot: attach.boot };
        self.sessions.insert(node, session);
        if self.term == LOCAL_TERM && queue.log.is_replicated() {
            self.agenda.answer_when_stored(session, Answer::Replicated);
        }
        self.dispatcher.adopt(node, &attach.held);
        for (reader, join) in attach.readers {
            self.on_reader(session, reader, ReaderAsk::Join(Box::new(join)), queue.context.host.now);
        }
        attach.consumers.into_iter().for_each(|subscription| self.add_consumer(session, subscription, queue.context));
    }

    pub fn on_no_handle(&mut self, node: NodeId) {
        self.awaited.remove(&node);
    }

    pub fn on_ask(&mut self, node: NodeId, session: u64, ask: Ask, queue: &mut Queue) {
        let Some(&session) = self.sessions.get(&node).filter(|current| current.number == session) else { return };
        let now = queue.context.host.now;
        if matches!(ask, Ask::Publish(_) | Ask::Settle { .. }) {
            queue.context.throttle.on_traffic(now);
        }
        match ask {
            // Handles learn from the metadata that the queue is gone, and answer for it.
            Ask::Query { question, kind: kind @ QueryKind::Delete { .. }, .. } if self.phase == Phase::Sealing => {
                self.on_query(session, question, kind, true, queue);
            }
            _ if self.phase == Phase::Sealing => {}
            Ask::Publish(publish) => self.agenda.publishes.push_back((session, publish)),
            _ if !self.awaited.is_empty() || !self.deferred.is_empty() => self.deferred.push((session, ask)),
            Ask::Settle { how, ids } => {
                self.settle(
                    session,
                    how,
                    ids,
                    now,
                    if queue.log.is_replicated() { now + SETTLEMENT_PATIENCE } else { now },
                );
            }
            Ask::Consume(subscription) => self.add_consumer(session, subscription, queue.context),
            Ask::Grant { consumer, credit } => self.dispatcher.consumers.grant((node, consumer), credit),
            Ask::Cancel { consumer } => self.dispatcher.cancel((node, consumer), now),
            Ask::Reader { reader, ask } => self.on_reader(session, reader, ask, now),
            Ask::Get { question } => {
                self.used_at = now;
                self.dispatcher.add_get(node, question);
            }
            Ask::Browse { question, browse } => self.browsers.push(Browser::new(session, question, *browse, now)),
            Ask::Query { question, kind: kind @ QueryKind::Delete { .. }, .. } if self.has_dead_letters(queue) => {
                self.deletions.push_back(Deletion { session, question, kind, latest: now + DELETION_PATIENCE });
            }
            Ask::Query { question, kind, is_clients } => self.on_query(session, question, kind, is_clients, queue),
        }
    }

    pub(super) fn go_on_deleting(&mut self, queue: &mut Queue) {
        while let Some(latest) = self.deletions.front().map(|deletion| deletion.latest)
            && (latest <= queue.context.host.now || !self.has_dead_letters(queue))
            && let Some(Deletion { session, question, kind, .. }) = self.deletions.pop_front()
        {
            self.on_query(session, question, kind, true, queue);
        }
    }

    fn on_reader(&mut self, session: Session, reader: ConsumerId, ask: ReaderAsk, now: Millis) {
        if let Some(stream) = &mut self.stream {
            stream.readers.on_ask(session, reader, ask, &mut self.agenda, now);
        }
    }

    fn settle(&mut self, session: Session, how: Settlement, ids: IdList, now: Millis, due: Millis) {
        match how {
            Settlement::Ack => {
                self.forget(&ids);
                self.agenda.add(Command::Remove(ids.clone()), due);
            }
            Settlement::Discard => self.drop_messages(Reason::Rejected, ids.clone()),
            Settlement::Requeue | Settlement::Return | Settlement::Unseen => {
                return self.put_back(session.node, &ids, how, now, due);
            }
        }
        self.agenda.confirm_removal(session, ids);
    }

    fn add_consumer(&mut self, session: Session, subscription: Subscription, context: &mut Context) {
        let Subscription { consumer, options, credit, has_received } = subscription;
        let accepted = self.dispatcher.consumers.add((session.node, consumer), options, credit, has_received);
        self.has_had_consumer |= accepted;
        self.used_at = context.host.now;
        self.answer(session, Answer::Consuming { consumer, accepted }, context);
    }

    fn on_query(&mut self, session: Session, question: u64, kind: QueryKind, is_clients: bool, queue: &mut Queue) {
        let (mut status, now) = (self.status(queue.log, queue.contents, queue.context), queue.context.host.now);
        match is_clients {
            true => self.used_at = now,
            false => status.message_bytes = queue.contents.stores.body_bytes(&queue.contents.machine),
        }
        let reply = |result: Result<QueueStatus, _>| Answer::Status { question, result: result.map(Box::new) };
        match kind {
            QueryKind::Status => self.answer(session, reply(Ok(status)), queue.context),
            QueryKind::SetPosition { name, offset } => {
                let result = self.stream.as_mut().map_or(Ok(()), |it| it.readers.reset(name, offset, &mut self.agenda));
                self.agenda.answer_when_stored(session, reply(result.map(|()| status)));
            }
            QueryKind::Purge => {
                let ids = self.dispatcher.ready.ids().ranges().chain(self.dispatcher.delayed().ranges()).collect();
                self.purge(ids);
                self.agenda.answer_when_stored(session, reply(Ok(status)));
            }
            QueryKind::Delete { .. } if self.phase == Phase::Sealing => {
                self.agenda.answer_when_stored(session, reply(Ok(status)));
            }
            QueryKind::Delete { if_unused: true, .. } if status.consumers > 0 => {
                self.answer(session, reply(Err(QueueError::InUse)), queue.context);
            }
            QueryKind::Delete { if_empty: true, .. }
                if status.ready + status.delayed + status.dead_letters_pending > 0 =>
            {
                self.answer(session, reply(Err(QueueError::NotEmpty)), queue.context);
            }
            QueryKind::Delete { .. } => {
                if status.dead_letters_pending > 0 {
                    let count = status.dead_letters_pending;
                    tracing::warn!(queue = self.queue.0, count, "deleting dead letters that no target has taken");
                }
                self.seal(now + DELETION_GRACE);
                self.agenda.answer_when_stored(session, reply(Ok(status)));
            }
        }
    }

    pub fn status(&self, log: &Log, contents: &Contents, context: &Context) -> QueueStatus {
        let roster = log.roster(&context.host);
        let readers = self.stream.as_ref().map(|stream| &stream.readers);
        let stream = self
            .rules
            .stream
            .zip(readers)
            .map(|(rules, readers)| Box::new(stream::status(contents, &rules, |name| readers.count_named(name))));
        QueueStatus {
            ready: stream.as_ref().map_or(self.dispatcher.ready.ids().count(), |stream| stream.records),
            unacknowledged: self.dispatcher.out_count(),
            delayed: self.dispatcher.delayed().count(),
            dead_letters_pending: contents.machine.outbox.values().map(IdSet::count).sum(),
            message_bytes: 0,
            dropped: contents.machine.dropped.clone(),
            consumers: readers.map_or(self.dispatcher.consumers.count(), |readers| readers.count()) as u32,
            active_consumer: self.dispatcher.consumers.active(),
            leader: context.origin.node,
            term: self.term,
            lag: roster.lag,
            to_copy: Vec::new(),
            members: roster.members,
            online: roster.online,
            synchronised: roster.in_step,
            stream,
        }
    }

    /// Auto-delete and `x-expires`. Returns when to judge again.
    pub(super) fn judge_disuse(&mut self, has_dead_letters: bool, now: Millis) -> Option<Millis> {
        let is_abandoned = self.rules.auto_delete && self.has_had_consumer;
        if is_abandoned && !std::mem::replace(&mut self.is_use_logged, true) {
            self.agenda.add(Command::Use(true), 0);
        }
        let has_consumers = self.dispatcher.consumers.count() > 0;
        if has_consumers || std::mem::replace(&mut self.had_consumers, has_consumers) {
            (self.used_at, self.had_consumers) = (now, has_consumers);
        }
        let end = if is_abandoned { now } else { self.used_at + self.rules.expires? };
        // What has already died still goes to its target. That runs the queue again.
        if has_consumers || has_dead_letters {
            return None;
        }
        if end <= now {
            self.seal(now);
        }
        (end > now).then_some(end)
    }

    fn seal(&mut self, delete_at: Millis) {
        (self.phase, self.delete_at) = (Phase::Sealing, Some(delete_at));
        self.agenda.publishes.clear();
        self.agenda.add(Command::Seal, 0);
    }
}
