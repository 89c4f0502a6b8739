//! Joins the dispatcher's offers with the store's bytes.

use std::ops::Range;

use super::{Leader, Phase};
use crate::engine::Context;
use crate::engine::api::Delivery;
use crate::ids::NodeId;
use crate::queue::contents::Contents;
use crate::queue::dispatcher::Taker;
use crate::queue::log::Log;
use crate::queue::note::Answer;
use crate::queue::store::Fetched;

impl Leader {
    pub(super) fn deliver(&mut self, log: &mut Log, contents: &mut Contents, context: &mut Context) {
        if self.phase != Phase::Serving || !self.awaited.is_empty() {
            return;
        }
        let limit = if log.is_replicated() { contents.machine.mark } else { u64::MAX };
        let share = self.dispatcher.share();
        while let Some(offer) = self.dispatcher.offer(share) {
            let ids = offer.ids;
            if ids.start >= limit {
                self.mark.on_stall(ids.start, ids.end - ids.start);
                break;
            }
            let run = match contents.store.read(self.queue, ids.start..ids.end.min(limit), offer.max_bytes, context) {
                Fetched::Run(run) => run,
                Fetched::Later => break,
                Fetched::Lost(ids) if self.give_up(ids.clone(), log, context) => continue,
                Fetched::Lost(_) => break,
            };
            self.dispatcher.hand_out(offer.taker, &run);
            if log.is_replicated() {
                self.mark.on_delivered(run.end());
            }
            let delivery = Delivery { run, redelivered: offer.redelivered };
            match offer.taker {
                Taker::Consumer((node, consumer)) => self.tell(node, Answer::Deliver { consumer, delivery }, context),
                Taker::Get(node, question) => {
                    let message = Some((delivery, self.dispatcher.ready_count()));
                    self.tell(node, Answer::Got { question, message }, context);
                }
            }
        }
        while let Some((node, question)) = self.dispatcher.take_hopeless_get() {
            self.tell(node, Answer::Got { question, message: None }, context);
        }
    }

    /// Messages that this node cannot read are dropped only if no other has a copy. Otherwise that one must lead.
    fn give_up(&mut self, ids: Range<u64>, log: &mut Log, context: &mut Context) -> bool {
        let (queue, count) = (self.queue.0, ids.end - ids.start);
        if let Some(group) = log.group().filter(|group| !group.is_sole_voter()) {
            if group.takes_proposals() && group.hand_over(|_| true, &context.host) {
                tracing::error!(queue, "this replica has unreadable messages, and hands the lead to another");
            }
            return false;
        }
        tracing::error!(queue, count, "messages are unreadable and lost; the queue goes on with the next");
        let ids = ids.into();
        self.dispatcher.remove(&ids);
        self.agenda.add_removal(None, ids, context.host.now);
        true
    }

    fn tell(&self, node: NodeId, answer: Answer, context: &mut Context) {
        if let Some(&session) = self.sessions.get(&node) {
            self.answer(session, answer, context);
        }
    }
}
