//! A segment file that is damaged or forged.

use std::ops::Range;
use std::sync::LazyLock;

use leveret_storage::journal::LogId;
use leveret_storage::segment::{self, Wanted};
use leveret_storage::{Block, Error, SimulatedDisk};

use crate::Target;
use crate::damage::{self, Damaged, Files};

pub const TARGET: Target =
    Target { name: "segment", seeds: || damage::seeds(&VALID.files), check, fixed_memory: 64 << 10 };

const NUMBER: u64 = 7;
const OWNER: LogId = LogId(3);
const NAME: &str = "segment-7";
const FILE_HEADER: usize = 24;
const BLOCK_HEADER: usize = 33;
/// Within a block's header. The checksum follows it.
const LENGTH_AT: usize = 20;

struct Valid {
    files: Files,
    /// Each with where it lies.
    blocks: Vec<(Block, Range<usize>)>,
}

static VALID: LazyLock<Valid> = LazyLock::new(|| {
    let (disk, mut size) = (damage::disk_with(&Files::new()), 0);
    let blocks = (0..6).map(|n| {
        let block = Block { first: n * 5, count: 3, time: n, bytes: vec![n as u8; 1 + n as usize * 20].into() };
        let start = FILE_HEADER.max(size as usize);
        size = segment::append(&disk, OWNER, NUMBER, size, std::slice::from_ref(&block), None).unwrap().0;
        (block, start..size as usize)
    });
    let valid = Valid { blocks: blocks.collect(), files: damage::files_of(&disk) };
    damage::assert_knows_format(&valid.files, forge);
    valid
});

pub fn forge(bytes: &mut [u8]) {
    damage::seal(bytes, 0..FILE_HEADER);
    let mut at = FILE_HEADER;
    while let Some(length) = damage::u32_at(bytes, at + LENGTH_AT) {
        let body = at + BLOCK_HEADER..at + BLOCK_HEADER + length;
        damage::put_checksum(bytes, body.clone(), at + LENGTH_AT + 4);
        damage::seal(bytes, at..body.start);
        at = body.end;
    }
}

fn read_all(disk: &SimulatedDisk, from_id: u64, max_bytes: usize) -> Result<Vec<Block>, Error> {
    let size = VALID.files[NAME].len() as u64;
    let (mut wanted, mut all) = (Wanted { from_id, ..Wanted::start_of((NUMBER, size), max_bytes) }, Vec::new());
    loop {
        let found = segment::read(disk, wanted)?;
        if found.blocks.is_empty() {
            return Ok(all);
        }
        assert!(found.next_offset > wanted.offset);
        wanted.offset = found.next_offset;
        all.extend(found.blocks);
    }
}

fn check(input: &[u8]) -> bool {
    let Damaged { files, is_forged, is_misdirected } = damage::inflict(input, &VALID.files, forge);
    let disk = damage::disk_with(&files);
    let read = match read_all(&disk, 0, usize::MAX) {
        Ok(read) => read,
        Err(Error::Version { .. }) if is_forged => return false,
        Err(error) => panic!("{error}"),
    };
    assert_eq!(read_all(&disk, 0, 50).unwrap(), read, "the size of the reads makes no difference");
    assert!(read_all(&disk, 12, 100).unwrap().iter().eq(read.iter().filter(|block| block.end() > 12)));

    if !is_forged {
        assert!(read.iter().all(|block| VALID.blocks.iter().any(|(valid, _)| valid == block)), "damage was read");
    }
    let is_whole = read.len() == VALID.blocks.len();
    if let Some(bytes) = files.get(NAME).filter(|_| !is_forged && !is_misdirected) {
        let has_header = bytes.starts_with(&VALID.files[NAME][..FILE_HEADER]);
        assert_eq!(segment::describe(&disk, NUMBER).unwrap(), has_header.then_some((OWNER, bytes.len() as u64)));
        for (block, place) in &VALID.blocks {
            let is_intact = bytes.get(place.clone()) == VALID.files[NAME].get(place.clone());
            assert_eq!(read.contains(block), is_intact, "damage costs just the blocks that it touches");
        }
        assert!(is_whole || damage::files_of(&disk).contains_key(&format!("damaged-{NAME}")));
    }
    is_whole
}
