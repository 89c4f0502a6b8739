//! Decides when a replica of a stream moves records to segments and when it cleans, and tells the leader how far it has.

use leveret_cluster::raft::{Group, Millis};
use leveret_storage::journal::Position;

use super::bytes_of;
use crate::engine::Context;
use crate::ids::{NodeId, QueueId};
use crate::queue::contents::Contents;
use crate::queue::machine::{Machine, Outline, Stretch};
use crate::queue::note::Note;
use crate::queue::store::{Cleaned, Store};
use crate::stream::{Codec, StreamRules};
use crate::time::earliest;

/// Records are compressed in segments, so they go there this soon even if memory has room, once they are worth a write.
const COMPRESS_AFTER: Millis = 5000;
const COMPRESS_FROM: usize = 16 << 10;
/// Also bounds how often a failing disk is tried.
const SPILL_EVERY: Millis = 100;
/// While another stream of the node is being cleaned.
const TRY_EVERY: Millis = 40;

#[derive(Default)]
pub struct Upkeep {
    spill_at: Millis,
    /// Where the passes must get to. One may not, if its keys outgrow their memory.
    goal: u64,
    /// The end of what could be cleaned when the dirty ratio was last found too low.
    spared: Option<u64>,
    /// What the newest base says has been cleaned, and where the journal has that.
    saved: (Cleaned, Position),
    /// To whom that was told, in which term.
    reported: Option<(NodeId, u64, u64)>,
}

impl Upkeep {
    pub fn on_rules(&mut self) {
        self.spared = None;
    }

    /// A report may have been lost with a link.
    pub fn on_liveness(&mut self) {
        self.reported = None;
    }

    /// Returns when to run again.
    pub fn run(
        &mut self,
        queue: QueueId,
        rules: &StreamRules,
        contents: &mut Contents,
        context: &mut Context,
    ) -> Option<Millis> {
        let (machine, store, now) = (&contents.machine, contents.stores.of(0), context.host.now);
        let outline = machine.stream.as_deref()?;
        let mut spill_at = store.oldest_resident().map(|time| time + COMPRESS_AFTER);
        spill_at.take_if(|_| rules.codec == Codec::None || store.resident_bytes() < COMPRESS_FROM);

        let mut clean_at = None;
        if let Some(cleaning) = store.cleaning.as_mut().filter(|_| !rules.compacts) {
            cleaning.give_up();
        }
        if rules.compacts {
            store.go_on_cleaning(queue, machine, context);
            let cleaning = store.cleaning.get_or_insert_default();
            if cleaning.cleaned.source != rules.key_source {
                cleaning.give_up();
                cleaning.cleaned = Cleaned { source: rules.key_source, ..Cleaned::default() };
            }
            if !cleaning.is_under_way() {
                let (cleaned, rests_until) = (cleaning.cleaned, cleaning.rests_until);
                let (horizon, horizon_at) = outline.tombstone_horizon(rules.tombstone_retention, now);
                clean_at = earliest([self.judge(cleaned.below, rules, outline, store, machine, now), horizon_at]);
                let has_old_tombstones = cleaned.first_tombstone.is_some_and(|it| it < horizon.min(cleaned.below));
                match self.goal > cleaned.below || has_old_tombstones {
                    false => {}
                    true if store.filed_below() < self.goal => spill_at = Some(now),
                    true if now < rests_until => clean_at = Some(rests_until),
                    true if context.cleaner.is_some_and(|other| other != queue) => clean_at = Some(now + TRY_EVERY),
                    true => {
                        store.begin_pass(self.goal.max(cleaned.below), horizon, context);
                        store.go_on_cleaning(queue, machine, context);
                        // It may have ended at once, with nothing to do.
                        clean_at = Some(now + 1);
                    }
                }
            }
        }
        match store.cleaning.as_ref().is_some_and(|cleaning| cleaning.is_under_way()) {
            true => context.cleaner = Some(queue),
            false => drop(context.cleaner.take_if(|holder| *holder == queue)),
        }

        // The end of a write runs the queue again.
        let mut spill_at = spill_at.filter(|_| !store.is_writing()).map(|due| due.max(self.spill_at));
        if spill_at.take_if(|due| *due <= now).is_some() {
            self.spill_at = now + SPILL_EVERY;
            store.spill(queue, Millis::MAX, machine, context);
        }
        earliest([spill_at, clean_at])
    }

    /// Sets the goal if it is time to clean. Returns when time alone may change that.
    fn judge(
        &mut self,
        below: u64,
        rules: &StreamRules,
        outline: &Outline,
        store: &Store,
        machine: &Machine,
        now: Millis,
    ) -> Option<Millis> {
        let dirty = outline.closed_from(below);
        // Without a lag, not even a leader whose clock was ahead holds it up.
        let is_ripe = |it: &Stretch| rules.min_lag == 0 || it.last_time.saturating_add(rules.min_lag) <= now;
        let (ripe, young) = dirty.split_at(dirty.partition_point(is_ripe));
        let ripe_at = young.first().map(|stretch| stretch.last_time.saturating_add(rules.min_lag));
        let (Some(oldest), Some(newest)) = (ripe.first(), ripe.last()) else { return ripe_at };
        if self.goal >= newest.end {
            return ripe_at;
        }
        let forced_at = rules.max_lag.map(|lag| oldest.first_time.saturating_add(lag));
        let is_dirty_enough = self.spared != Some(newest.end) && {
            let clean = store.extent(machine).raw_bytes.saturating_sub(bytes_of(dirty.iter().chain(&outline.active)));
            bytes_of(ripe) as f64 >= rules.min_dirty_ratio * (clean + bytes_of(ripe)) as f64
        };
        if is_dirty_enough || forced_at.is_some_and(|due| due <= now) {
            self.goal = self.goal.max(newest.end);
            return None;
        }
        self.spared = Some(newest.end);
        earliest([ripe_at, forced_at])
    }

    /// What has been cleaned, if no base has it yet.
    pub fn unsaved(&self, contents: &Contents) -> Option<Cleaned> {
        let cleaned = contents.stores.iter().next()?.cleaning.as_ref()?.cleaned;
        (cleaned.below != self.saved.0.below).then_some(cleaned)
    }

    pub fn on_saved(&mut self, cleaned: Cleaned, position: Position) {
        self.saved = (cleaned, position);
    }

    pub fn report(&mut self, queue: QueueId, group: &Group, context: &mut Context) {
        let (Cleaned { below, .. }, position) = self.saved;
        let Some(leader) = group.leader().filter(|_| below > 0 && position <= context.host.ledger.synced()) else {
            return;
        };
        if self.reported.replace((leader, group.term(), below)) != Some((leader, group.term(), below)) {
            context.post(leader, queue, Note::Cleaned { replica: group.replica(), below });
        }
    }
}
