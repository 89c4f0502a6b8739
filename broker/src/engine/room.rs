//! Keeps the node within its memory and its disk: what goes to segments, when publishes wait, and the disk alarm.

use leveret_cluster::raft::Millis;

use super::{Done, Engine, Job, METADATA_LOG};
use crate::ids::QueueId;

/// Even in a queue that is being consumed, a message of this age is part of a backlog.
const BACKLOG_AGE: Millis = 500;
/// A consumer takes a huge message sooner than a disk does, and is given this long for it.
const HEAD_START: Millis = 150;
const LOOK_EVERY: Millis = 50;
const RETRY_AFTER: Millis = 500;
/// How long records that nobody waits for, such as a local queue's acknowledgements, may wait for company.
const FLUSH_AFTER: Millis = 20;
const CHORES_EVERY: Millis = 1000;

#[derive(Default)]
pub struct Room {
    has_disk_alarm: bool,
    /// The journal cannot count on getting more files.
    is_disk_tight: bool,
    /// Whether the journal was crowded at the last chores.
    was_crowded: bool,
    /// No search for something to spill before this time, and one is due then if `is_over`.
    look_at: Millis,
    is_over: bool,
    /// How much was in memory at the last search. A good deal more brings the next one forward.
    looked_with: usize,
    has_failed: bool,
    flush_at: Option<Millis>,
    chores_at: Millis,
}

impl Room {
    pub fn deadline(&self) -> Millis {
        let look_at = self.is_over.then_some(self.look_at);
        self.flush_at.into_iter().chain(look_at).fold(self.chores_at, Millis::min)
    }
}

impl Engine {
    pub(super) fn judge_room(&mut self) {
        let (budget, ledger, resident) = (&self.context.budget, &self.context.host.ledger, self.queues.resident());
        let live_bytes = (resident.journaled + self.metadata.stored_bytes()) as u64;
        let in_memory = (budget.busy + budget.busy / 2).saturating_sub(resident.all);
        let in_journal =
            ledger.allowance(live_bytes).min((2 * budget.journal.file).saturating_sub(ledger.unsynced_bytes()));
        self.context.allowance = if self.room.has_disk_alarm { 0 } else { in_memory.min(in_journal as usize) };
        // What fills the journal may be a follower's stale entries, which only catching up frees.
        self.context.can_catch_up = resident.all == 0 && !self.room.has_disk_alarm;
        self.context.out.live_bytes = live_bytes;
        if self.context.has_room() {
            self.queues.on_room();
        }
    }

    /// Far past the point at which leaders stop, a follower stops taking entries too.
    pub(super) fn is_overloaded(&self) -> bool {
        let (budget, ledger) = (&self.context.budget, &self.context.host.ledger);
        self.queues.resident().all > 3 * budget.busy
            || (self.room.has_disk_alarm && ledger.allowance(self.context.out.live_bytes) == 0)
            || ledger.unsynced_bytes() > 8 * budget.journal.file
    }

    pub(super) fn on_done(&mut self, done: Done) {
        let (queue, written) = match done {
            Done::Measured { free_bytes } => return self.on_free_space(free_bytes),
            Done::Loaded { queue, .. }
            | Done::Gathered { queue, .. }
            | Done::Verified { queue, .. }
            | Done::Sought { queue, .. } => (queue, None),
            Done::Cleaned { queue, ref chore, .. } => (queue, Some(chore.number)),
            Done::Written { queue, segment, ref result } => {
                self.context.writes -= 1;
                self.room.has_failed = result.is_none();
                self.room.look_at = self.context.host.now + if result.is_some() { 0 } else { RETRY_AFTER };
                (queue, Some(segment))
            }
        };
        match self.queues.replica(queue) {
            Some(replica) => replica.on_done(done, &mut self.context),
            None => self.context.delete_when_synced(Vec::from_iter(written)),
        }
    }

    pub(super) fn on_free_space(&mut self, free_bytes: u64) {
        let file = self.context.budget.journal.file;
        self.context.out.free_bytes = Some(free_bytes);
        self.room.is_disk_tight = free_bytes < 64 * file;
        let clearance = if self.room.has_disk_alarm { file } else { 0 };
        let has_alarm = free_bytes < self.context.budget.disk_limit().saturating_add(clearance);
        match (std::mem::replace(&mut self.room.has_disk_alarm, has_alarm), has_alarm) {
            (false, true) => tracing::warn!(free_bytes, "the disk is nearly full: publishers are blocked"),
            (true, false) => tracing::info!(free_bytes, "the disk has room again: publishers go on"),
            _ => {}
        }
        // A batch needs room in the journal and in a segment. Rounded down, so that the figure seldom changes.
        let largest = 1usize << (free_bytes / 2).clamp(file / 2, 64 * file).ilog2();
        self.context.report(|report| (report.has_disk_alarm, report.largest_batch) = (has_alarm, largest));
    }

    pub(super) fn keep_house(&mut self) {
        let (now, resident, live_bytes) = (self.context.host.now, self.queues.resident(), self.context.out.live_bytes);
        let is_crowded = self.context.host.ledger.is_crowded_by(live_bytes);
        let are_chores_due = self.room.chores_at <= now;
        // Bases are smallest between two spills, unless so much is in memory that it had better go first.
        if !is_crowded {
            self.reclaim_journal(are_chores_due);
        }
        self.room.is_over = self.context.writes == 0 && (is_crowded || resident.all > self.context.budget.calm);
        let has_memory_alarm = self.context.liveness.report_of(self.context.origin.node).has_memory_alarm;
        let is_pressed = is_crowded || has_memory_alarm || resident.all > self.context.budget.busy;
        let has_grown = resident.all > self.room.looked_with + self.context.budget.calm / 2;
        if self.room.is_over && (self.room.look_at <= now || (has_grown && !self.room.has_failed)) {
            self.spill(is_pressed);
        }
        self.room.looked_with = self.room.looked_with.min(resident.all);
        // What crowds the ring is usually about to be committed and spilled, so copying it is the last resort.
        if is_crowded && (self.room.is_disk_tight || (are_chores_due && self.room.was_crowded)) {
            self.reclaim_journal(are_chores_due);
        }
        if are_chores_due {
            self.room.chores_at = now + CHORES_EVERY;
            self.room.was_crowded = is_crowded;
            self.do_chores();
            if is_crowded && !self.room.has_disk_alarm {
                self.context.host.ledger.ask_for_room();
            }
            self.context.host.ledger.witness();
            self.context.out.jobs.push(Job::Delete(Vec::new()));
        }

        let (budget, awake) = (self.context.budget, self.queues.awake_count());
        self.context.host.retention = budget.retention / (1 + awake / 4).min(128);
        self.context.chunk_bytes = budget.chunk / (1 + awake / 16).min(32);
        let ledger = &mut self.context.host.ledger;
        if !ledger.has_queued() {
            self.room.flush_at = None;
        } else if *self.room.flush_at.get_or_insert(now + FLUSH_AFTER) <= now {
            self.room.flush_at = None;
            ledger.flush();
        }
    }

    fn reclaim_journal(&mut self, insist: bool) {
        if self.context.writes > 0 {
            return;
        }
        for log in self.context.host.ledger.in_the_way(self.context.out.live_bytes, insist) {
            if log == METADATA_LOG {
                self.metadata.rebase(&mut self.context);
            } else if let Some(replica) = self.queues.replica(QueueId(log.0)) {
                replica.rebase(&mut self.context);
            }
            self.context.host.ledger.flush();
        }
    }

    /// Starts writes for the queues that have most to give, until what remains is within the budget.
    fn spill(&mut self, is_pressed: bool) {
        let (now, budget) = (self.context.host.now, self.context.budget);
        let mut candidates: Vec<(usize, QueueId, Millis)> = Vec::new();
        (self.room.look_at, self.room.looked_with) = (now + CHORES_EVERY, self.queues.resident().all);
        for replica in self.queues.holders() {
            let lately = now.saturating_sub(HEAD_START);
            let has_head_start = replica.resident_bytes() > budget.busy
                && replica.drained_at() + CHORES_EVERY > now
                && replica.spillable_bytes(lately) == 0;
            if has_head_start || replica.is_consumed(now) {
                self.room.look_at = now + LOOK_EVERY;
            }
            let arrived_before = match replica.is_consumed(now) && !is_pressed {
                true => now.saturating_sub(BACKLOG_AGE),
                false if has_head_start => lately,
                false => Millis::MAX,
            };
            let bytes = replica.spillable_bytes(arrived_before);
            // A file and a sync for a few bytes would cost more than they free.
            if bytes >= budget.chunk / 32 || (is_pressed && bytes > 0) {
                candidates.push((bytes, replica.def.id, arrived_before));
            }
        }
        candidates.sort_unstable();
        let mut excess = (self.queues.resident().all.saturating_sub(budget.calm / 2)).clamp(1, 4 * budget.segment);
        while excess > 0
            && let Some((bytes, queue, arrived_before)) = candidates.pop()
        {
            excess = excess.saturating_sub(bytes);
            if let Some(replica) = self.queues.replica(queue) {
                replica.spill(arrived_before, &mut self.context);
            }
        }
    }
}
