//! Keeps `redelivered` honest on a replicated queue without logging each delivery.
//!
//! The leader delivers only ids below a mark that is already committed, and its successor flags all of those. The mark
//! moves in strides that follow the consumers' appetite, so that few messages are flagged for nothing.

const FIRST_STRIDE: u64 = 64;
const LONGEST_STRIDE: u64 = 1 << 17;

pub struct Mark {
    proposed: u64,
    stride: u64,
    /// The mark to propose, and whether a consumer is waiting for it.
    wanted: Option<(u64, bool)>,
}

impl Mark {
    pub fn new(committed: u64) -> Self {
        Self { proposed: committed, stride: FIRST_STRIDE, wanted: None }
    }

    /// The committed mark holds back `waiting` messages, from `id` on.
    pub fn on_stall(&mut self, id: u64, waiting: u64) {
        if id + waiting.min(LONGEST_STRIDE / 2) > self.proposed {
            self.stride = (2 * self.stride).max(2 * waiting).min(LONGEST_STRIDE);
            self.wanted = Some((id + self.stride, true));
        }
    }

    pub fn on_delivered(&mut self, below: u64) {
        if self.wanted.is_none() && below + self.stride / 2 > self.proposed {
            self.wanted = Some((below + self.stride, false));
        }
    }

    /// For a leader that will deliver no more.
    pub fn settle_at(&mut self, below: u64) {
        self.wanted = (below < self.proposed).then_some((below, true));
    }

    pub fn is_urgent(&self) -> bool {
        matches!(self.wanted, Some((_, true)))
    }

    pub fn take_proposal(&mut self) -> Option<u64> {
        (self.proposed, _) = self.wanted.take()?;
        Some(self.proposed)
    }
}
