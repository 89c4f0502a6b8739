//! The requests that are answered with the queue's status: to see it, to purge, to delete, to set a position.

use leveret_cluster::raft::Millis;

use super::{Leader, Phase, Queue, Session};
use crate::engine::Context;
use crate::engine::api::{QueryKind, QueueError, QueueStatus};
use crate::id_set::IdSet;
use crate::queue::contents::Contents;
use crate::queue::log::Log;
use crate::queue::note::Answer;
use crate::queue::stream;

/// How long the node that asked for a deletion has to finish it. If it does, it learns how many messages went.
const DELETION_GRACE: Millis = 1000;

impl Leader {
    pub(super) fn on_query(
        &mut self,
        session: Session,
        question: u64,
        kind: QueryKind,
        is_clients: bool,
        queue: &mut Queue,
    ) {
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
}
