//! How much memory the node may use before it blocks publishers.

use super::refusal;
use crate::Error;

/// A raised alarm is cleared only this far below the limit, in parts of it, so that it does not flutter.
const CLEARANCE: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watermark {
    /// A share of the machine's memory, or of the container's.
    Relative(f64),
    Absolute(u64),
}

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// The process's resident size.
    pub used: u64,
    pub limit: u64,
    /// The machine's memory, or the container's limit if that is lower.
    pub total: u64,
    pub watermark: Watermark,
    pub alarm: bool,
}

impl Default for Watermark {
    fn default() -> Self {
        Self::Relative(0.6)
    }
}

impl Watermark {
    pub fn relative(text: &str) -> Result<Self, Error> {
        let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        share.map(Self::Relative).ok_or_else(|| refusal("the memory watermark must be a fraction from 0 to 1"))
    }

    pub fn absolute(text: &str) -> Result<Self, Error> {
        let expected = "the memory watermark must be a whole number of bytes or of a unit, such as 512MiB or 2GB";
        byte_count(text).map(Self::Absolute).ok_or_else(|| refusal(expected))
    }

    pub(super) fn bytes(self, total_memory: u64) -> u64 {
        match self {
            Self::Relative(share) => (total_memory as f64 * share) as u64,
            Self::Absolute(bytes) => bytes,
        }
    }
}

/// With RabbitMQ's units: `MB` is a power of ten, and `M`, `Mi` and `MiB` are powers of two.
pub fn byte_count(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    digits.parse::<u64>().ok()?.checked_mul(unit_size(unit.trim_start())?)
}

fn unit_size(unit: &str) -> Option<u64> {
    let unit = unit.to_ascii_uppercase();
    let Some((prefix, rest)) = unit.split_at_checked(1) else { return unit.is_empty().then_some(1) };
    let power = "KMGT".find(prefix)? as u32 + 1;
    match rest {
        "B" => Some(1000_u64.pow(power)),
        "" | "I" | "IB" => Some(1024_u64.pow(power)),
        _ => None,
    }
}

impl Memory {
    pub(super) fn new(used: u64, total: u64, watermark: Watermark) -> Self {
        let limit = watermark.bytes(total).min(total);
        Self { used, limit, total, watermark, alarm: used > limit }
    }

    pub(super) fn measured_again(self, used: u64, total: u64) -> Self {
        let next = Self::new(used, total, self.watermark);
        Self { alarm: next.alarm || (self.alarm && used > next.limit - next.limit / CLEARANCE), ..next }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watermarks_take_rabbitmqs_units_and_nothing_else() {
        for (text, bytes) in [("1000", 1000), ("2GB", 2_000_000_000), ("512MiB", 512 << 20), ("3k", 3072)] {
            assert_eq!(Watermark::absolute(text).unwrap(), Watermark::Absolute(bytes));
        }
        for text in ["", "MB", "-1", "1.5GB", "2 apples", "1é", "99999999999TB"] {
            assert!(Watermark::absolute(text).is_err(), "{text}");
        }
        for text in ["1.01", "-0.1", "NaN", "40%"] {
            assert!(Watermark::relative(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_alarm_is_raised_at_the_limit_and_cleared_well_below_it() {
        let mut memory = Memory::new(0, 2000, Watermark::Relative(0.5));
        for (used, alarm) in [(1000, false), (1001, true), (960, true), (950, false), (990, false)] {
            memory = memory.measured_again(used, 2000);
            assert_eq!(memory.alarm, alarm, "at {used}");
        }
    }

    #[test]
    fn an_absolute_limit_is_at_most_the_memory_that_there_is() {
        assert_eq!(Memory::new(0, 2000, Watermark::Absolute(5000)).limit, 2000);
    }
}
