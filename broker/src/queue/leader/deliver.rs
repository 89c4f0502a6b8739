//! Joins the dispatcher's offers with the store's bytes.

use std::ops::Range;

use super::{Leader, Queue};
use crate::engine::Context;
use crate::engine::api::{Delivery, Reason};
use crate::ids::NodeId;
use crate::message::Run;
use crate::queue::dispatcher::Taker;
use crate::queue::headers::with_delivery_count;
use crate::queue::lane::lane_of;
use crate::queue::machine::Command;
use crate::queue::note::Answer;
use crate::queue::store::Fetched;

/// What came of trying to read some messages.
pub enum Read {
    Run(Run),
    /// They were unreadable and have been dropped, so go on with the next.
    Dropped,
    Later,
}

impl Leader {
    /// Returns false if somebody who could take a message is still waiting for it.
    pub(super) fn deliver(&mut self, queue: &mut Queue) -> bool {
        let share = self.dispatcher.share();
        while let Some(offer) = self.dispatcher.offer(share) {
            let (mut ids, machine) = (offer.ids, &queue.contents.machine);
            if queue.log.is_replicated() {
                let mark = machine.lane(lane_of(ids.start)).mark;
                if ids.start >= mark {
                    self.marks.on_stall(ids.start, ids.end - ids.start, machine);
                    return false;
                }
                ids.end = ids.end.min(mark);
            }
            let returns = match self.returns.range(ids.clone()).next() {
                Some((&id, &count)) => {
                    ids.end = id.max(ids.start + 1);
                    (id == ids.start).then_some(count)
                }
                None => None,
            };
            queue.contents.stores.gather_if_scattered(self.queue, self.dispatcher.ready.ids(), queue.context);
            let run = match self.read(ids, offer.max_bytes, queue) {
                Read::Run(run) => run,
                Read::Dropped => continue,
                Read::Later => return false,
            };
            let run = if let Some(count) = returns { with_delivery_count(run, count) } else { run };
            self.dispatcher.hand_out(offer.taker, &run);
            if queue.log.is_replicated() {
                self.marks.on_delivered(run.end(), &queue.contents.machine);
            }
            let delivery = Delivery { run, redelivered: offer.redelivered };
            match offer.taker {
                Taker::Consumer((node, consumer)) => {
                    self.tell(node, Answer::Deliver { consumer, delivery }, queue.context)
                }
                Taker::Get(node, question) => {
                    let message = Some((delivery, self.dispatcher.ready.ids().count()));
                    self.tell(node, Answer::Got { question, message }, queue.context);
                }
            }
        }
        while let Some((node, question)) = self.dispatcher.take_hopeless_get() {
            self.tell(node, Answer::Got { question, message: None }, queue.context);
        }
        true
    }

    pub(super) fn read(&mut self, ids: Range<u64>, max_bytes: usize, queue: &mut Queue) -> Read {
        match queue.contents.stores.of(ids.start).read(self.queue, ids, max_bytes, queue.context) {
            Fetched::Run(run) => Read::Run(run),
            Fetched::Lost(_) if self.write_off_holes(queue) => Read::Dropped,
            Fetched::Lost(_) | Fetched::Later => Read::Later,
        }
    }

    /// Drops the messages that this node cannot read, and returns true, unless another has a copy to mend it with.
    pub(super) fn write_off_holes(&mut self, queue: &mut Queue) -> bool {
        if queue.log.group().is_some_and(|group| !group.is_sole_voter()) {
            return false;
        }
        let lost = queue.contents.stores.take_holes();
        if !lost.is_empty() {
            tracing::error!(
                queue = self.queue.0,
                count = lost.count(),
                "messages are unreadable and lost; the queue goes on"
            );
            self.outbox.forget(&lost);
            self.drop_messages(Reason::Unreadable, lost.clone());
            // In case they were dead letters, which a drop leaves alone.
            self.agenda.add(Command::Remove(lost), 0);
        }
        true
    }

    fn tell(&self, node: NodeId, answer: Answer, context: &mut Context) {
        if let Some(&session) = self.sessions.get(&node) {
            self.answer(session, answer, context);
        }
    }
}
