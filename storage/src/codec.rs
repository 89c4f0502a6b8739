//! The ways in which stored blocks can be compressed.

use std::io::{self, Read, Write};

/// The number is the block header's codec byte, in which 0 stands for a block that is not packed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None = 1,
    Gzip,
    Lz4,
    Snappy,
    Zstd,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Lz4, Self::Snappy, Self::Zstd];
    pub const NAMES: [&str; 5] = ["none", "gzip", "lz4", "snappy", "zstd"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize - 1]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| codec.name() == name)
    }

    pub(crate) fn numbered(byte: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| *codec as u8 == byte)
    }

    /// At the fastest level, since publishers wait when the segments fall behind.
    pub(crate) fn compress(self, raw: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(raw.to_vec()),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(raw)?;
                encoder.finish()
            }
            Self::Lz4 => Ok(lz4_flex::block::compress(raw)),
            Self::Snappy => Ok(snap::raw::Encoder::new().compress_vec(raw)?),
            Self::Zstd => zstd::bulk::compress(raw, 1),
        }
    }

    /// By what its format allows, so that a damaged length takes no memory.
    fn most_expanded(self, stored: &[u8]) -> Option<usize> {
        match self {
            Self::None => Some(stored.len()),
            Self::Gzip => Some(1032 * stored.len()),
            Self::Lz4 => Some(255 * stored.len()),
            Self::Snappy => Some(22 * stored.len()),
            Self::Zstd => zstd::zstd_safe::get_frame_content_size(stored).ok()??.try_into().ok(),
        }
    }

    /// `None` unless that gives `length` bytes.
    pub(crate) fn expand(self, stored: &[u8], length: usize) -> Option<Vec<u8>> {
        if length > self.most_expanded(stored)? {
            return None;
        }
        let mut raw = vec![0; length];
        let filled = match self {
            Self::None => (&mut &*stored).read(&mut raw).ok(),
            Self::Gzip => flate2::bufread::GzDecoder::new(stored).read_exact(&mut raw).ok().map(|()| length),
            Self::Lz4 => lz4_flex::block::decompress_into(stored, &mut raw).ok(),
            Self::Snappy => snap::raw::Decoder::new().decompress(stored, &mut raw).ok(),
            Self::Zstd => zstd::bulk::decompress_to_buffer(stored, &mut raw).ok(),
        };
        (filled == Some(length)).then_some(raw)
    }
}
