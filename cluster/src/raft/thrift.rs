//! Lets the followers that a commit does not need take light traffic in batches.
//!
//! A majority is sent each entry at once. For the others a few milliseconds' worth is gathered, so that they wake and
//! sync once for all of it. If one of the majority falls behind, another overtakes it and takes its place.

use raft::ProgressState;

use super::{Group, Host, Message, Millis};
use crate::ReplicaId;

const GATHER_FOR: Millis = 3;
/// Traffic of this size comes in batches anyway.
const MOST_GATHERED: usize = 16 << 10;
const MESSAGE_OVERHEAD: usize = 64;

#[derive(Default)]
pub(super) struct Thrift {
    gathered: Vec<Message>,
    bytes: usize,
    due: Option<Millis>,
}

impl Thrift {
    pub fn deadline(&self) -> Option<Millis> {
        self.due
    }
}

impl Group {
    pub(super) fn post(&mut self, message: Message, host: &mut Host) {
        let bytes = message.message_bytes();
        if bytes > 0 && host.congested.contains(&message.recipient()) {
            return;
        }
        if message.is_append() && self.thrift.bytes + bytes < MOST_GATHERED && self.can_wait(message.to, host) {
            self.thrift.due.get_or_insert(host.now + GATHER_FOR);
            self.thrift.bytes += bytes + MESSAGE_OVERHEAD;
            return self.thrift.gathered.push(message);
        }
        if self.thrift.gathered.iter().any(|earlier| earlier.to == message.to) {
            self.post_gathered(host);
        }
        host.outbox.push((self.id, message));
    }

    pub(super) fn post_if_due(&mut self, host: &mut Host) {
        if self.thrift.due.is_some_and(|due| due <= host.now) {
            self.post_gathered(host);
        }
    }

    fn post_gathered(&mut self, host: &mut Host) {
        host.outbox.extend(std::mem::take(&mut self.thrift).gathered.into_iter().map(|message| (self.id, message)));
    }

    fn can_wait(&self, follower: ReplicaId, host: &Host) -> bool {
        let rank = |voter: ReplicaId| {
            let progress = self.node.raft.prs().get(voter.0).filter(|it| it.state == ProgressState::Replicate)?;
            host.reaches(voter.node()).then_some((progress.matched, voter))
        };
        let Some(own) = rank(follower).filter(|_| !self.is_prompt && self.takes_proposals()) else { return false };
        let ahead = self.voters().filter(|&voter| voter == self.replica() || rank(voter) > Some(own));
        2 * ahead.count() > self.voters().count()
    }
}
