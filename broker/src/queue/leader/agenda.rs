//! What has piled up for the next submission to the log.

use std::collections::VecDeque;

use leveret_cluster::raft::Millis;

use super::Session;
use crate::engine::api::Reason;
use crate::id_set::IdList;
use crate::ids::NodeId;
use crate::queue::machine::Command;
use crate::queue::note::{Answer, Publish};

#[derive(Default)]
pub struct Agenda {
    /// These wait while the node has no room. Nothing else does, so that a full node can be drained.
    pub publishes: VecDeque<(Session, Publish)>,
    pub commands: Vec<Command>,
    /// To be sent once the commands are safe.
    pub answers: Vec<(Session, Answer)>,
    /// When to submit the commands even without a publish with which to share a sync.
    pub due: Option<Millis>,
    /// One of the answers promises that they are on disk.
    pub must_sync: bool,
}

impl Agenda {
    pub fn add(&mut self, command: Command, due: Millis) {
        self.due = Some(self.due.map_or(due, |other| other.min(due)));
        match (self.commands.last_mut(), command) {
            (Some(Command::Remove(earlier)), Command::Remove(ids)) => earlier.extend(ids.ranges()),
            (
                Some(Command::Drop { reason: earlier_reason, ids: earlier, is_dead_letter: was_dead_letter }),
                Command::Drop { reason, ids, is_dead_letter },
            ) if (*earlier_reason, *was_dead_letter) == (reason, is_dead_letter) => earlier.extend(ids.ranges()),
            (_, command) => self.commands.push(command),
        }
    }

    pub fn drop_now(&mut self, reason: Reason, ids: IdList, is_dead_letter: bool) {
        self.add(Command::Drop { reason, ids, is_dead_letter }, 0);
    }

    pub fn has_dead_letters(&self) -> bool {
        self.commands.iter().any(|command| matches!(command, Command::Drop { is_dead_letter: true, .. }))
    }

    pub fn confirm_removal(&mut self, session: Session, ids: IdList) {
        match self.answers.last_mut() {
            Some((to, Answer::Removed(earlier))) if *to == session => earlier.extend(ids.ranges()),
            _ => self.answers.push((session, Answer::Removed(ids))),
        }
    }

    pub fn answer_when_stored(&mut self, session: Session, answer: Answer) {
        self.answers.push((session, answer));
        (self.due, self.must_sync) = (Some(0), true);
    }

    /// Its handle still has them.
    pub fn drop_node(&mut self, node: NodeId) {
        self.publishes.retain(|(session, _)| session.node != node);
    }
}
