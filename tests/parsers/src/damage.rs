//! An input read as things that happen to valid files, since no fuzzer would get past a checksum from nothing.

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::ops::Range;

use leveret_storage::{Disk, SimulatedDisk};

pub type Files = BTreeMap<String, Vec<u8>>;

/// What happens, to which file, where (two bytes), and four bytes that say more.
const EDIT: usize = 8;
const KINDS: u8 = 8;
pub const FLIP: u8 = 0;
pub const FILL: u8 = 3;
pub const COPY: u8 = 5;

pub struct Damaged {
    pub files: Files,
    /// The checksums were made right afterwards. Then any content may be read, and all that is asked is that none panics.
    pub is_forged: bool,
    /// Valid bytes were written to a wrong place.
    pub is_misdirected: bool,
}

/// The first byte says whether `forge` is then given each file, and the rest are edits.
pub fn inflict(input: &[u8], valid: &Files, forge: fn(&mut [u8])) -> Damaged {
    let (mode, edits) = input.split_first().unwrap_or((&0, &[]));
    let (mut files, mut is_misdirected) = (valid.clone(), false);
    let nth = |index: u8| valid.iter().nth(usize::from(index) % valid.len()).unwrap();
    for &[kind, file, low, high, ref detail @ ..] in edits.as_chunks::<EDIT>().0 {
        let (name, _) = nth(file);
        let Some(bytes) = files.get_mut(name) else { continue };
        let at = place(low, high, bytes);
        let rest = bytes[at..].iter_mut();
        match kind % KINDS {
            // A mask, and not the bytes themselves, or the fuzzer would learn checksums from the comparisons.
            FLIP..FILL => rest.zip(detail).for_each(|(byte, mask)| *byte ^= mask),
            FILL..COPY => rest.take(detail[0].into()).for_each(|byte| *byte = detail[1]),
            COPY => {
                let (_, source) = nth(detail[0]);
                let copied = source[place(detail[1], detail[2], source)..].iter().take(4 * usize::from(detail[3]));
                rest.zip(copied).for_each(|(byte, other)| *byte = *other);
                is_misdirected = true;
            }
            6 => bytes.truncate(at),
            _ => drop(files.remove(name)),
        }
    }
    let is_forged = mode % 2 == 1;
    if is_forged {
        files.values_mut().for_each(|bytes| forge(bytes));
    }
    Damaged { files, is_forged, is_misdirected }
}

fn place(low: u8, high: u8, bytes: &[u8]) -> usize {
    usize::from(u16::from_le_bytes([low, high])) % (bytes.len() + 1)
}

/// No damage, and each kind in each file, with and without forging.
pub fn seeds(valid: &Files) -> Vec<Vec<u8>> {
    let edits = (0..valid.len() as u8).flat_map(|file| (0..KINDS).map(move |kind| [kind, file, 100, 0, 8, 0xff, 0, 9]));
    let harmless = (0..=u8::MAX).step_by(3).map(|at| [FLIP, at, at, at, 0, 0, 0, 0]);
    edits.chain(harmless).flat_map(|edit| [0, 1].map(|mode| [&[mode], &edit[..]].concat())).collect()
}

/// Fails once a format has changed under its `forge`, which would otherwise quietly stop getting past the checksums.
pub fn assert_knows_format(valid: &Files, forge: fn(&mut [u8])) {
    for (name, bytes) in valid {
        let mut forged = bytes.clone();
        forge(&mut forged);
        assert!(forged == *bytes, "the checksums of {name} are elsewhere");
    }
}

pub fn u32_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// Writes the checksum of `covered` at `at`, if the file reaches that far.
pub fn put_checksum(bytes: &mut [u8], covered: Range<usize>, at: usize) {
    if let Some(checksum) = bytes.get(covered).map(crc32fast::hash)
        && let Some(place) = bytes.get_mut(at..at + 4)
    {
        place.copy_from_slice(&checksum.to_le_bytes());
    }
}

/// For a header that ends in its own checksum.
pub fn seal(bytes: &mut [u8], header: Range<usize>) {
    put_checksum(bytes, header.start..header.end - 4, header.end - 4);
}

pub fn disk_with(files: &Files) -> SimulatedDisk {
    let disk = SimulatedDisk::new(1 << 20);
    for (name, bytes) in files {
        disk.create(name).unwrap().write(0, &mut [IoSlice::new(bytes)]).unwrap();
    }
    disk
}

pub fn files_of(disk: &SimulatedDisk) -> Files {
    let read = |name: &str| disk.open(name).unwrap().read(0, usize::MAX).unwrap().to_vec();
    disk.list().unwrap().into_iter().map(|name| (name.clone(), read(&name))).collect()
}
