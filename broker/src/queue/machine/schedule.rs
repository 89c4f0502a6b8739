//! Which ids are due at which time, in a few bytes for each run of ids.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

use leveret_cluster::raft::Millis;
use serde::{Deserialize, Serialize};

use crate::id_set::IdSet;

const BUCKET_OVERHEAD: usize = 24;

/// `now + wait`, rounded up by at most a two-thousandth of the wait and at most `coarsest`, so that deadlines coincide.
pub fn deadline(now: Millis, wait: Millis, coarsest: Millis) -> Millis {
    /// Further off than anybody will wait, and far from overflowing.
    const LONGEST: Millis = 1 << 48;
    let step = 1 << (wait / 2048).clamp(1, coarsest).ilog2();
    (now + wait.min(LONGEST)).next_multiple_of(step)
}

/// Ids stay in it after they are gone from the queue, until it is pruned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Schedule {
    buckets: BTreeMap<Millis, Bucket>,
    bytes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Bucket {
    /// Earlier runs, each as its distance from the one before and its length.
    packed: Vec<u8>,
    packed_end: u64,
    last: Range<u64>,
}

impl Bucket {
    fn push(&mut self, ids: Range<u64>) {
        if ids.start == self.last.end {
            self.last.end = ids.end;
            return;
        }
        let closed = std::mem::replace(&mut self.last, ids);
        let run = (closed.start.wrapping_sub(self.packed_end) as i64, closed.end - closed.start);
        self.packed = postcard::to_extend(&run, std::mem::take(&mut self.packed)).expect("a vector has room");
        self.packed_end = closed.end;
    }

    fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        let (mut rest, mut end) = (&self.packed[..], 0u64);
        let earlier = std::iter::from_fn(move || {
            let ((distance, length), following) = postcard::take_from_bytes::<(i64, u64)>(rest).ok()?;
            let start = end.wrapping_add_signed(distance);
            (rest, end) = (following, start + length);
            Some(start..end)
        });
        earlier.chain([self.last.clone()])
    }
}

impl Schedule {
    pub fn add(&mut self, at: Millis, ids: Range<u64>) {
        let bucket = self.buckets.entry(at).or_insert_with(|| {
            self.bytes += BUCKET_OVERHEAD;
            Bucket { packed: Vec::new(), packed_end: 0, last: ids.start..ids.start }
        });
        let before = bucket.packed.len();
        bucket.push(ids);
        self.bytes += bucket.packed.len() - before;
    }

    /// About its size in a base record.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn next_after(&self, time: Millis) -> Option<Millis> {
        self.buckets.range((Excluded(time), Unbounded)).next().map(|(&at, _)| at)
    }

    /// The ids that are due after `after` and no later than `through`.
    pub fn between(&self, after: Millis, through: Millis) -> impl Iterator<Item = Range<u64>> + '_ {
        self.buckets.range((Excluded(after), Included(through.max(after)))).flat_map(|(_, bucket)| bucket.ranges())
    }

    pub fn forget_through(&mut self, time: Millis) {
        let forgotten = self.buckets.extract_if(..=time, |_, _| true);
        self.bytes -= forgotten.map(|(_, bucket)| BUCKET_OVERHEAD + bucket.packed.len()).sum::<usize>();
    }

    pub fn prune(&mut self, live: &IdSet) {
        self.buckets.retain(|_, bucket| {
            let is_needed = live.overlaps(bucket.last.clone()) || bucket.ranges().any(|ids| live.overlaps(ids));
            if !is_needed {
                self.bytes -= BUCKET_OVERHEAD + bucket.packed.len();
            }
            is_needed
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn gives_back_what_was_added(added in prop::collection::vec((1..5u64, 0..256u64, 0..9u64, 1..4u64), 0..40)) {
            let (mut schedule, mut model) = (Schedule::default(), Vec::new());
            for (at, lane, start, length) in added {
                let ids = (lane << 56) + start..(lane << 56) + start + length;
                schedule.add(at, ids.clone());
                model.extend(ids.map(|id| (at, id)));
            }
            for at in 1..5 {
                let expected = model.iter().filter(|it| it.0 == at).map(|it| it.1);
                prop_assert!(schedule.between(at - 1, at).flatten().eq(expected));
            }
            schedule.prune(&IdSet::default());
            prop_assert_eq!((schedule.bytes(), schedule.next_after(0)), (0, None));
        }

        #[test]
        fn a_deadline_is_never_early_and_hardly_late(now in 0..1u64 << 41, wait in 0..1u64 << 36) {
            let late = deadline(now, wait, 1024) - now - wait;
            prop_assert!(late <= (wait / 2048).min(1024));
        }
    }
}
