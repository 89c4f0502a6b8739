//! Turns all that has piled up into one submission to the log.

use std::collections::VecDeque;

use leveret_cluster::raft::Millis;

use super::{Leader, Phase, Session};
use crate::engine::Context;
use crate::id_set::IdList;
use crate::ids::{NodeId, Origin};
use crate::message::Batch;
use crate::queue::contents::Contents;
use crate::queue::log::Log;
use crate::queue::machine::{Command, Stamp};
use crate::queue::note::Answer;

#[derive(Default)]
pub struct Agenda {
    /// These wait while the node has no room. Nothing else does, so that a full node can be drained.
    publishes: VecDeque<(Session, u64, Batch)>,
    /// By who acknowledged them, if anybody did.
    removals: Vec<(Option<Session>, IdList)>,
    removals_due: Option<Millis>,
    commands: Vec<Command>,
    answers: Vec<(Session, Answer)>,
}

impl Agenda {
    pub fn add_publish(&mut self, session: Session, number: u64, batch: Batch) {
        self.publishes.push_back((session, number, batch));
    }

    pub fn add_removal(&mut self, by: Option<Session>, ids: IdList, due: Millis) {
        self.removals_due = Some(self.removals_due.map_or(due, |other| other.min(due)));
        match self.removals.iter_mut().find(|(session, _)| *session == by) {
            Some((_, earlier)) => earlier.extend(ids.ranges()),
            None => self.removals.push((by, ids)),
        }
    }

    pub fn add(&mut self, command: Command) {
        self.commands.push(command);
    }

    pub fn answer_when_stored(&mut self, session: Session, answer: Answer) {
        self.answers.push((session, answer));
    }

    pub fn has_publishes(&self) -> bool {
        !self.publishes.is_empty()
    }

    /// Its handle still has them.
    pub fn drop_node(&mut self, node: NodeId) {
        self.publishes.retain(|(session, ..)| session.node != node);
    }

    pub fn drop_publishes(&mut self) {
        self.publishes.clear();
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.removals_due
    }
}

impl Leader {
    /// False if there was nothing to submit.
    pub(super) fn propose(
        &mut self,
        is_full: bool,
        log: &mut Log,
        contents: &mut Contents,
        context: &mut Context,
    ) -> bool {
        let (agenda, time) = (&mut self.agenda, context.host.now);
        let publishes = agenda.has_publishes() && self.phase == Phase::Serving && context.has_room() && !is_full;
        let must_sync = !agenda.answers.is_empty();
        let removals = agenda.removals_due.is_some_and(|due| due <= time || self.phase != Phase::Serving);
        let mark = log.is_replicated() && self.mark.is_urgent();
        if !(publishes || must_sync || removals || mark || !agenda.commands.is_empty()) || !log.takes_commands() {
            return false;
        }

        let (mut commands, mut answers) = (Vec::new(), std::mem::take(&mut agenda.answers));
        agenda.removals_due = None;
        for (by, ids) in agenda.removals.drain(..) {
            answers.extend(by.map(|session| (session, Answer::Removed(ids.clone()))));
            commands.push(Command::Remove(ids));
        }
        // After the removals: a retiring leader lowers the mark below messages that it knows to be acknowledged.
        commands.extend(self.mark.take_proposal().map(Command::Mark));
        while let Some((session, number, batch)) = agenda.publishes.pop_front_if(|_| publishes && context.has_room()) {
            let stamp = Stamp { origin: Origin { node: session.node, boot: session.boot }, number };
            if !contents.machine.has_seen(stamp) {
                context.allowance = context.allowance.saturating_sub(batch.bytes.len());
                commands.push(Command::Append { stamp, time, batch });
            }
            match answers.last_mut() {
                Some((to, Answer::Stored { through })) if *to == session => *through = number,
                _ => answers.push((session, Answer::Stored { through: number })),
            }
        }
        commands.append(&mut agenda.commands);

        let point = log.submit(commands, must_sync, contents, &mut context.host);
        self.promised.extend(answers.into_iter().map(|(session, answer)| (point, session, answer)));
        true
    }
}
