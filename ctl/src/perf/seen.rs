//! Which sequence numbers have been seen. Numbers that come in order cost a comparison and no memory.

use std::ops::Range;

use rangemap::RangeSet;

#[derive(Clone, Default)]
pub struct Seen {
    end: u64,
    /// What is absent below `end`.
    gaps: RangeSet<u64>,
}

impl Seen {
    /// One past the highest number.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Whether the number is new.
    #[inline]
    pub fn insert(&mut self, number: u64) -> bool {
        if number == self.end {
            self.end += 1;
            return true;
        }
        self.insert_out_of_turn(number)
    }

    fn insert_out_of_turn(&mut self, number: u64) -> bool {
        if number > self.end {
            self.gaps.insert(self.end..number);
            self.end = number + 1;
        } else if self.gaps.contains(&number) {
            self.gaps.remove(number..number + 1);
        } else {
            return false;
        }
        true
    }

    pub fn insert_all_below(&mut self, limit: u64) {
        if limit > 0 && !self.gaps.is_empty() {
            self.gaps.remove(0..limit);
        }
        self.end = self.end.max(limit);
    }

    /// Ascending, and none empty.
    pub fn absent_below(&self, limit: u64) -> impl Iterator<Item = Range<u64>> {
        let absent = self.gaps.iter().cloned().chain(std::iter::once(self.end..u64::MAX));
        absent.take_while(move |range| range.start < limit).map(move |range| range.start..range.end.min(limit))
    }
}
