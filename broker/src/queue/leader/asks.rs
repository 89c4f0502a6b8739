//! What the leader does with each request of a handle.

use leveret_cluster::raft::Millis;

use super::{Browser, Leader, Phase, Queue, Session};
use crate::engine::Context;
use crate::engine::api::{QueryKind, Reason, Settlement};
use crate::id_set::IdList;
use crate::ids::{ConsumerId, NodeId};
use crate::queue::machine::Command;
use crate::queue::note::{Answer, Ask, Attach, LOCAL_TERM, ReaderAsk, Subscription};

/// On a replicated queue, how long an acknowledgement waits for a publish with which to share a sync.
const SETTLEMENT_PATIENCE: Millis = 5;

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
                self.postpone_deletion(session, question, kind, now);
            }
            Ask::Query { question, kind, is_clients } => self.on_query(session, question, kind, is_clients, queue),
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
}
