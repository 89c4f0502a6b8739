//! Finds the lines in bytes that were read from a file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How a file spells its line ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum Encoding {
    #[default]
    #[serde(rename = "bytes")]
    Bytes,
    #[serde(rename = "utf-16le")]
    Utf16Le,
    #[serde(rename = "utf-16be")]
    Utf16Be,
}

impl Encoding {
    /// What the byte order mark at the start of `bytes` says, and its length.
    pub fn marked(bytes: &[u8]) -> Option<(Self, usize)> {
        match bytes {
            [0xEF, 0xBB, 0xBF, ..] => Some((Self::Bytes, 3)),
            [0xFF, 0xFE, ..] => Some((Self::Utf16Le, 2)),
            [0xFE, 0xFF, ..] => Some((Self::Utf16Be, 2)),
            _ => None,
        }
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Bytes => None,
            Self::Utf16Le => Some("utf-16le"),
            Self::Utf16Be => Some("utf-16be"),
        }
    }

    /// The bytes of one code unit.
    pub fn unit(self) -> usize {
        self.carriage_return().len()
    }

    fn carriage_return(self) -> &'static [u8] {
        match self {
            Self::Bytes => b"\r",
            Self::Utf16Le => b"\r\0",
            Self::Utf16Be => b"\0\r",
        }
    }

    fn find_newline(self, bytes: &[u8]) -> Option<usize> {
        let units = || bytes.as_chunks().0.iter();
        match self {
            Self::Bytes => memchr::memchr(b'\n', bytes),
            Self::Utf16Le => units().position(|unit| unit == b"\n\0").map(|index| 2 * index),
            Self::Utf16Be => units().position(|unit| unit == b"\0\n").map(|index| 2 * index),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Line {
    /// Without the line's end.
    pub text: Range<usize>,
    pub is_cut: bool,
}

/// Keeps nothing of a line that has not ended: the next read starts at `used` again.
pub struct Lines<'a> {
    pub bytes: &'a [u8],
    pub encoding: Encoding,
    pub max_line: usize,
    /// Nothing will follow `bytes`, so a last line needs no newline.
    pub is_last: bool,
    pub used: usize,
    /// The bytes at `used` are the rest of a line that was cut.
    pub is_skipping: bool,
}

/// With this many bytes and no newline among them, a line is surely over the limit.
fn enough_to_cut(max_line: usize) -> usize {
    max_line + 4
}

impl Iterator for Lines<'_> {
    type Item = Line;

    fn next(&mut self) -> Option<Line> {
        let unit = self.encoding.unit();
        loop {
            let (start, rest) = (self.used, &self.bytes[self.used..]);
            let was_skipping = self.is_skipping;
            let text = match self.encoding.find_newline(rest) {
                Some(end) => {
                    (self.used, self.is_skipping) = (start + end + unit, false);
                    &rest[..end]
                }
                None if rest.len() < unit => return None,
                None if was_skipping || rest.len() >= enough_to_cut(self.max_line) => {
                    (self.used, self.is_skipping) = (start + rest.len() / unit * unit, true);
                    rest
                }
                None if self.is_last => {
                    self.used = self.bytes.len();
                    rest
                }
                None => return None,
            };
            if !was_skipping {
                let length = text.strip_suffix(self.encoding.carriage_return()).unwrap_or(text).len();
                let is_cut = length > self.max_line;
                let kept = if is_cut { self.max_line / unit * unit } else { length };
                return Some(Line { text: start..start + kept, is_cut });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn encode(text: &str, encoding: Encoding) -> Vec<u8> {
        match encoding {
            Encoding::Bytes => text.into(),
            Encoding::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Encoding::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// U+0A00 and U+0100 side by side hold a newline's two bytes, out of step.
        #[test]
        fn the_lines_do_not_depend_on_where_reads_end(
            written in prop::collection::vec(("[a\u{0A00}\u{0100}]{0,12}", "\r?\n"), 0..12),
            encoding in prop::sample::select(&[Encoding::Bytes, Encoding::Utf16Le, Encoding::Utf16Be][..]),
            step in 1..9usize,
        ) {
            const MAX_LINE: usize = 10;
            let text: String = written.iter().map(|(text, end)| format!("{text}{end}")).collect();
            let file = encode(&text, encoding);
            let (mut found, mut used, mut is_skipping) = (Vec::new(), 0, false);
            for size in (0..file.len()).step_by(step).chain([file.len()]) {
                let bytes = &file[..size];
                let mut lines = Lines { bytes, encoding, max_line: MAX_LINE, is_last: false, used, is_skipping };
                found.extend(lines.by_ref().map(|line| (file[line.text].to_vec(), line.is_cut)));
                (used, is_skipping) = (lines.used, lines.is_skipping);
                prop_assert!(size - used < enough_to_cut(MAX_LINE));
            }
            let whole = written.iter().map(|(text, _)| encode(text, encoding));
            let expected = whole.map(|text| (text[..text.len().min(MAX_LINE)].to_vec(), text.len() > MAX_LINE));
            prop_assert_eq!(found, Vec::from_iter(expected));
            prop_assert_eq!(used, file.len());
        }
    }
}
