//! Segment files: the blocks of one queue in the order of their ids, with gaps where records are gone.
//!
//! A segment has no index. It is small enough to scan, whoever reads it in order is told where to go on, and whoever
//! writes it is told of a few places at which a read can begin.

use std::io::{self, IoSlice};

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};

use crate::block::checked;
use crate::disk::read_around_bad_sectors;
use crate::journal::LogId;
use crate::pack::{pack, unpack};
use crate::{Block, Codec, Disk, DiskFile, Error, FORMAT_VERSION, disk};

const PREFIX: &str = "segment-";
const MAGIC: &[u8; 8] = b"LEVERETS";
const FILE_HEADER: u64 = 24;
const BLOCK_HEADER: usize = 33;
/// In the place of a pack's codec.
const UNPACKED: u8 = 0;
/// After passing over a block of this size, a reader expects more, and reads only their headers.
const LARGE_BLOCK: usize = 8 << 10;

const MARK_EVERY: u64 = 1 << 20;

/// A block, and where in the file it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub offset: u64,
    pub first: u64,
    pub time: u64,
}

pub fn file_name(number: u64) -> String {
    format!("{PREFIX}{number}")
}

pub fn list(disk: &dyn Disk) -> io::Result<Vec<u64>> {
    disk::numbered(disk, PREFIX)
}

pub fn remove(disk: &dyn Disk, number: u64) -> io::Result<()> {
    match disk.remove(&file_name(number)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Adds blocks to a segment of `size` bytes, or makes one if that is 0. With a codec they are stored in packs.
/// Once they are synced, it returns the new size and marks for some of them.
pub fn append(
    disk: &dyn Disk,
    owner: LogId,
    number: u64,
    size: u64,
    blocks: &[Block],
    codec: Option<Codec>,
) -> Result<(u64, Vec<Mark>), Error> {
    let blocks = match codec {
        Some(codec) => pack(blocks, codec)?,
        None => blocks.iter().map(|block| (block.clone(), None)).collect(),
    };
    let name = file_name(number);
    let mut file = if size == 0 { disk.create(&name)? } else { disk.open(&name)? };
    let mut file_header = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &owner.0.to_le_bytes()].concat();
    file_header.put_u32_le(crc32fast::hash(&file_header));
    let headers: Vec<_> = blocks.iter().map(|(block, codec)| BlockHeader::encode(block, *codec)).collect();
    let mut parts = Vec::from_iter((size == 0).then(|| IoSlice::new(&file_header)));
    parts.extend(
        headers.iter().zip(&blocks).flat_map(|(header, (block, _))| [IoSlice::new(header), IoSlice::new(&block.bytes)]),
    );

    if let Err(error) = file.write(size, &mut parts) {
        file.truncate(size)?;
        return Err(error.into());
    }
    file.sync().map_err(Error::Sync)?;
    if size == 0 {
        disk.sync_names()?;
    }
    let (mut offset, mut marks) = (size.max(FILE_HEADER), Vec::new());
    for (block, _) in &blocks {
        let end = offset + (BLOCK_HEADER + block.bytes.len()) as u64;
        if offset / MARK_EVERY < end / MARK_EVERY {
            marks.push(Mark { offset, first: block.first, time: block.time });
        }
        offset = end;
    }
    Ok((offset, marks))
}

/// The log for which a segment was written, and its size. `None` if its header is damaged.
pub fn describe(disk: &dyn Disk, number: u64) -> Result<Option<(LogId, u64)>, Error> {
    let name = file_name(number);
    let mut file = disk.open(&name)?;
    Ok(read_header(&mut *file, &name)?.zip(Some(file.size()?)))
}

fn read_header(file: &mut dyn DiskFile, name: &str) -> Result<Option<LogId>, Error> {
    let bytes = read_around_bad_sectors(file, 0, FILE_HEADER as usize)?;
    let Some(mut fields) = checked(&bytes, FILE_HEADER as usize).and_then(|it| it.strip_prefix(MAGIC)) else {
        return Ok(None);
    };
    match fields.get_u32_le() {
        FORMAT_VERSION => Ok(Some(LogId(fields.get_u64_le()))),
        version => Err(Error::Version { file: name.into(), version }),
    }
}

struct BlockHeader {
    first: u64,
    time: u64,
    count: u32,
    length: usize,
    checksum: u32,
    codec: Option<Codec>,
}

impl BlockHeader {
    fn encode(block: &Block, codec: Option<Codec>) -> [u8; BLOCK_HEADER] {
        let mut header = [0; BLOCK_HEADER];
        let (covered, mut trailer) = header.split_at_mut(BLOCK_HEADER - 4);
        let mut fields = &mut *covered;
        fields.put_u64_le(block.first);
        fields.put_u64_le(block.time);
        fields.put_u32_le(block.count);
        fields.put_u32_le(block.bytes.len() as u32);
        fields.put_u32_le(crc32fast::hash(&block.bytes));
        fields.put_u8(codec.map_or(UNPACKED, |codec| codec as u8));
        trailer.put_u32_le(crc32fast::hash(covered));
        header
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = checked(bytes, BLOCK_HEADER)?;
        let (first, time) = (fields.get_u64_le(), fields.get_u64_le());
        let [count, length, checksum] = [(); 3].map(|()| fields.get_u32_le());
        let codec = match fields.get_u8() {
            UNPACKED => None,
            number => Some(Codec::numbered(number)?),
        };
        first.checked_add(count.into()).map(|_| Self { first, time, count, length: length as usize, checksum, codec })
    }
}

/// What to read: about `max_bytes` of blocks, from the one that holds `from_id` or else the next.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub number: u64,
    /// The size that [`append`] last returned. What lies beyond was never promised.
    pub size: u64,
    /// 0, or that of a mark or the `next_offset` of a read, before which nothing is wanted.
    pub offset: u64,
    pub from_id: u64,
    /// Blocks that arrived earlier are passed over too.
    pub from_time: u64,
    pub max_bytes: usize,
}

impl Wanted {
    /// Of the segment with this number and size.
    pub fn start_of((number, size): (u64, u64), max_bytes: usize) -> Self {
        Self { number, size, offset: 0, from_id: 0, from_time: 0, max_bytes }
    }

    fn takes(&self, end: u64, time: u64) -> bool {
        end > self.from_id && time >= self.from_time
    }
}

#[derive(Debug, Default)]
pub struct Found {
    /// Empty only at the end of the segment.
    pub blocks: Vec<Block>,
    pub next_offset: u64,
}

/// Passes over damage, which it logs and sets aside. The caller notices by the ids which records are missing.
pub fn read(disk: &dyn Disk, wanted: Wanted) -> Result<Found, Error> {
    let name = file_name(wanted.number);
    let mut file = match disk.open(&name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Found::default()),
        other => other?,
    };
    if wanted.offset == 0 {
        read_header(&mut *file, &name)?;
    }
    let mut reader = Reader { file, wanted, found: Found::default(), damaged_at: None, is_hopping: false };
    reader.found.next_offset = wanted.offset.max(FILE_HEADER);
    while reader.found.blocks.is_empty() && reader.found.next_offset < wanted.size {
        reader.read_chunk()?;
    }
    if let Some(offset) = reader.damaged_at {
        let kept = format!("damaged-{name}");
        let is_kept =
            disk.link(&name, &kept).map_or_else(|error| error.kind() == io::ErrorKind::AlreadyExists, |()| true);
        tracing::error!(file = name, offset, kept_as = is_kept.then_some(kept), "a segment file is damaged");
    }
    Ok(reader.found)
}

struct Reader {
    file: Box<dyn DiskFile>,
    wanted: Wanted,
    found: Found,
    damaged_at: Option<u64>,
    is_hopping: bool,
}

impl Reader {
    fn read_chunk(&mut self) -> io::Result<()> {
        let start = self.found.next_offset;
        let most = if std::mem::take(&mut self.is_hopping) { 0 } else { self.wanted.max_bytes };
        let length = (self.wanted.size - start).min(most.max(BLOCK_HEADER) as u64);
        let chunk = read_around_bad_sectors(&mut *self.file, start, length as usize)?;
        if chunk.len() < BLOCK_HEADER {
            self.damaged_at.get_or_insert(start);
            self.found.next_offset = self.wanted.size;
            return Ok(());
        }
        let (mut at, mut expanded) = (0, 0);
        while at + BLOCK_HEADER <= chunk.len() && expanded <= self.wanted.max_bytes {
            let offset = start + at as u64;
            let fits = |header: &BlockHeader| offset + (BLOCK_HEADER + header.length) as u64 <= self.wanted.size;
            let Some(header) = BlockHeader::decode(&chunk[at..]).filter(fits) else {
                self.damaged_at.get_or_insert(offset);
                at += 1;
                continue;
            };
            let body = at + BLOCK_HEADER..at + BLOCK_HEADER + header.length;
            at = body.end;
            if !self.wanted.takes(header.first + u64::from(header.count), header.time) {
                self.is_hopping = header.length >= LARGE_BLOCK;
                continue;
            }
            let bytes: Bytes = match body.end <= chunk.len() {
                true => chunk.slice(body),
                false => read_around_bad_sectors(&mut *self.file, start + body.start as u64, header.length)?,
            };
            let is_whole = crc32fast::hash(&bytes) == header.checksum;
            let block = Block { first: header.first, count: header.count, time: header.time, bytes };
            match header.codec.filter(|_| is_whole).map(|codec| unpack(&block, codec)) {
                None if is_whole => self.found.blocks.push(block),
                Some(Some(blocks)) => {
                    expanded += blocks.iter().map(|block| size_of::<Block>() + block.bytes.len()).sum::<usize>();
                    self.found.blocks.extend(blocks.into_iter().filter(|it| self.wanted.takes(it.end(), it.time)));
                }
                _ => drop(self.damaged_at.get_or_insert(offset)),
            }
        }
        self.found.next_offset = start + at as u64;
        Ok(())
    }
}
