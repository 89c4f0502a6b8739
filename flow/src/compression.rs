//! Compressed data as the usual command-line tools read and write it.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::Size;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    None,
    Gzip,
    Zstd,
    Lz4,
    Snappy,
}

impl Compression {
    pub fn name(self) -> &'static str {
        ["none", "gzip", "zstd", "lz4", "snappy"][self as usize]
    }

    /// With its dot.
    pub fn extension(self) -> &'static str {
        ["", ".gz", ".zst", ".lz4", ".sz"][self as usize]
    }

    /// One whole member or frame, with a checksum. Several in a row are a valid file.
    pub fn compress(self, raw: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::None => raw.to_vec(),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(raw)?;
                encoder.finish()?
            }
            Self::Zstd => {
                let mut encoder = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                encoder.compress(raw)?
            }
            Self::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().content_checksum(true);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new());
                encoder.write_all(raw)?;
                encoder.finish()?
            }
            Self::Snappy => {
                let mut encoder = snap::write::FrameEncoder::new(Vec::new());
                encoder.write_all(raw)?;
                encoder.into_inner().map_err(|error| error.into_error())?
            }
        })
    }

    /// All of its members or frames. It fails rather than give more than `most` bytes.
    pub fn expand(self, packed: &[u8], most: usize) -> Result<Vec<u8>> {
        let mut raw = Vec::new();
        self.expand_into(packed, (most as u64).saturating_add(1), &mut raw)
            .with_context(|| format!("the data is not valid {}", self.name()))?;
        ensure!(raw.len() <= most, "the data expands to more than {}", Size(most as u64));
        Ok(raw)
    }

    fn expand_into(self, mut packed: &[u8], limit: u64, raw: &mut Vec<u8>) -> io::Result<usize> {
        match self {
            Self::None => packed.take(limit).read_to_end(raw),
            Self::Gzip => flate2::bufread::MultiGzDecoder::new(packed).take(limit).read_to_end(raw),
            Self::Zstd => zstd::Decoder::with_buffer(packed)?.take(limit).read_to_end(raw),
            Self::Snappy => snap::read::FrameDecoder::new(packed).take(limit).read_to_end(raw),
            Self::Lz4 => {
                // This decoder reports an end after each frame.
                let mut decoder = lz4_flex::frame::FrameDecoder::new(&mut packed).take(limit);
                let mut frames = 0;
                while decoder.limit() > 0 && !decoder.get_ref().get_ref().is_empty() {
                    // It clears up to 4 MiB for each, however little that holds.
                    frames += 1;
                    if frames > 1000 + raw.len() / (16 << 10) {
                        return Err(io::Error::other("it has too many small frames"));
                    }
                    decoder.read_to_end(raw)?;
                }
                Ok(raw.len())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Compression::{self, Gzip, Lz4, Snappy, Zstd};

    const ALL: [Compression; 4] = [Gzip, Zstd, Lz4, Snappy];

    #[test]
    fn frames_in_a_row_expand_as_one_up_to_the_limit() {
        let parts = [b"first ".repeat(50_000), Vec::new(), b"second".to_vec()];
        for format in ALL {
            let (packed, whole) =
                (parts.each_ref().map(|part| format.compress(part).unwrap()).concat(), parts.concat());
            assert!(packed.len() < whole.len() / 10, "{format:?}");
            assert!(format.expand(&packed, whole.len()).unwrap() == whole, "{format:?}");
            assert!(format.expand(&packed, whole.len() - 1).unwrap_err().to_string().contains("more than"));
        }
    }

    #[test]
    fn a_flood_of_tiny_lz4_frames_is_refused() {
        let error = Lz4.expand(&Lz4.compress(b"a").unwrap().repeat(1001), 1 << 20).unwrap_err();
        assert!(format!("{error:#}").contains("too many small frames"));
    }

    #[test]
    fn damage_is_noticed() {
        let raw = b"an order of 12 items, an order of 13 items";
        for format in ALL {
            let packed = format.compress(raw).unwrap();
            assert!(format.expand(raw, 1000).is_err(), "{format:?}");
            // Snappy has no mark at its end, so its first 10 bytes are a whole, empty stream.
            for length in (1..packed.len()).filter(|&length| (format, length) != (Snappy, 10)) {
                assert!(format.expand(&packed[..length], 1000).is_err(), "{format:?} cut at {length}");
            }
            for place in 0..packed.len() {
                let mut damaged = packed.clone();
                damaged[place] ^= 4;
                assert!(format.expand(&damaged, 1000).ok().is_none_or(|it| it == raw), "{format:?} at {place}");
            }
        }
    }
}
