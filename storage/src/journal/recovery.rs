//! Reads the journal at start-up, and tells a torn last write from damage.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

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

/// Opens the journal, or makes one. `salt` must be random. Damage is an error, and leaves the files untouched.
pub fn recover(disk: Arc<dyn Disk>, geometry: Geometry, salt: u64) -> Result<Recovered, Error> {
    let (mut used, mut spare) = (Vec::new(), VecDeque::new());
    for number in disk::numbered(&*disk, PREFIX)? {
        let mut slot = Slot { number, file: disk.open(&file_name(number))? };
        match FileHeader::read(number, &slot.file.read(0, FILE_HEADER)?)? {
            Some(header) => used.push(Used { slot, header }),
            // It was being made, and would not hold the room that it promises.
            None if slot.file.size()? < geometry.file => disk.remove(&file_name(number))?,
            None => spare.push_back(slot),
        }
    }
    used.sort_by_key(|used| used.header.first);
    let (synced, keep_from) = (Position(0), Position(1));
    let used = used.into();
    let mut writer = Writer {
        disk,
        geometry,
        used,
        spare,
        offset: 0,
        synced,
        keep_from,
        salt,
        has_new_spare: true,
        buffer: Vec::new(),
    };

    if let Some(last) = writer.used.back_mut() {
        let end = scan(last, None, |_, _| Some(()))?;
        (writer.offset, writer.synced, writer.keep_from) = (end.offset as u64, end.last, end.keep_from);
    }
    let (logs, mut ledger) = replay(&mut writer)?;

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

fn replay(writer: &mut Writer) -> Result<(BTreeMap<LogId, StoredLog>, Ledger), Error> {
    let mut logs: BTreeMap<LogId, StoredLog> = BTreeMap::new();
    // The parcel that is being put together. One whose last piece never came is dropped by the next first piece.
    let mut pieces: Option<(Position, Vec<u8>)> = None;
    let mut ledger = Ledger::new(writer.geometry, writer.synced.next());
    let keep_from = writer.keep_from;
    if let Some(oldest) = writer.used.front().filter(|oldest| oldest.header.first > keep_from) {
        let file = file_name(oldest.slot.number);
        return Err(Error::Damaged { file, offset: 0, detail: "the journal file before it is missing" });
    }
    for index in 0..writer.used.len() {
        let until = writer.used.get(index + 1).map_or(writer.synced.next(), |next| next.header.first);
        if until <= keep_from {
            continue;
        }
        scan(&mut writer.used[index], Some(until), |header, payload| {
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
    let bytes = slot.file.read(0, size as usize)?;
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
        let detail = "a record that had been synced is unreadable or missing";
        return Err(Error::Damaged { file: file_name(slot.number), offset: end.offset as u64, detail });
    }
    Ok(end)
}
