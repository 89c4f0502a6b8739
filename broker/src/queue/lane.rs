//! A priority queue keeps each priority's messages in a lane: ids of their own, in files of their own.
//!
//! The lane is the top byte of an id, and the highest priority has lane 0. So the lowest ready id is always the next to
//! deliver, and sets of ids stay as compact as in a plain queue, which has only that lane.

use std::ops::Range;

const SHIFT: u32 = 56;

pub fn lane_of(id: u64) -> usize {
    (id >> SHIFT) as usize
}

pub fn ids_of(lane: usize) -> Range<u64> {
    let start = (lane as u64) << SHIFT;
    start..start + ((1 << SHIFT) - 1)
}
