//! Raft's clock, which stands still while a group has nothing to do.

use raft::ProgressState;

use super::{Group, Host, Millis};

const TICK: Millis = 100;
/// Long, since heartbeats wait behind the largest message on the slowest link, and answers behind its sync.
pub(super) const ELECTION_TICKS: usize = 100;
const HAND_OVER_TICKS: usize = 10;

#[derive(Default)]
pub(super) struct Pace {
    is_asleep: bool,
    next_tick: Option<Millis>,
    ticks: u32,
    /// Something has happened since the last tick.
    is_stirred: bool,
}

impl Pace {
    pub fn wake(&mut self) {
        (self.is_asleep, self.is_stirred) = (false, true);
    }

    pub fn sleep(&mut self) {
        (self.is_asleep, self.next_tick) = (true, None);
    }

    pub fn is_asleep(&self) -> bool {
        self.is_asleep
    }

    pub fn next_tick(&self) -> Option<Millis> {
        self.next_tick
    }

    pub fn schedule(&mut self, now: Millis) {
        if !self.is_asleep {
            self.next_tick.get_or_insert(now + TICK);
        }
    }
}

impl Group {
    /// Ticks once at most: time that a busy machine missed must not count against anybody.
    pub(super) fn keep_pace(&mut self, host: &Host) {
        if self.pace.next_tick.take_if(|due| *due <= host.now).is_none() {
            return;
        }
        if !std::mem::take(&mut self.pace.is_stirred) && self.can_sleep(host) {
            self.pace.sleep();
            // This heartbeat puts the followers to sleep too.
            self.node.ping();
            self.node.mut_store().shrink();
            self.node.raft.maybe_free_inflight_buffers();
            return;
        }
        if self.leads() || self.is_stored() {
            // Raft draws this from the thread's random numbers, which a simulation could not replay.
            let spread = (self.id.0 + self.term() + 7 * u64::from(self.replica().node().0)) as usize % ELECTION_TICKS;
            self.node.raft.set_randomized_election_timeout(ELECTION_TICKS + spread);
            self.node.tick();
        }
        // Raft counts from the start of a hand-over, and would take no proposals until its own timeout.
        if self.node.raft.election_elapsed >= HAND_OVER_TICKS {
            self.node.raft.abort_leader_transfer();
        }
        self.pace.ticks += 1;
        if self.leads() && self.pace.ticks.is_multiple_of(5) {
            let waiting = self.followers().filter(|(_, progress)| progress.state == ProgressState::Snapshot);
            self.lagging = waiting.map(|(replica, _)| replica).filter(|replica| host.reaches(replica.node())).collect();
        }
    }

    fn can_sleep(&self, host: &Host) -> bool {
        if !self.leads() {
            // Only a message or a link can change anything for it.
            return !self.node.raft.promotable() || (self.leader().is_none() && !self.has_majority(host));
        }
        let last = self.last_index();
        let mut reachable = self.followers().filter(|(replica, _)| host.reaches(replica.node()));
        self.takes_proposals()
            && self.applied() == last
            && reachable.all(|(_, progress)| progress.matched == last && progress.committed_index == last)
    }
}
