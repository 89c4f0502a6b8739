//! How a queue ends: deleted on request or for disuse, and in either case only once its dead letters have left.

use leveret_cluster::raft::Millis;

use super::{Leader, Phase, Queue, Session};
use crate::engine::api::QueryKind;
use crate::queue::machine::Command;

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
    pub(super) fn postpone_deletion(&mut self, session: Session, question: u64, kind: QueryKind, now: Millis) {
        self.deletions.push_back(Deletion { session, question, kind, latest: now + DELETION_PATIENCE });
    }

    pub(super) fn go_on_deleting(&mut self, queue: &mut Queue) {
        while let Some(latest) = self.deletions.front().map(|deletion| deletion.latest)
            && (latest <= queue.context.host.now || !self.has_dead_letters(queue))
            && let Some(Deletion { session, question, kind, .. }) = self.deletions.pop_front()
        {
            self.on_query(session, question, kind, true, queue);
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

    pub(super) fn seal(&mut self, delete_at: Millis) {
        (self.phase, self.delete_at) = (Phase::Sealing, Some(delete_at));
        self.agenda.publishes.clear();
        self.agenda.add(Command::Seal, 0);
    }
}
