//! Reads the journal at start-up, and tells a torn last write from damage.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::format::{FILE_HEADER, FileHeader, PREFIX, RecordHeader, file_name};
use super::writer::{Slot, Used, zero};
use super::{Geometry, Kind, Ledger, LogId, Position, Writer};
use crate::{Disk, Error, Parcel, disk};

#[derive(Debug, PartialEq, Eq)]
pub struct StoredLog {
    pub base: Parcel,
    pub entries: Vec<Parcel>,
}

pub struct Recovered {
    /// May include a log that was forgotten shortly before the stop.
    pub logs: BTreeMap<LogId, StoredLog>,
    pub ledger: Ledger,
    pub writer: Writer,
}

/// What the files hold.
struct Reading {
    /// Oldest first.
    used: VecDeque<Used>,
    spare: VecDeque<Slot>,
    /// They were being made, and would not hold the room that they promise.
    unfinished: Vec<u64>,
    end: End,
    logs: BTreeMap<LogId, StoredLog>,
    ledger: Ledger,
}

/// Opens the journal, or makes one. `salt` must be random. Damage is an error, and leaves the files untouched.
pub fn recover(disk: Arc<dyn Disk>, geometry: Geometry, salt: u64) -> Result<Recovered, Error> {
    let Reading { used, spare, unfinished, end, logs, mut ledger } = read(&*disk, geometry)?;
    unfinished.into_iter().try_for_each(|number| disk.remove(&file_name(number)))?;
    let (offset, synced, keep_from) = (end.offset as u64, end.last, end.keep_from);
    let mut writer = Writer {
        disk,
        geometry,
        used,
        spare,
        offset,
        synced,
        keep_from,
        salt,
        has_new_spare: true,
        buffer: Vec::new(),
    };
    if let Some(Used { slot, .. }) = writer.used.back_mut() {
        // Whole records may lie behind a torn one, and must not come to life when new ones are written before them.
        // This also syncs what a killed process had written and we have just read.
        let size = slot.file.size()?;
        zero(&mut *slot.file, writer.offset, size)?;
    }
    writer.disk.sync_names()?;
    writer.release();
    while writer.file_count() < geometry.least_files {
        let slot = writer.new_slot()?;
        writer.spare.push_back(slot);
    }
    ledger.on_synced(writer.status(), |_| {});
    Ok(Recovered { logs, ledger, writer })
}

/// What [`recover`] would find. It writes nothing.
pub fn inspect(disk: &dyn Disk, geometry: Geometry) -> Result<BTreeMap<LogId, StoredLog>, Error> {
    Ok(read(disk, geometry)?.logs)
}

fn read(disk: &dyn Disk, geometry: Geometry) -> Result<Reading, Error> {
    let (mut used, mut spare, mut unfinished) = (Vec::new(), VecDeque::new(), Vec::new());
    for number in disk::numbered(disk, PREFIX)? {
        let mut slot = Slot { number, file: disk.open(&file_name(number))? };
        match FileHeader::read(number, &read_start(&mut slot, FILE_HEADER)?)? {
            Some(header) => used.push(Used { slot, header }),
            None if slot.file.size()? < geometry.file => unfinished.push(number),
            None => spare.push_back(slot),
        }
    }
    used.sort_by_key(|used| used.header.first);
    // Either could pass for the later one, and hide the other's records.
    if let Some([_, twin]) = used.array_windows().find(|[one, other]| one.header.first == other.header.first) {
        return Err(damaged(&twin.slot, 0, "it begins with the same record as another journal file"));
    }
    let end = match used.last_mut() {
        None => End { offset: 0, last: Position(0), keep_from: Position(1) },
        Some(last) if last.header.is_continued => {
            return Err(damaged(&last.slot, 0, "the journal file after it is missing"));
        }
        Some(last) => match last.slot.file.size()? {
            size if size < geometry.file => return Err(damaged(&last.slot, size, "it has been cut short")),
            _ => scan(last, None, |_, _| Some(()))?,
        },
    };
    let (logs, ledger) = replay(&mut used, &end, geometry)?;
    Ok(Reading { used: used.into(), spare, unfinished, end, logs, ledger })
}

fn read_start(slot: &mut Slot, length: usize) -> Result<Bytes, Error> {
    slot.file.read(0, length).map_err(|error| match disk::is_bad_sector(&error) {
        true => damaged(slot, 0, "the disk cannot read it"),
        false => error.into(),
    })
}

fn damaged(slot: &Slot, offset: u64, detail: &'static str) -> Error {
    Error::Damaged { file: file_name(slot.number), offset, detail }
}

fn replay(used: &mut [Used], end: &End, geometry: Geometry) -> Result<(BTreeMap<LogId, StoredLog>, Ledger), Error> {
    let mut logs: BTreeMap<LogId, StoredLog> = BTreeMap::new();
    // The parcel that is being put together. One whose last piece never came is dropped by the next first piece.
    let mut pieces: Option<(Position, Vec<u8>)> = None;
    let mut ledger = Ledger::new(geometry, end.last.next());
    let keep_from = end.keep_from;
    if let Some(oldest) = used.first().filter(|oldest| oldest.header.first > keep_from) {
        return Err(damaged(&oldest.slot, 0, "the journal file before it is missing"));
    }
    for index in 0..used.len() {
        let until = used.get(index + 1).map_or(end.last.next(), |next| next.header.first);
        if until <= keep_from {
            continue;
        }
        scan(&mut used[index], Some(until), |header, payload| {
            if header.piece.is_first {
                pieces = (header.position >= keep_from).then(|| (header.position, Vec::new()));
            }
            if let Some((_, bytes)) = &mut pieces {
                bytes.extend_from_slice(payload);
            }
            let Some((position, bytes)) = pieces.take_if(|_| header.piece.is_last) else { return Some(()) };
            let (length, parcel) = (bytes.len() as u64, Parcel::from_flat(bytes.into()).ok()?);
            match (header.kind, logs.get_mut(&header.log)) {
                (Kind::Base, _) => drop(logs.insert(header.log, StoredLog { base: parcel, entries: Vec::new() })),
                (Kind::Entry, Some(log)) => log.entries.push(parcel),
                // Its base is garbage, so the log has a later one or was forgotten.
                (Kind::Entry, None) | (Kind::Witness, _) => {}
            }
            ledger.count(header.log, header.kind, position, length);
            Some(())
        })?;
    }
    Ok((logs, ledger))
}

struct End {
    offset: usize,
    last: Position,
    keep_from: Position,
}

/// Shows `visit` each record of a file before `until`, or as far as they go if that is not known.
fn scan(
    Used { slot, header: file_header }: &mut Used,
    until: Option<Position>,
    mut visit: impl FnMut(&RecordHeader, &[u8]) -> Option<()>,
) -> Result<End, Error> {
    let size = slot.file.size()?;
    let bytes = read_start(slot, size as usize)?;
    let header_at = |offset: usize| RecordHeader::read(&bytes[offset..], file_header.salt);
    let last = Position(file_header.first.0.saturating_sub(1));
    let mut end = End { offset: FILE_HEADER, last, keep_from: file_header.keep_from };
    while Some(end.last.next()) != until
        && let Some(header) = header_at(end.offset).filter(|header| header.position == end.last.next())
        && let Some(payload) = header.payload(&bytes[end.offset..])
        && visit(&header, payload).is_some()
    {
        end = End { offset: end.offset + header.stored_len(), last: header.position, keep_from: header.keep_from };
    }
    let lacks_synced_records = match until {
        // A file is synced before the next one is begun.
        Some(until) => end.last.next() != until,
        None => {
            let candidates =
                memchr::memmem::find_iter(&bytes[end.offset..], &file_header.salt.to_le_bytes()).into_owned();
            candidates.filter_map(|at| header_at(end.offset + at)).any(|later| later.synced > end.last)
        }
    };
    if lacks_synced_records {
        return Err(damaged(slot, end.offset as u64, "a record that had been synced is unreadable or missing"));
    }
    Ok(end)
}
