//! The offsets that a stream's deliveries carry, which must rise. RabbitMQ's may skip numbers.

/// The header's name with its length before it, and the type of a 64-bit integer after it.
const LABEL: &[u8; 17] = b"\x0fx-stream-offsetl";

#[derive(Default)]
pub struct Offsets {
    lowest_due: u64,
    /// Where the last delivery had the header. A run's messages have the same properties, so it is sought only once.
    at: usize,
}

impl Offsets {
    /// Whether the encoded properties have an offset, and it is above the last one.
    #[inline]
    pub fn accept(&mut self, properties: &[u8]) -> bool {
        let Some(offset) = read(properties, self.at).or_else(|| self.seek(properties)) else { return false };
        offset >= std::mem::replace(&mut self.lowest_due, offset.saturating_add(1))
    }

    #[cold]
    fn seek(&mut self, properties: &[u8]) -> Option<u64> {
        self.at = properties.windows(LABEL.len()).position(|window| window == LABEL)?;
        read(properties, self.at)
    }
}

#[inline]
fn read(properties: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_be_bytes(*properties.get(at..)?.strip_prefix(LABEL)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use leveret_protocol::FieldTable;

    use super::*;

    #[test]
    fn an_offset_must_be_there_and_rise() {
        let mut offsets = Offsets::default();
        let verdicts = [("a", 0_i64), ("a", 1), ("longer", 5), ("a", 5), ("a", 4), ("a", 6)].map(|(other, offset)| {
            offsets.accept(&FieldTable::new().with(other, true).with("x-stream-offset", offset).to_raw())
        });
        assert_eq!(verdicts, [true, true, true, false, false, true]);
        assert!(!offsets.accept(&[0, 0]));
    }
}
