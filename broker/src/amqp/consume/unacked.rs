//! Which message each unacknowledged delivery tag stands for, kept as runs.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::ids::QueueId;

/// Deliveries with consecutive tags and consecutive ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    pub first_tag: u64,
    pub first_id: u64,
    pub count: u64,
    pub queue: QueueId,
    /// `None` for `basic.get`.
    pub consumer: Option<u64>,
}

impl Held {
    pub fn ids(&self) -> Range<u64> {
        self.first_id..self.first_id + self.count
    }

    fn end_tag(&self) -> u64 {
        self.first_tag + self.count
    }

    #[inline]
    fn part(&self, tags: Range<u64>) -> Self {
        let first_id = self.first_id + (tags.start - self.first_tag);
        Self { first_tag: tags.start, first_id, count: tags.end - tags.start, ..*self }
    }
}

#[derive(Default)]
pub struct Unacked {
    /// Keyed by the end of the tags, so that acknowledging in order changes a value in place.
    runs: BTreeMap<u64, Held>,
    count: u64,
}

impl Unacked {
    pub fn count(&self) -> u64 {
        self.count
    }

    /// In order of their tags.
    pub fn runs(&self) -> impl Iterator<Item = &Held> {
        self.runs.values()
    }

    pub fn holds_any(&self, tags: Range<u64>) -> bool {
        !tags.is_empty() && self.runs.range(tags.start + 1..).next().is_some_and(|(_, run)| run.first_tag < tags.end)
    }

    pub fn insert(&mut self, mut held: Held) {
        self.count += held.count;
        if let Some(before) = self.runs.get(&held.first_tag).copied()
            && (before.queue, before.consumer, before.ids().end) == (held.queue, held.consumer, held.first_id)
        {
            self.runs.remove(&held.first_tag);
            held = Held { count: before.count + held.count, ..before };
        }
        self.runs.insert(held.end_tag(), held);
    }

    /// Removes what an acknowledgement names, in order. Returns false, and removes nothing, if the tag is unknown.
    #[inline]
    pub fn take(&mut self, tag: u64, multiple: bool, mut taken: impl FnMut(Held)) -> bool {
        if multiple && tag == 0 {
            self.take_all(taken);
            return true;
        }
        let next = tag.saturating_add(1);
        let Some((&end, run)) = self.runs.range_mut(next..).next().filter(|(_, run)| run.first_tag <= tag) else {
            return false;
        };
        let whole = *run;
        let mut taken = |held: Held| {
            self.count -= held.count;
            taken(held);
        };
        if next < end {
            *run = whole.part(next..end);
        } else {
            self.runs.remove(&end);
        }
        if multiple {
            self.runs.extract_if(..next, |_, _| true).for_each(|(_, earlier)| taken(earlier));
        } else if whole.first_tag < tag {
            self.runs.insert(tag, whole.part(whole.first_tag..tag));
        }
        taken(whole.part(if multiple { whole.first_tag } else { tag }..next));
        true
    }

    pub fn take_all(&mut self, taken: impl FnMut(Held)) {
        std::mem::take(self).runs.into_values().for_each(taken);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn singles(held: Held) -> impl Iterator<Item = (u64, (QueueId, u64))> {
        (held.first_tag..).zip(held.ids().map(move |id| (held.queue, id)))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_like_a_map_of_single_tags(
            steps in prop::collection::vec((0..2u64, 0..2u64, 1..6u64, 0..60u64, prop::bool::weighted(0.2)), 0..30),
        ) {
            let (mut unacked, mut model) = (Unacked::default(), BTreeMap::new());
            let (mut first_tag, mut next_id) = (1, 0);
            for (queue, gap, count, tag, multiple) in steps {
                let held = Held { first_tag, first_id: next_id + gap, count, queue: QueueId(queue), consumer: None };
                (first_tag, next_id) = (held.end_tag(), held.ids().end);
                unacked.insert(held);
                model.extend(singles(held));

                let everything = multiple && tag == 0;
                let known = everything || model.contains_key(&tag);
                let named = |it: &u64| known && (everything || *it == tag || multiple && *it < tag);
                let expected: Vec<_> = model.extract_if(.., |it, _| named(it)).collect();
                let mut taken = Vec::new();
                prop_assert_eq!(unacked.take(tag, multiple, |held| taken.extend(singles(held))), known);
                prop_assert_eq!(taken, expected);
                prop_assert_eq!(unacked.count(), model.len() as u64);
                prop_assert_eq!(unacked.holds_any(tag..tag + count), model.range(tag..tag + count).next().is_some());
            }
        }
    }
}
