//! One subject's numbers over time, kept as their present values and the changes that led there. A number that stands
//! still takes no room, and merging neighbouring changes lowers the resolution without losing any count.

use serde::{Deserialize, Serialize};

use super::subject::Field;

/// Since 1970.
pub type Second = u32;

/// A rate is the average over this many seconds. It is also the finest step of the history.
pub const RATE_SPAN: Second = 5;
pub const HOUR: Second = 3600;
pub const DAY: Second = 24 * HOUR;

/// Up to which age changes are kept, and in steps of what size.
pub const TIERS: [(Second, Second); 4] = [(600, RATE_SPAN), (HOUR, 60), (8 * HOUR, 600), (DAY, 1800)];

#[derive(Default, Serialize, Deserialize)]
pub struct Series {
    values: Vec<Value>,
    /// Second by second, for rates. In order of time, as is `past`.
    recent: Vec<Change>,
    /// Encoded, with a time of 0 for "the same as before".
    past: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Value {
    field: Field,
    now: i64,
    #[serde(skip)]
    since_start: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Change {
    /// The end of the second in which it happened.
    at: Second,
    field: Field,
    by: i64,
}

impl Series {
    pub fn add(&mut self, at: Second, field: Field, by: i64) {
        if !self.values.iter().any(|value| value.field == field) {
            self.values.reserve_exact(1);
            self.values.push(Value { field, now: 0, since_start: 0 });
        }
        for value in self.values.iter_mut().filter(|value| value.field == field) {
            (value.now, value.since_start) = (value.now.saturating_add(by), value.since_start.saturating_add(by));
        }
        add_to_last_step(&mut self.recent, Change { at, field, by }, |other| other == at);
    }

    pub fn values(&self) -> impl Iterator<Item = (Field, i64)> {
        self.values.iter().map(|value| (value.field, value.now))
    }

    pub fn value(&self, field: Field) -> i64 {
        self.values.iter().find(|value| value.field == field).map_or(0, |value| value.now)
    }

    /// Without what was read from the disk.
    pub fn values_since_start(&self) -> impl Iterator<Item = (Field, i64)> {
        self.values.iter().map(|value| (value.field, value.since_start))
    }

    /// How far it moved in the [`RATE_SPAN`] that ends then.
    pub fn movement(&self, field: Field, end: Second) -> i64 {
        let is_within = |change: &&Change| change.field == field && change.at <= end && end - change.at < RATE_SPAN;
        self.recent.iter().filter(is_within).fold(0, |sum, change| sum.saturating_add(change.by))
    }

    /// Its values at these times, which must run backwards.
    pub fn samples(&self, field: Field, times: impl Iterator<Item = Second>) -> Vec<i64> {
        let all = decode(&self.past).chain(self.recent.iter().copied());
        let mut changes: Vec<_> = all.filter(|change| change.field == field).collect();
        let mut value = self.value(field);
        let sample = |time| {
            while let Some(change) = changes.pop_if(|change| change.at > time) {
                value = value.saturating_sub(change.by);
            }
            value
        };
        times.map(sample).collect()
    }

    /// Packs what rates no longer need.
    pub fn settle(&mut self, now: Second) {
        let end = now.saturating_sub(RATE_SPAN) / RATE_SPAN * RATE_SPAN;
        let count = self.recent.partition_point(|change| change.at <= end);
        if count > 0 {
            let packed = encode(self.recent.drain(..count), |_| RATE_SPAN);
            self.past.reserve_exact(packed.len());
            self.past.extend(packed);
            self.recent.shrink_to_fit();
        }
    }

    /// Merges changes as their age asks, in steps that are `coarseness` times the usual, and forgets the oldest.
    pub fn thin(&mut self, now: Second, longest: Second, coarseness: Second) {
        // A step beyond each tier, so that the oldest sample of a tier is exact.
        let tier = |at: Second| {
            let mut kept = TIERS.into_iter().filter(|&(age, _)| age <= longest);
            kept.find(|(age, step)| now.saturating_sub(at) <= age + step)
        };
        let kept = decode(&self.past).filter(|change| tier(change.at).is_some());
        self.past = encode(kept, |at| tier(at).map_or(DAY, |(_, step)| step * coarseness));
        self.past.shrink_to_fit();
    }

    /// For when the clock has been set back. The present values stay.
    pub fn forget_after(&mut self, now: Second) {
        self.recent.retain(|change| change.at <= now);
        self.past = encode(decode(&self.past).filter(|change| change.at <= now), |_| 1);
    }

    pub fn packed_bytes(&self) -> usize {
        self.past.len()
    }
}

fn add_to_last_step(changes: &mut Vec<Change>, change: Change, is_same_step: impl Fn(Second) -> bool) {
    let mut step = changes.iter_mut().rev().take_while(|other| is_same_step(other.at));
    match step.find(|other| other.field == change.field) {
        Some(other) => other.by = other.by.saturating_add(change.by),
        None => changes.push(change),
    }
}

/// The changes within one step become one for each field, at the time of the last.
fn encode(changes: impl Iterator<Item = Change>, step_at: impl Fn(Second) -> Second) -> Vec<u8> {
    let step_of = |at: Second| (step_at(at), at.div_ceil(step_at(at)));
    let (mut changes, mut merged, mut bytes) = (changes.peekable(), Vec::new(), Vec::new());
    while let Some(change) = changes.next() {
        add_to_last_step(&mut merged, change, |_| true);
        if changes.peek().is_none_or(|next| next.at != change.at && step_of(next.at) != step_of(change.at)) {
            let mut at = change.at;
            for change in merged.drain(..).filter(|change| change.by != 0) {
                let change = Change { at: std::mem::take(&mut at), ..change };
                bytes = postcard::to_extend(&change, bytes).expect("a vector has room");
            }
        }
    }
    bytes
}

fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Change> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let change: Change;
        (change, bytes) = postcard::take_from_bytes(bytes).ok()?;
        at = change.at.max(at);
        Some(Change { at, ..change })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Second = 20_000 * DAY;

    /// Grows by one each second, and is looked after as the sampler does.
    fn steady(seconds: Second) -> Series {
        let mut series = Series::default();
        for now in START + 1..=START + seconds {
            series.add(now, Field::Ready, 1);
            if now % RATE_SPAN == 0 {
                series.settle(now);
            }
            if now % 600 == 0 {
                series.thin(now, DAY, 1);
            }
        }
        series
    }

    #[test]
    fn each_tier_is_exact_at_its_step_and_a_day_is_all_that_is_kept() {
        let (series, now) = (steady(2 * DAY), START + 2 * DAY);
        assert_eq!(series.movement(Field::Ready, now), 5);
        for (age, step) in TIERS {
            let times = || (0..=age / step).map(|back| now - back * step);
            assert_eq!(series.samples(Field::Ready, times()), Vec::from_iter(times().map(|at| i64::from(at - START))));
        }
        assert!(series.packed_bytes() < 2500, "{} bytes", series.packed_bytes());
    }

    #[test]
    fn coarser_steps_take_less_room_and_lose_no_count() {
        let (mut series, now) = (steady(600), START + 600);
        let before = series.packed_bytes();
        series.thin(now, DAY, 8);
        assert!(series.packed_bytes() < before / 6);
        assert_eq!(series.samples(Field::Ready, [now, now - 40, START].into_iter()), [600, 560, 0]);
    }

    #[test]
    fn a_clock_that_is_set_back_leaves_the_total_and_gives_no_false_rate() {
        let mut series = steady(600);
        series.forget_after(START + 300);
        series.add(START + 301, Field::Ready, 7);
        assert_eq!((series.value(Field::Ready), series.movement(Field::Ready, START + 301)), (607, 7));
    }
}
