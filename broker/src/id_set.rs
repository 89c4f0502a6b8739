//! Sets of message ids, whose cost follows the number of runs and not the number of ids.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Ids in passing, such as one read's acknowledgements: in any order, and without an allocation in the usual case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Ranges")]
pub struct IdList(Ranges);

/// None of them is empty or runs backwards.
type Ranges = SmallVec<[Range<u64>; 1]>;

impl IdList {
    pub fn push(&mut self, ids: Range<u64>) {
        match self.0.last_mut() {
            _ if ids.is_empty() => {}
            Some(last) if last.end == ids.start => last.end = ids.end,
            _ => self.0.push(ids),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.ranges().map(|ids| ids.end - ids.start).fold(0, u64::saturating_add)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.0.iter().cloned()
    }
}

impl Extend<Range<u64>> for IdList {
    fn extend<T: IntoIterator<Item = Range<u64>>>(&mut self, ranges: T) {
        ranges.into_iter().for_each(|ids| self.push(ids));
    }
}

impl FromIterator<Range<u64>> for IdList {
    fn from_iter<T: IntoIterator<Item = Range<u64>>>(ranges: T) -> Self {
        let mut list = Self::default();
        list.extend(ranges);
        list
    }
}

impl From<Ranges> for IdList {
    fn from(mut ranges: Ranges) -> Self {
        ranges.retain(|ids| !ids.is_empty());
        Self(ranges)
    }
}

impl From<Range<u64>> for IdList {
    fn from(ids: Range<u64>) -> Self {
        Self::from_iter([ids])
    }
}

/// `count` ids, after the first `skip`.
pub fn cut(
    ranges: impl Iterator<Item = Range<u64>>,
    mut skip: u64,
    mut count: u64,
) -> impl Iterator<Item = Range<u64>> {
    ranges.map_while(move |ids| {
        let start = ids.start + skip.min(ids.end - ids.start);
        let (end, is_wanted) = (start + count.min(ids.end - start), count > 0);
        (skip, count) = (skip - (start - ids.start), count - (end - start));
        is_wanted.then_some(start..end)
    })
}

/// An ordered set that knows its size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "IdList", into = "IdList")]
pub struct IdSet {
    /// Keyed by end, so that taking from the front of a run changes a value in place.
    starts_by_end: BTreeMap<u64, u64>,
    count: u64,
}

impl IdSet {
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn run_count(&self) -> usize {
        self.starts_by_end.len()
    }

    pub fn first(&self) -> Option<Range<u64>> {
        self.starts_by_end.first_key_value().map(|(&end, &start)| start..end)
    }

    /// The end of the last run that ends no later than `limit`.
    pub fn last_end_through(&self, limit: u64) -> Option<u64> {
        self.starts_by_end.range(..=limit).next_back().map(|(&end, _)| end)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.starts_by_end.iter().map(|(&end, &start)| start..end)
    }

    /// The parts of `ids` that are in the set, in order.
    pub fn within(&self, ids: Range<u64>) -> impl Iterator<Item = Range<u64>> + '_ {
        self.starts_by_end
            .range(ids.start.saturating_add(1)..)
            .map(move |(&end, &start)| start.max(ids.start)..end.min(ids.end))
            .take_while(|part| !part.is_empty())
    }

    pub fn count_within(&self, ids: Range<u64>) -> u64 {
        self.within(ids).map(|part| part.end - part.start).sum()
    }

    pub fn overlaps(&self, ids: Range<u64>) -> bool {
        self.within(ids).next().is_some()
    }

    pub fn insert(&mut self, mut ids: Range<u64>) {
        if ids.is_empty() {
            return;
        }
        while let Some((&end, &start)) = self.starts_by_end.range(ids.start..).next().filter(|run| *run.1 <= ids.end) {
            self.starts_by_end.remove(&end);
            self.count -= end - start;
            ids = start.min(ids.start)..end.max(ids.end);
        }
        self.count += ids.end - ids.start;
        self.starts_by_end.insert(ids.end, ids.start);
    }

    pub fn remove(&mut self, ids: Range<u64>) {
        self.take(ids, |_| {});
    }

    /// Removes `ids`, and shows `taken` each part that was in the set.
    pub fn take(&mut self, mut ids: Range<u64>, mut taken: impl FnMut(Range<u64>)) {
        while !ids.is_empty()
            && let Some((&end, start)) = self.starts_by_end.range_mut(ids.start + 1..).next()
            && *start < ids.end
        {
            let run_start = *start;
            let part = run_start.max(ids.start)..end.min(ids.end);
            if part.end < end {
                *start = part.end;
            } else {
                self.starts_by_end.remove(&end);
            }
            if run_start < part.start {
                self.starts_by_end.insert(part.start, run_start);
            }
            self.count -= part.end - part.start;
            ids.start = part.end;
            taken(part);
        }
    }

    pub fn insert_all(&mut self, ids: &IdList) {
        ids.ranges().for_each(|ids| self.insert(ids));
    }

    pub fn remove_all(&mut self, ids: &IdList) {
        ids.ranges().for_each(|ids| self.remove(ids));
    }

    pub fn to_list(&self) -> IdList {
        self.ranges().collect()
    }
}

impl From<IdList> for IdSet {
    fn from(list: IdList) -> Self {
        let mut set = Self::default();
        set.insert_all(&list);
        set
    }
}

impl From<IdSet> for IdList {
    fn from(set: IdSet) -> Self {
        set.to_list()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_like_a_set_of_single_ids(steps in prop::collection::vec((any::<bool>(), 0..60u64, 0..12u64), 0..60)) {
            let (mut set, mut model) = (IdSet::default(), BTreeSet::new());
            for (insert, start, length) in steps {
                let ids = start..start + length;
                let present: Vec<u64> = model.range(ids.clone()).copied().collect();
                prop_assert_eq!(&set.within(ids.clone()).flatten().collect::<Vec<_>>(), &present);
                if insert {
                    set.insert(ids.clone());
                    model.extend(ids);
                } else {
                    let mut taken = Vec::new();
                    set.take(ids.clone(), |part| taken.extend(part));
                    prop_assert_eq!(taken, present);
                    model.retain(|id| !ids.contains(id));
                }
                prop_assert!(set.ranges().flatten().eq(model.iter().copied()));
                prop_assert_eq!(set.count(), model.len() as u64);
                prop_assert_eq!(set.run_count(), set.to_list().ranges().count(), "neighbours are merged");
            }
        }
    }
}
