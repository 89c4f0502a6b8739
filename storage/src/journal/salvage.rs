//! Reads what can be read of a damaged journal, and keeps its files for whoever wants to look at them.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};

use super::format::{FILE_HEADER, FileHeader, PREFIX, RecordHeader, SALT_PLACES, SALT_STEP, file_name};
use super::{Kind, LogId, Position, StoredLog};
use crate::{Disk, Error, Parcel, disk};

/// A log's last readable base, and the readable entries after it. Any of its records may be missing.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Remains {
    pub base: Option<Parcel>,
    pub entries: Vec<Parcel>,
}

impl From<StoredLog> for Remains {
    fn from(log: StoredLog) -> Self {
        Self { base: Some(log.base), entries: log.entries }
    }
}

/// What a journal's files are called once they have been set aside under `tag`.
pub fn aside_prefix(tag: u32) -> String {
    format!("damaged-{tag}-")
}

/// Leaves the disk without a journal. If it is repeated with the same `tag`, the journal made since is just removed.
pub fn set_aside(disk: &dyn Disk, tag: u32) -> Result<(), Error> {
    let (prefix, names) = (aside_prefix(tag), disk.list()?);
    let files: Vec<String> = disk::numbered(disk, PREFIX)?.into_iter().map(file_name).collect();
    let marker = format!("{prefix}complete");
    if !names.contains(&marker) {
        for (file, aside) in files.iter().map(|file| (file, format!("{prefix}{file}"))) {
            if !names.contains(&aside) {
                disk.link(file, &aside)?;
            }
        }
        disk.sync_names()?;
        disk.create(&marker)?;
    }
    disk.sync_names()?;
    files.iter().try_for_each(|file| disk.remove(file))?;
    Ok(disk.sync_names()?)
}

/// Of the journal that was set aside under `tag`, or else of the present one. It includes logs that were forgotten.
pub fn salvage(disk: &dyn Disk, tag: Option<u32>) -> Result<BTreeMap<LogId, Remains>, Error> {
    let mut logs = BTreeMap::<LogId, Remains>::new();
    // The parcel that is being put together, and the position of its next piece.
    let mut pieces: Option<(Position, Vec<u8>)> = None;
    for (name, salt) in in_order(disk, &(tag.map(aside_prefix).unwrap_or_default() + PREFIX))? {
        for (header, payload) in records(&read(disk, &name, usize::MAX)?, salt) {
            if header.piece.is_first {
                pieces = Some((header.position, Vec::new()));
            }
            let Some((_, mut bytes)) = pieces.take().filter(|(next, _)| *next == header.position) else { continue };
            bytes.extend_from_slice(payload);
            if !header.piece.is_last {
                pieces = header.position.0.checked_add(1).map(|next| (Position(next), bytes));
                continue;
            }
            match (header.kind, Parcel::from_flat(bytes.into())) {
                (Kind::Base, Ok(base)) => {
                    drop(logs.insert(header.log, Remains { base: Some(base), entries: Vec::new() }))
                }
                (Kind::Entry, Ok(entry)) => logs.entry(header.log).or_default().entries.push(entry),
                (Kind::Witness, _) | (_, Err(_)) => {}
            }
        }
    }
    Ok(logs)
}

/// The files that have records, each with its salt.
fn in_order(disk: &dyn Disk, prefix: &str) -> Result<Vec<(String, u64)>, Error> {
    let (mut files, mut headless) = (Vec::new(), Vec::new());
    for number in disk::numbered(disk, prefix)? {
        let name = format!("{prefix}{number}");
        match FileHeader::read(number, &read(disk, &name, FILE_HEADER)?) {
            Ok(Some(header)) => files.push((header.first, name, header.salt)),
            Ok(None) | Err(Error::Damaged { .. }) => headless.push(name),
            Err(other) => return Err(other),
        }
    }
    // A salt is never taken from further in, where a message could pass for a record.
    let neighbours = files.iter().flat_map(|(.., salt)| [salt.wrapping_add(SALT_STEP), salt.wrapping_sub(SALT_STEP)]);
    let neighbours: Vec<u64> = neighbours.collect();
    for name in headless {
        let bytes = read(disk, &name, usize::MAX)?;
        let own = SALT_PLACES.into_iter().filter_map(|at| bytes.get(at..)?.try_get_u64_le().ok());
        let salts = own.filter(|salt| *salt != 0).chain(neighbours.iter().copied());
        let found = salts.filter_map(|salt| Some((records(&bytes, salt).next()?.0.position, salt))).max();
        files.extend(found.map(|(first, salt)| (first, name, salt)));
    }
    files.sort_unstable();
    Ok(files.into_iter().map(|(_, name, salt)| (name, salt)).collect())
}

fn read(disk: &dyn Disk, name: &str, most: usize) -> Result<Bytes, Error> {
    let mut file = disk.open(name)?;
    let length = most.min(file.size()? as usize);
    Ok(disk::read_around_bad_sectors(&mut *file, 0, length)?)
}

/// The whole ones.
fn records(mut bytes: &[u8], salt: u64) -> impl Iterator<Item = (RecordHeader, &[u8])> {
    std::iter::from_fn(move || {
        loop {
            let rest = &bytes[memchr::memmem::find(bytes, &salt.to_le_bytes())?..];
            let Some(header) = RecordHeader::read(rest, salt) else {
                bytes = &rest[1..];
                continue;
            };
            bytes = rest.get(header.stored_len()..).unwrap_or_default();
            if let Some(payload) = header.payload(rest) {
                return Some((header, payload));
            }
        }
    })
}
