//! When each message of a paced run is due. The publishers take turns on one even schedule.

const SECOND: u128 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Pace {
    pub start: u64,
    /// Of all publishers together.
    pub rate: u64,
    pub publishers: u64,
    pub publisher: u64,
}

impl Pace {
    pub fn due(&self, sequence: u64) -> u64 {
        let turn = u128::from(sequence * self.publishers + self.publisher);
        self.start + (turn * SECOND).div_ceil(self.rate.into()) as u64
    }

    /// How many of this publisher's messages have fallen due.
    pub fn count_due(&self, now: u64) -> u64 {
        let turns = (u128::from(now - self.start) * u128::from(self.rate) / SECOND) as u64 + 1;
        turns.saturating_sub(self.publisher).div_ceil(self.publishers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_counts_from_the_very_nanosecond_that_it_is_due() {
        let pace = Pace { start: 50, rate: 7_001, publishers: 3, publisher: 2 };
        for sequence in 0..1_000 {
            let due = pace.due(sequence);
            assert_eq!((pace.count_due(due - 1), pace.count_due(due)), (sequence, sequence + 1));
        }
    }
}
