//! Bounds what all of a connection's consumers have waiting for its socket.
//!
//! Every consumer needs some credit, since nobody knows whose queue will have messages, and each may overdraw it by a
//! message of any size. So once too much waits, what arrives goes back to its queue, and consumers that have been sent
//! something stand in line for more credit. Idle ones keep theirs, and hold up nobody.

use std::collections::VecDeque;
use std::time::Instant;

use crate::amqp::limits::{TURN_WAIT, UNSENT_DELIVERIES};

#[derive(Default)]
pub struct Throttle {
    /// The bytes of the deliveries that wait for room in the output.
    pub unsent: usize,
    /// Paused consumers, each with the size of its last delivery as a guess at its next.
    line: VecDeque<(u64, usize)>,
    /// What the consumers that have left the line are guessed to bring.
    expected: usize,
    /// When to conclude that their queues are empty.
    expected_until: Option<Instant>,
    /// Each time that happens, twice as many leave the line together.
    disappointments: u32,
}

impl Throttle {
    pub fn is_full(&self) -> bool {
        self.unsent > UNSENT_DELIVERIES
    }

    /// Returns whether the delivery's consumer must stand in line.
    #[inline]
    pub fn arrived(&mut self, bytes: usize) -> bool {
        (self.expected, self.expected_until) = (self.expected.saturating_sub(bytes), None);
        if self.is_full() {
            self.disappointments = 0;
        }
        self.is_full() || !self.line.is_empty()
    }

    pub fn line_up(&mut self, consumer: u64, bytes: usize) {
        self.line.push_back((consumer, bytes));
    }

    pub fn forget(&mut self, chosen: impl Fn(u64) -> bool) {
        self.line.retain(|(consumer, _)| !chosen(*consumer));
    }

    /// The next consumer that may have credit again. To be called until there is none.
    #[inline]
    pub fn next_turn(&mut self, now: Instant) -> Option<u64> {
        if self.line.is_empty() || self.unsent >= UNSENT_DELIVERIES / 2 {
            self.expected_until = None;
            return None;
        }
        if self.expected_until.take_if(|until| *until <= now).is_some() {
            (self.expected, self.disappointments) = (0, (self.disappointments + 1).min(usize::BITS - 1));
        }
        if self.unsent + (self.expected >> self.disappointments) >= UNSENT_DELIVERIES / 2 {
            self.expected_until.get_or_insert(now + TURN_WAIT);
            return None;
        }
        let (consumer, bytes) = self.line.pop_front()?;
        self.expected += bytes;
        Some(consumer)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.expected_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consumers_leave_in_order_as_room_comes_and_empty_queues_do_not_hold_up_the_line() {
        let (mut throttle, mut now) = (Throttle { unsent: UNSENT_DELIVERIES, ..Throttle::default() }, Instant::now());
        (0..1000).for_each(|consumer| throttle.line_up(consumer, UNSENT_DELIVERIES / 4));
        assert_eq!((throttle.next_turn(now), throttle.deadline()), (None, None));

        throttle.unsent = 0;
        let mut turns = Vec::from_iter(std::iter::from_fn(|| throttle.next_turn(now)));
        assert_eq!(turns, [0, 1]);
        for _ in 0..8 {
            now = throttle.deadline().unwrap();
            turns.extend(std::iter::from_fn(|| throttle.next_turn(now)));
        }
        assert!(turns.into_iter().eq(0..1000));
        assert_eq!(throttle.deadline(), None);
    }
}
