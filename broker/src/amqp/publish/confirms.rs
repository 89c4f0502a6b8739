//! Which publishes of a channel can be confirmed, in as few frames as name no tag twice.

use std::collections::BTreeMap;
use std::ops::Range;

use leveret_protocol::Method;

use crate::id_set::{IdList, IdSet};

#[derive(Default)]
pub struct Confirms {
    last_tag: u64,
    /// In a batch that has not been answered.
    open: IdSet,
    /// For a message that is in several batches, how many of those must be answered before the last.
    other_batches: BTreeMap<u64, usize>,
    acked: IdList,
    nacked: IdList,
}

impl Confirms {
    #[inline]
    pub fn next_tag(&mut self) -> u64 {
        self.last_tag += 1;
        self.last_tag
    }

    /// For a message that went into no batch.
    pub fn decide(&mut self, tag: u64, ack: bool) {
        if ack { &mut self.acked } else { &mut self.nacked }.push(tag..tag + 1);
    }

    pub fn copied(&mut self, tag: u64, batches: usize) {
        self.other_batches.insert(tag, batches - 1);
    }

    /// Must have been told of every batch before [`Self::frames`] is called.
    pub fn expect(&mut self, tags: &IdList) {
        self.open.insert_all(tags);
    }

    pub fn answer(&mut self, tags: &IdList, stored: bool) {
        let Self { open, other_batches, acked, nacked, .. } = self;
        for Range { mut start, end } in tags.ranges() {
            if !stored {
                open.take(start..end, |tags| nacked.push(tags));
            }
            let counted_down = other_batches.extract_if(start..end, |&tag, others| {
                open.take(start..tag, |tags| acked.push(tags));
                start = tag + 1;
                *others -= 1;
                *others == 0
            });
            counted_down.for_each(drop);
            open.take(start..end, |tags| acked.push(tags));
        }
    }

    /// Once nothing is open: whether all since the last call was stored.
    pub fn outcome(&mut self) -> Option<bool> {
        self.open.is_empty().then(|| {
            self.acked = IdList::default();
            std::mem::take(&mut self.nacked).is_empty()
        })
    }

    pub fn open(&self) -> u64 {
        self.open.count()
    }

    /// How many publishes the next [`Self::frames`] will ack, and how many it will nack.
    pub fn decided(&self) -> (u64, u64) {
        (self.acked.count(), self.nacked.count())
    }

    pub fn frames(&mut self, mut send: impl FnMut(Method)) {
        // Nacks go first and one by one, because an ack with `multiple` covers all below it that is undecided.
        for delivery_tag in std::mem::take(&mut self.nacked).ranges().flatten() {
            send(Method::BasicNack { delivery_tag, multiple: false, requeue: false });
        }
        let acked = std::mem::take(&mut self.acked);
        let first_open = self.open.first().map_or(u64::MAX, |tags| tags.start);
        let below = || acked.ranges().filter(|tags| tags.start < first_open);
        if let Some(end) = below().map(|tags| tags.end).max() {
            send(Method::BasicAck { delivery_tag: end - 1, multiple: below().any(|tags| tags.start < end - 1) });
        }
        for delivery_tag in acked.ranges().filter(|tags| tags.start > first_open).flatten() {
            send(Method::BasicAck { delivery_tag, multiple: false });
        }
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
        fn a_tag_is_confirmed_once_and_only_when_all_its_batches_are_stored(
            batches_of_tags in prop::collection::vec(prop::collection::btree_set(0..5usize, 0..3), 0..40),
            answers in prop::array::uniform5((prop::bool::weighted(0.8), any::<bool>())),
        ) {
            let (mut confirms, mut batches) = (Confirms::default(), vec![IdList::default(); 5]);
            for members in &batches_of_tags {
                let tag = confirms.next_tag();
                members.iter().for_each(|&batch| batches[batch].push(tag..tag + 1));
                match members.len() {
                    0 => confirms.decide(tag, true),
                    1 => {}
                    several => confirms.copied(tag, several),
                }
            }
            batches.iter().for_each(|tags| confirms.expect(tags));
            let mut waiting: BTreeSet<u64> = (1..=batches_of_tags.len() as u64).collect();
            for (answered, (stored, flush)) in answers.into_iter().enumerate() {
                confirms.answer(&batches[answered], stored);
                if !flush && answered < 4 {
                    continue;
                }
                confirms.frames(|method| {
                    let (tag, multiple, ack) = match method {
                        Method::BasicAck { delivery_tag, multiple } => (delivery_tag, multiple, true),
                        Method::BasicNack { delivery_tag, multiple, .. } => (delivery_tag, multiple, false),
                        other => panic!("{other:?}"),
                    };
                    assert!(waiting.contains(&tag), "tag {tag} twice");
                    for tag in waiting.extract_if(if multiple { 0 } else { tag }..=tag, |_| true) {
                        let mut members = batches_of_tags[tag as usize - 1].iter();
                        assert_eq!(ack, members.all(|&batch| batch <= answered && answers[batch].0));
                    }
                });
            }
            prop_assert!(waiting.is_empty() && confirms.other_batches.is_empty());
        }
    }
}
