//! Several blocks stored as one, so that small ones share a header and compress together.
//!
//! A pack is its expanded length as a `u32`, and then, compressed, a table and the blocks' bytes. The table has each
//! block's count, its length, and how much earlier it arrived than the last. The pack's own time is the last one's.

use std::io;

use bytes::Bytes;

use crate::{Block, Codec};

/// A pack takes more blocks until it is this large. A reader must expand all of it to get at one record.
const PACK_BYTES: usize = 64 << 10;
/// What a block is taken to add besides its bytes.
const ROW_BYTES: usize = 16;
/// A larger block is stored as it is, so that a damaged length cannot ask for more memory.
const MOST_EXPANDED: usize = 256 << 20;

type Row = (u32, u32, u64);

/// What to store in place of `blocks`, each with its codec unless it is one of them unchanged.
pub fn pack(mut blocks: &[Block], codec: Codec) -> io::Result<Vec<(Block, Option<Codec>)>> {
    let mut packs = Vec::new();
    while !blocks.is_empty() {
        let (members, rest) = blocks.split_at(member_count(blocks));
        packs.push(pack_together(members, codec)?);
        blocks = rest;
    }
    Ok(packs)
}

fn member_count(blocks: &[Block]) -> usize {
    let mut bytes = blocks[0].bytes.len();
    let joins = |pair: &&[Block]| {
        bytes += ROW_BYTES + pair[1].bytes.len();
        bytes <= PACK_BYTES
            && pair[0].end() == pair[1].first
            && pair[0].time <= pair[1].time
            && u32::try_from(pair[1].end() - blocks[0].first).is_ok()
    };
    1 + blocks.windows(2).take_while(joins).count()
}

fn pack_together(members: &[Block], codec: Codec) -> io::Result<(Block, Option<Codec>)> {
    let (first, last) = (members[0].first, &members[members.len() - 1]);
    if members.len() == 1 && (codec == Codec::None || last.bytes.len() + PACK_BYTES > MOST_EXPANDED) {
        return Ok((last.clone(), None));
    }
    let rows: Vec<Row> = members.iter().map(|it| (it.count, it.bytes.len() as u32, last.time - it.time)).collect();
    let mut raw = postcard::to_stdvec(&rows).map_err(io::Error::other)?;
    raw.reserve_exact(members.iter().map(|block| block.bytes.len()).sum());
    members.iter().for_each(|block| raw.extend_from_slice(&block.bytes));
    let compressed = codec.compress(&raw)?;
    let (codec, stored) = if compressed.len() < raw.len() { (codec, &compressed) } else { (Codec::None, &raw) };
    let bytes = [&(raw.len() as u32).to_le_bytes()[..], stored].concat().into();
    Ok((Block { first, count: (last.end() - first) as u32, time: last.time, bytes }, Some(codec)))
}

/// `None` if it is malformed.
pub fn unpack(pack: &Block, codec: Codec) -> Option<Vec<Block>> {
    let (length, stored) = pack.bytes.split_first_chunk()?;
    let length = Some(u32::from_le_bytes(*length) as usize).filter(|&length| length <= MOST_EXPANDED)?;
    let raw: Bytes =
        if codec == Codec::None { pack.bytes.slice_ref(stored) } else { codec.expand(stored, length)?.into() };
    let (rows, rest) = postcard::take_from_bytes::<Vec<Row>>(&raw).ok()?;
    let (mut blocks, mut first, mut rest) = (Vec::with_capacity(rows.len()), pack.first, raw.slice_ref(rest));
    for (count, length, earlier) in rows {
        let bytes = (length as usize <= rest.len()).then(|| rest.split_to(length as usize))?;
        blocks.push(Block { first, count, time: pack.time.checked_sub(earlier)?, bytes });
        first = first.checked_add(count.into())?;
    }
    (first == pack.end() && rest.is_empty()).then_some(blocks)
}
