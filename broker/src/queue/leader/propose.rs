//! Turns all that has piled up into one submission to the log, and answers what has become safe.

use super::{Leader, Phase, Queue};
use crate::queue::machine::{Command, Stamp};
use crate::queue::note::Answer;

impl Leader {
    /// False if there was nothing to submit.
    pub(super) fn propose(&mut self, is_full: bool, Queue { log, contents, context }: &mut Queue) -> bool {
        let (agenda, now) = (&mut self.agenda, context.host.now);
        // A limit cannot be judged before it is known what the nodes hold and what the rest weighs.
        let can_judge =
            !self.rules.refuses_when_full() || (self.awaited.is_empty() && self.dispatcher.ready.unweighed().is_none());
        let publishes =
            !agenda.publishes.is_empty() && self.phase == Phase::Serving && context.has_room() && !is_full && can_judge;
        let is_due = agenda.due.is_some_and(|due| due <= now || self.phase != Phase::Serving);
        if !(publishes || is_due || (log.is_replicated() && self.marks.is_urgent())) || !log.takes_commands() {
            return false;
        }

        let has_dead_letters = agenda.has_dead_letters();
        let (mut commands, mut answers) = (std::mem::take(&mut agenda.commands), std::mem::take(&mut agenda.answers));
        // After the removals: a retiring leader lowers the marks below messages that it knows to be acknowledged.
        commands.extend(self.marks.take_proposals());
        while let Some((session, publish)) = agenda.publishes.pop_front_if(|_| publishes && context.has_room()) {
            let (number, machine) = (publish.number, &contents.machine);
            let stamp = Stamp { origin: session.origin(), number };
            if !machine.stamps.has_seen(stamp) {
                context.allowance = context.allowance.saturating_sub(publish.batch.bytes.len());
                context.throttle.on_published(publish.batch.bytes.len());
                let append = self.intake.shape(stamp, publish, &self.rules, &self.dispatcher, machine, now);
                commands.push(Command::Append(append));
            }
            match answers.last_mut() {
                Some((to, Answer::Stored { through, .. })) if *to == session => *through = number,
                _ => answers.push((session, Answer::Stored { from: number, through: number, refusals: Vec::new() })),
            }
        }
        agenda.due = None;
        let point = log.submit(commands, std::mem::take(&mut agenda.must_sync), contents, &mut context.host);
        self.intake.on_submitted(point);
        if has_dead_letters {
            self.outbox.proposed_at = point;
        }
        self.promised.extend(answers.into_iter().map(|(session, answer)| (point, session, answer)));
        true
    }

    pub(super) fn keep_promises(&mut self, Queue { log, contents, context }: &mut Queue) {
        let safe = log.safe_through(&context.host);
        while let Some((_, session, mut answer)) = self.promised.pop_front_if(|promise| promise.0 <= safe) {
            // The machine knows, and not we: an earlier leader may have judged the batch.
            if let Answer::Stored { from, through, refusals } = &mut answer {
                *refusals = contents.machine.refusals.among(session.origin(), *from..=*through);
            }
            self.answer(session, answer, context);
        }
    }
}
