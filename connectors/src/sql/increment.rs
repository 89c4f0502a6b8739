//! How far an incremental query has come. It does no I/O.
//!
//! Rows may share the column's value, and more of them may come later. So a run asks for the last value again, and
//! leaves out the rows that it has given with it, which it knows by a hash.

use std::collections::BTreeMap;

use leveret_flow::component::Id;
use serde::{Deserialize, Serialize};

/// With more rows of one value than this, a crash among them repeats them, and later ones with that value are missed.
const MOST_TIES: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// As JSON.
    pub value: Option<String>,
    /// How often each row with that value has been given.
    given: BTreeMap<u64, u32>,
    is_crowded: bool,
    /// All rows with that value have been given.
    pub is_exclusive: bool,
}

impl Mark {
    pub fn above(value: String) -> Self {
        Self { value: Some(value), is_exclusive: true, ..Self::default() }
    }
}

/// One run, whose rows come in the order of the column.
pub struct Run {
    pub mark: Mark,
    /// What an earlier run has given, and this one has yet to meet.
    repeats: BTreeMap<u64, u32>,
    /// The place of the column.
    column: usize,
}

impl Run {
    pub fn new(mark: Mark, column: usize) -> Self {
        Self { repeats: mark.given.clone(), mark, column }
    }

    /// The id of a row that is new.
    pub fn admit(&mut self, row: &[&str]) -> Option<Id> {
        let id = Id::at(row.join(",").as_bytes(), 0);
        let (value, hash) = (row[self.column], id.0 as u64);
        if let Some(left) = self.repeats.get_mut(&hash).filter(|left| **left > 0) {
            *left -= 1;
            return None;
        }
        if self.mark.value.as_deref() != Some(value) {
            self.mark = Mark { value: Some(value.to_owned()), ..Mark::default() };
        }
        self.mark.is_crowded |= self.mark.given.len() >= MOST_TIES;
        if self.mark.is_crowded {
            return Some(id);
        }
        let count = self.mark.given.entry(hash).or_default();
        *count += 1;
        Some(id.child(id, (*count).into()))
    }

    /// A copy of the mark for the end of a message, unless that would cost more than its rows.
    pub fn mark_for(&self, rows: usize) -> Option<Mark> {
        (self.mark.given.len() <= rows.saturating_mul(8)).then(|| self.mark.clone())
    }

    pub fn finish(&mut self) {
        if self.mark.is_crowded {
            self.mark = Mark { value: self.mark.value.take(), is_exclusive: true, ..Mark::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// It is cut short after `most` new rows.
    fn run(table: &[(u8, u8)], mark: Mark, most: usize, given: &mut Vec<(u8, u8)>) -> Mark {
        let from: u8 = mark.value.as_ref().map_or(0, |value| value.parse().unwrap());
        let (mut run, before) = (Run::new(mark, 0), given.len());
        for &(value, other) in table.iter().filter(|row| row.0 >= from) {
            if given.len() - before < most && run.admit(&[&value.to_string(), &other.to_string()]).is_some() {
                given.push((value, other));
            }
        }
        run.mark
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_row_is_given_once_whatever_the_ties_and_stops(
            rounds in prop::collection::vec((prop::collection::vec((0..2_u8, 0..3_u8), 0..6), 0..8_usize), 1..8),
        ) {
            let (mut table, mut mark, mut given, mut value) = (Vec::new(), Mark::default(), Vec::new(), 0);
            for (rows, most) in rounds {
                table.extend(rows.into_iter().map(|(step, other)| (*{ value += step; &value }, other)));
                // The order among ties is the database's to choose.
                table.reverse();
                table.sort_by_key(|row| row.0);
                mark = run(&table, mark, most, &mut given);
            }
            run(&table, mark, usize::MAX, &mut given);
            table.sort();
            given.sort();
            prop_assert_eq!(given, table);
        }
    }

    #[test]
    fn a_crowd_of_ties_takes_bounded_room_and_is_not_given_again() {
        let mut run = Run::new(Mark::default(), 0);
        assert!((0..2 * MOST_TIES).all(|number| run.admit(&["7", &number.to_string()]).is_some()));
        assert_eq!((run.mark.given.len(), run.mark.is_exclusive), (MOST_TIES, false));
        run.finish();
        assert_eq!(run.mark, Mark::above("7".to_owned()));
    }
}
