//! The bytes of a journal file: one header, then records. Numbers are little-endian.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};

use super::{Kind, LogId, Piece, Position, Record};
use crate::{Error, FORMAT_VERSION};

pub(super) const PREFIX: &str = "journal-";
const MAGIC: &[u8; 8] = b"LEVERETJ";
pub(super) const FILE_HEADER: usize = 41;
/// From one file's salt to the next.
pub(super) const SALT_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
/// Where a file has its salt: in its header, and in its first record.
pub(super) const SALT_PLACES: [usize; 2] = [12, FILE_HEADER];
const RECORD_HEADER: usize = 54;
/// No journal gets further, and counting on from here cannot overflow.
const POSITIONS: Range<u64> = 1..1 << 63;

pub(super) fn file_name(slot: u64) -> String {
    format!("{PREFIX}{slot}")
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FileHeader {
    /// Drawn anew for each use of the file, and the first field of each record. So neither a record from an earlier use
    /// nor a message body can pass for a record.
    pub salt: u64,
    pub first: Position,
    pub keep_from: Position,
    /// Set once the next file has been synced, so that the loss of the newest file shows.
    pub is_continued: bool,
}

impl FileHeader {
    pub fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_slice(MAGIC);
        out.put_u32_le(FORMAT_VERSION);
        [self.salt, self.first.0, self.keep_from.0].into_iter().for_each(|field| out.put_u64_le(field));
        out.put_u8(self.is_continued.into());
        out.put_u32_le(crc32fast::hash(&out[start..]));
    }

    /// `None` for a file that was never used. A header lies within one sector, so it cannot be torn.
    pub fn read(slot: u64, bytes: &[u8]) -> Result<Option<Self>, Error> {
        if bytes.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        let unreadable = || Error::Damaged { file: file_name(slot), offset: 0, detail: "its header is unreadable" };
        let fields = crate::block::checked(bytes, FILE_HEADER).and_then(|it| it.strip_prefix(MAGIC));
        let mut fields = fields.ok_or_else(unreadable)?;
        match fields.get_u32_le() {
            FORMAT_VERSION => {
                let [salt, first, keep_from] = [(); 3].map(|()| fields.get_u64_le());
                if !POSITIONS.contains(&first) {
                    return Err(unreadable());
                }
                let is_continued = fields.get_u8() != 0;
                Ok(Some(Self { salt, first: Position(first), keep_from: Position(keep_from), is_continued }))
            }
            version => Err(Error::Version { file: file_name(slot), version }),
        }
    }
}

impl Record {
    pub(super) fn stored_len(&self) -> u64 {
        (RECORD_HEADER + self.payload_len()) as u64
    }

    fn payload_len(&self) -> usize {
        self.payload.iter().map(Bytes::len).sum()
    }

    /// The payload follows it in the file.
    pub(super) fn write_header(&self, salt: u64, synced: Position, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_bytes(0, RECORD_HEADER);
        let mut checksum = crc32fast::Hasher::new();
        self.payload.iter().for_each(|part| checksum.update(part));

        let (covered, mut trailer) = out[start..].split_at_mut(RECORD_HEADER - 4);
        let mut fields = &mut *covered;
        [salt, self.position.0, synced.0, self.keep_from.0, self.log.0]
            .into_iter()
            .for_each(|it| fields.put_u64_le(it));
        fields.put_u8(self.kind as u8);
        fields.put_u8(u8::from(self.piece.is_first) | u8::from(self.piece.is_last) << 1);
        fields.put_u32_le(self.payload_len() as u32);
        fields.put_u32_le(checksum.finalize());
        trailer.put_u32_le(crc32fast::hash(covered));
    }
}

pub(super) struct RecordHeader {
    pub position: Position,
    /// How far the journal had been synced when the record was written.
    pub synced: Position,
    pub keep_from: Position,
    pub log: LogId,
    pub kind: Kind,
    pub piece: Piece,
    length: usize,
    checksum: u32,
}

impl RecordHeader {
    pub fn read(bytes: &[u8], salt: u64) -> Option<Self> {
        if *bytes.first_chunk()? != salt.to_le_bytes() {
            return None;
        }
        let mut fields = &crate::block::checked(bytes, RECORD_HEADER)?[8..];
        let [position, synced, keep_from] = [(); 3].map(|()| Position(fields.get_u64_le()));
        let (log, kind) = (LogId(fields.get_u64_le()), fields.get_u8());
        let kind = [Kind::Base, Kind::Entry, Kind::Witness].into_iter().find(|known| *known as u8 == kind)?;
        let flags = fields.get_u8();
        let piece = Piece { is_first: flags & 1 != 0, is_last: flags & 2 != 0 };
        let (length, checksum) = (fields.get_u32_le() as usize, fields.get_u32_le());
        Some(Self { position, synced, keep_from, log, kind, piece, length, checksum })
    }

    pub fn stored_len(&self) -> usize {
        RECORD_HEADER + self.length
    }

    /// The payload of the record that `bytes` begins with, if it is whole.
    pub fn payload<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        bytes.get(RECORD_HEADER..self.stored_len()).filter(|payload| crc32fast::hash(payload) == self.checksum)
    }
}
