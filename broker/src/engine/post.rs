//! Takes what another node, or this one, has said to the part of the engine that it is for.

use leveret_storage::journal::LogId;

use super::{Engine, Envelope, METADATA_LOG};
use crate::ids::{NodeId, QueueId};
use crate::queue::{Answer, Note};

impl Engine {
    pub(super) fn on_envelope(&mut self, from: NodeId, envelope: Envelope) {
        const MOST_EARLY: usize = 4096;
        let topology = self.metadata.topology();
        if let Some(queue) = envelope.awaited_queue()
            && topology.queue_by_id(queue).is_none()
            && !topology.was_deleted(queue)
        {
            // Dropping it is safe too, as it will be repeated. Keeping it saves the wait.
            if self.early.len() < MOST_EARLY {
                self.early.push_back((from, envelope));
            }
            return;
        }
        match envelope {
            Envelope::Raft(METADATA_LOG, message) => self.metadata.step(message, &self.context),
            // The leader will send it again.
            Envelope::Raft(_, message) if message.message_bytes() > 0 && self.is_overloaded() => {}
            Envelope::Raft(LogId(queue), message) => {
                self.give_up_dormant(QueueId(queue));
                if let Some(replica) = self.queues.replica(QueueId(queue)) {
                    replica.step(message, &self.context);
                }
            }
            Envelope::Propose(proposal) => self.metadata.on_proposal(proposal),
            Envelope::Report(report) => {
                self.context.liveness.on_report(from, report);
                self.metadata.wake();
            }
            Envelope::Queue(queue, note) => self.on_note(from, queue, note),
            // The sender is of a majority that was given up as lost.
            Envelope::Dismissal(generation) if generation < self.metadata.generation() => {}
            Envelope::Dismissal(_) => self.context.liveness.on_dismissal(),
            Envelope::Succession(message) => self.on_succession(from, message),
            Envelope::Recovery(message) => self.on_recovery(from, message),
        }
    }

    fn on_note(&mut self, from: NodeId, queue: QueueId, note: Note) {
        let context = &mut self.context;
        match note {
            Note::Answer { session, answer } => {
                if let Some(handle) = self.queues.handle(queue) {
                    handle.on_answer(session, answer, context);
                }
            }
            Note::Records(records) => {
                if let Some(handle) = self.queues.handle(queue) {
                    handle.on_records((records.reader, records.serial), Some(*records), context);
                }
            }
            Note::Elsewhere { reader, serial } => {
                if let Some(handle) = self.queues.handle(queue) {
                    handle.on_records((reader, serial), None, context);
                }
            }
            Note::Read(read) if self.queues.look_at(queue).is_none() => context.post(from, queue, read.refusal()),
            Note::Leading { term } => match self.queues.handle(queue) {
                Some(handle) => handle.on_leading(from, term, context),
                None => context.post(from, queue, Note::NoHandle),
            },
            // The leader has resigned since it called, and its successor may not have reached that node.
            Note::Attach(attach) if !self.queues.look_at(queue).is_some_and(|it| it.leads_in(attach.term)) => {
                context.post(from, queue, Note::Answer { session: attach.session, answer: Answer::Resigned });
            }
            note => {
                if let Some(replica) = self.queues.replica(queue) {
                    replica.on_note(from, note, context);
                }
            }
        }
    }

    pub(super) fn loop_back(&mut self) {
        while let Some((queue, note)) = self.context.loopback.pop_front() {
            self.on_note(self.context.origin.node, queue, note);
        }
    }

    /// It may be this node.
    pub(super) fn tell_node(&mut self, node: NodeId, envelope: Envelope) {
        if node == self.context.origin.node {
            self.on_envelope(node, envelope)
        } else {
            self.context.send(node, envelope)
        }
    }
}
