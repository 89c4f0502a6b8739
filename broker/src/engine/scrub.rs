//! Reads every segment now and then, so that damage is found while other replicas still have good copies.

use leveret_cluster::raft::Millis;

use super::Engine;
use crate::ids::QueueId;

#[derive(Default)]
pub struct Scrub {
    /// What is left of this round: a queue, and an id in one of its segments.
    left: Vec<(QueueId, u64)>,
    next_round: Option<Millis>,
}

impl Engine {
    /// Checks one segment.
    pub(super) fn scrub(&mut self) {
        let (now, every) = (self.context.host.now, self.context.budget.scrub_every);
        // The first round comes early, since some nodes never run for long.
        let next_round = self.scrub.next_round.get_or_insert(now + every / 64);
        if self.scrub.left.is_empty() && *next_round <= now {
            *next_round = now + every;
            let all = self.queues.replicas().flat_map(|replica| replica.segment_ids().map(|id| (replica.def.id, id)));
            self.scrub.left = all.collect();
        }
        if self.context.writes == 0
            && let Some((queue, id)) = self.scrub.left.pop()
            && let Some(replica) = self.queues.replica(queue)
        {
            replica.verify(id, &mut self.context);
        }
    }
}
