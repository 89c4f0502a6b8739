//! A message's body: a stamp, filler that is the same for all messages, and a checksum of the stamp.
//!
//! The checksum is at the far end, so that a body put together from two messages is noticed.

pub const STAMP_LEN: usize = 24;
pub const CHECKSUM_LEN: usize = 8;
pub const MIN_BODY_LEN: usize = STAMP_LEN + CHECKSUM_LEN;

/// Filler is compared only at the start of each block: reading all of it would limit the rate of large messages.
const BLOCK_LEN: usize = 4096;
const SAMPLE_LEN: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub publisher: u64,
    /// From 0.
    pub sequence: u64,
    /// When the message should have been sent, on the run's clock.
    pub due: u64,
}

impl Stamp {
    #[inline]
    pub fn to_bytes(self) -> [u8; STAMP_LEN] {
        let mut bytes = [0; STAMP_LEN];
        bytes.copy_from_slice([self.publisher, self.sequence, self.due].map(u64::to_le_bytes).as_flattened());
        bytes
    }

    #[inline]
    pub fn checksum(self) -> [u8; CHECKSUM_LEN] {
        scramble(scramble(scramble(!self.publisher) ^ self.sequence) ^ self.due).to_le_bytes()
    }

    #[inline]
    fn verified(bytes: &[u8; STAMP_LEN], checksum: &[u8; CHECKSUM_LEN]) -> Option<Self> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let stamp = Self { publisher: word(0), sequence: word(1), due: word(2) };
        (stamp.checksum() == *checksum).then_some(stamp)
    }
}

/// One to one, so a change to any single word of a stamp changes its checksum.
#[inline]
fn scramble(word: u64) -> u64 {
    word.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
}

/// The body of a run's messages, before stamping.
pub struct Pattern {
    bytes: Vec<u8>,
    sample_len: usize,
}

impl Pattern {
    /// Does not repeat, so that it does not compress, and misplaced parts show.
    pub fn new(len: usize, check_every_byte: bool) -> Self {
        let bytes = (1..).flat_map(|word| scramble(scramble(word)).to_le_bytes()).take(len).collect();
        Self { bytes, sample_len: if check_every_byte { BLOCK_LEN } else { SAMPLE_LEN } }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    fn matches(&self, offset: usize, filler: &[u8]) -> bool {
        filler.chunks(BLOCK_LEN).enumerate().all(|(index, block)| {
            let sample = &block[..block.len().min(self.sample_len)];
            self.bytes[offset + index * BLOCK_LEN..].starts_with(sample)
        })
    }

    /// The stamp of a body that came in one piece, unless it is damaged.
    #[inline]
    pub fn inspect(&self, body: &[u8]) -> Option<Stamp> {
        let (stamp, rest) = body.split_first_chunk()?;
        let (filler, checksum) = rest.split_last_chunk()?;
        Stamp::verified(stamp, checksum).filter(|_| body.len() == self.bytes.len() && self.matches(STAMP_LEN, filler))
    }
}

/// Checks a body that comes in pieces, keeping only its two ends.
#[derive(Default)]
pub struct Inspection {
    len: usize,
    stamp: [u8; STAMP_LEN],
    checksum: [u8; CHECKSUM_LEN],
    damaged: bool,
}

impl Inspection {
    pub fn is_unstarted(&self) -> bool {
        self.len == 0
    }

    pub fn feed(&mut self, pattern: &Pattern, piece: &[u8]) {
        let (start, end) = (self.len, self.len + piece.len());
        self.len = end;
        // The bytes of the piece that lie in a range of the body, and how far into the range they begin.
        let within = |from: usize, to: usize| {
            let bytes = &piece[from.clamp(start, end) - start..to.clamp(start, end) - start];
            (start.clamp(from, to) - from, bytes)
        };
        let checksum_at = pattern.bytes.len() - CHECKSUM_LEN;
        let (at, bytes) = within(0, STAMP_LEN);
        self.stamp[at..][..bytes.len()].copy_from_slice(bytes);
        let (at, bytes) = within(STAMP_LEN, checksum_at);
        self.damaged |= !pattern.matches(STAMP_LEN + at, bytes);
        let (at, bytes) = within(checksum_at, pattern.bytes.len());
        self.checksum[at..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn finish(self, pattern: &Pattern) -> Option<Stamp> {
        Stamp::verified(&self.stamp, &self.checksum).filter(|_| !self.damaged && self.len == pattern.bytes.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAMP: Stamp = Stamp { publisher: 3, sequence: 77, due: 123_456_789 };

    fn body(pattern: &Pattern, stamp: Stamp) -> Vec<u8> {
        let filler = &pattern.bytes[STAMP_LEN..pattern.bytes.len() - CHECKSUM_LEN];
        [&stamp.to_bytes(), filler, &stamp.checksum()].concat()
    }

    /// The verdict, which must not depend on how the body was cut into frames.
    fn inspect(pattern: &Pattern, body: &[u8]) -> Option<Stamp> {
        let verdict = pattern.inspect(body);
        for piece_len in [1, 7, 30, 4088] {
            let mut inspection = Inspection::default();
            body.chunks(piece_len).for_each(|piece| inspection.feed(pattern, piece));
            assert_eq!(inspection.finish(pattern), verdict, "in pieces of {piece_len}");
        }
        verdict
    }

    #[test]
    fn a_sound_body_gives_its_stamp() {
        for len in [MIN_BODY_LEN, 100, 10_000] {
            let pattern = Pattern::new(len, false);
            assert_eq!(inspect(&pattern, &body(&pattern, STAMP)), Some(STAMP));
        }
    }

    #[test]
    fn any_flipped_bit_is_noticed_in_a_small_body_or_on_request() {
        for pattern in [Pattern::new(100, false), Pattern::new(300, true)] {
            for bit in 0..pattern.bytes.len() * 8 {
                let mut body = body(&pattern, STAMP);
                body[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(inspect(&pattern, &body), None, "bit {bit}");
            }
        }
    }

    #[test]
    fn wrong_sizes_spliced_bodies_and_misplaced_blocks_are_noticed() {
        let pattern = Pattern::new(20_000, false);
        let (sound, next) = (body(&pattern, STAMP), body(&pattern, Stamp { sequence: 78, ..STAMP }));
        for damaged in [
            Vec::new(),
            vec![0; 20_000],
            [&sound[..19_000], &sound[19_001..]].concat(),
            [&sound[..], &sound[..]].concat(),
            [&sound[..10_000], &next[10_000..]].concat(),
            [&sound[..4096], &sound[8192..12_288], &sound[4096..8192], &sound[12_288..]].concat(),
        ] {
            assert_eq!(inspect(&pattern, &damaged), None);
        }
    }
}
