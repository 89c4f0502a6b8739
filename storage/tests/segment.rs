//! Segment files: reading from any id, and around damage.

use std::io::IoSlice;

use leveret_storage::journal::LogId;
use leveret_storage::segment::{self, Wanted};
use leveret_storage::{Block, Codec, Disk, SimulatedDisk};

/// Three ids each, with a gap of two after every block.
fn blocks() -> Vec<Block> {
    (0..20)
        .map(|n| Block { first: n * 5, count: 3, time: n, bytes: vec![n as u8; 1 + n as usize * 7].into() })
        .collect()
}

fn written() -> (SimulatedDisk, u64) {
    let (disk, blocks) = (SimulatedDisk::new(1 << 20), blocks());
    let size = segment::append(&disk, LogId(1), 7, 0, &blocks[..8], None).unwrap().0;
    let size = segment::append(&disk, LogId(1), 7, size, &blocks[8..], None).unwrap().0;
    (disk, size)
}

fn read_all(disk: &SimulatedDisk, size: u64, from_id: u64, max_bytes: usize) -> Vec<Block> {
    let (mut wanted, mut all) = (Wanted { from_id, ..Wanted::start_of((7, size), max_bytes) }, Vec::new());
    loop {
        let found = segment::read(disk, wanted).unwrap();
        if found.blocks.is_empty() {
            return all;
        }
        wanted.offset = found.next_offset;
        all.extend(found.blocks);
    }
}

#[test]
fn reads_from_any_id_in_chunks_of_any_size() {
    let (disk, size) = written();
    for from_id in 0..102 {
        let expected: Vec<_> = blocks().into_iter().filter(|block| block.end() > from_id).collect();
        for max_bytes in [1, 40, 100, 333, 1 << 20] {
            assert_eq!(read_all(&disk, size, from_id, max_bytes), expected);
        }
    }
}

#[test]
fn packs_give_back_the_same_blocks_from_any_id_and_time() {
    let block = |n: u64| {
        let length = if n == 58 { 5_000_000 } else { [0, 40, 3000, 0, 100_000, 7][n as usize % 6] };
        Block { first: n * 3 + n / 25, count: 3, time: n / 2, bytes: vec![n as u8; length].into() }
    };
    let blocks: Vec<_> = (0..60).map(block).collect();
    for codec in Codec::ALL {
        let disk = SimulatedDisk::new(1 << 24);
        let size = segment::append(&disk, LogId(1), 7, 0, &blocks, Some(codec)).unwrap().0;
        assert_eq!(size < 400_000, codec != Codec::None, "{codec:?}");
        for (index, block) in blocks.iter().enumerate() {
            assert!(read_all(&disk, size, block.first + 1, 5000) == blocks[index..], "{codec:?}");
            let found = segment::read(&disk, Wanted { from_time: block.time, ..Wanted::start_of((7, size), 100) });
            assert_eq!(found.unwrap().blocks[0].first, blocks[index & !1].first);
        }
    }
}

#[test]
fn a_flipped_bit_costs_one_block_and_the_file_is_set_aside() {
    for offset in 24..written().1 {
        let (disk, size) = written();
        let mut file = disk.open("segment-7").unwrap();
        let flipped = [file.read(offset, 1).unwrap()[0] ^ 1];
        file.write(offset, &mut [IoSlice::new(&flipped)]).unwrap();
        let (read, all) = (read_all(&disk, size, 0, 300), blocks());
        assert_eq!(read.len(), all.len() - 1);
        assert!(read.iter().all(|block| all.contains(block)));
        assert!(disk.open("damaged-segment-7").is_ok());
    }
}
