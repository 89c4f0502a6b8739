//! Writes records into a ring of files that were filled beforehand, since overwriting syncs far faster than appending.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::sync::Arc;

use super::format::{FILE_HEADER, FileHeader, SALT_STEP, file_name};
use super::{Geometry, Position, Record, Status};
use crate::{Disk, DiskFile, Error};

/// The ring has more than its least size by choice only while the disk has room for this many more files.
const ROOM_TO_GROW: u64 = 32;
const SMALL_PART: usize = 256;

/// Files stay open, so that running out of descriptors cannot stop the journal.
pub(super) struct Slot {
    pub number: u64,
    pub file: Box<dyn DiskFile>,
}

pub(super) struct Used {
    pub slot: Slot,
    pub header: FileHeader,
}

pub struct Writer {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) geometry: Geometry,
    /// Oldest first. The last one is being written.
    pub(super) used: VecDeque<Used>,
    pub(super) spare: VecDeque<Slot>,
    /// Where the next record goes in the last file; 0 while its header is unwritten.
    pub(super) offset: u64,
    pub(super) synced: Position,
    pub(super) keep_from: Position,
    pub(super) salt: u64,
    /// Spares us asking for the free space after every sync.
    pub(super) has_new_spare: bool,
    pub(super) buffer: Vec<u8>,
}

impl Writer {
    /// Writes and syncs the records, removing those that are done. If the disk was full, call it again with the rest.
    pub fn commit(&mut self, records: &mut Vec<Record>) -> Result<(), Error> {
        while let Some(first) = records.first() {
            if self.used.is_empty() || self.offset + first.stored_len() > self.geometry.file {
                self.begin_file()?;
            }
            let mut end = self.offset.max(FILE_HEADER as u64);
            let fitting = records.iter().take_while(|record| {
                end += record.stored_len();
                end <= self.geometry.file
            });
            let count = fitting.count();
            self.write(&records[..count])?;
            records.drain(..count);
            self.note_continuation()?;
            self.release();
        }
        Ok(())
    }

    fn begin_file(&mut self) -> Result<(), Error> {
        let slot = match self.spare.pop_front() {
            Some(slot) => slot,
            None => self.new_slot()?,
        };
        // All that matters is that salts differ and that outsiders cannot know them.
        self.salt = self.salt.wrapping_add(SALT_STEP);
        let header =
            FileHeader { salt: self.salt, first: self.synced.next(), keep_from: self.keep_from, is_continued: false };
        self.used.push_back(Used { slot, header });
        self.offset = 0;
        Ok(())
    }

    fn write(&mut self, records: &[Record]) -> Result<(), Error> {
        let (Some(Used { slot, header }), Some(last)) = (self.used.back_mut(), records.last()) else { return Ok(()) };
        self.buffer.clear();
        if self.offset == 0 {
            header.write(&mut self.buffer);
        }
        // Small parts are copied next to the headers, which costs less than a slice of their own.
        let mut spliced = Vec::new();
        for record in records {
            record.write_header(header.salt, self.synced, &mut self.buffer);
            for part in &record.payload {
                match part.len() < SMALL_PART {
                    true => self.buffer.extend_from_slice(part),
                    false => spliced.push((self.buffer.len(), part)),
                }
            }
        }
        let (mut parts, mut start) = (Vec::with_capacity(2 * spliced.len() + 1), 0);
        for (end, part) in spliced {
            parts.extend([IoSlice::new(&self.buffer[start..end]), IoSlice::new(part)]);
            start = end;
        }
        parts.push(IoSlice::new(&self.buffer[start..]));
        let length: usize = parts.iter().map(|part| part.len()).sum();
        slot.file.write(self.offset, &mut parts)?;
        slot.file.sync().map_err(Error::Sync)?;
        self.offset += length as u64;
        (self.synced, self.keep_from) = (last.position, last.keep_from);
        self.buffer.shrink_to(64 << 10);
        Ok(())
    }

    /// It needs no sync: if it is lost, so is only a check.
    fn note_continuation(&mut self) -> Result<(), Error> {
        if let Some(Used { slot, header }) = self.used.iter_mut().nth_back(1).filter(|it| !it.header.is_continued) {
            header.is_continued = true;
            self.buffer.clear();
            header.write(&mut self.buffer);
            slot.file.write(0, &mut [IoSlice::new(&self.buffer)])?;
        }
        Ok(())
    }

    /// Takes back the files that a synced record has declared garbage.
    pub(super) fn release(&mut self) {
        while self.used.get(1).is_some_and(|next| next.header.first <= self.keep_from)
            && let Some(Used { slot, .. }) = self.used.pop_front()
        {
            self.spare.push_back(slot);
            self.has_new_spare = true;
        }
    }

    pub(super) fn new_slot(&mut self) -> Result<Slot, Error> {
        let numbers = self.used.iter().map(|used| &used.slot).chain(&self.spare).map(|slot| slot.number);
        let number = numbers.max().map_or(0, |highest| highest + 1);
        let name = file_name(number);
        let mut file = self.disk.create(&name)?;
        if let Err(error) = zero(&mut *file, 0, self.geometry.file) {
            self.disk.remove(&name)?;
            return Err(error);
        }
        self.disk.sync_names()?;
        Ok(Slot { number, file })
    }

    pub fn status(&self) -> Status {
        let in_last = if self.used.is_empty() { 0 } else { self.geometry.file.saturating_sub(self.offset) };
        Status {
            synced: self.synced,
            ring_bytes: self.file_count() as u64 * self.geometry.file,
            spare_bytes: self.spare.len() as u64 * self.geometry.file + in_last,
            oldest_file_end: self.used.get(1).map(|second| second.header.first),
        }
    }

    pub(super) fn file_count(&self) -> usize {
        self.used.len() + self.spare.len()
    }

    /// Adds a file or removes some, if the ring does not suit `live_bytes`, which is what new bases for all logs would take.
    pub fn resize(&mut self, live_bytes: u64) -> Result<(), Error> {
        let (Geometry { file, least_files, most_files }, status) = (self.geometry, self.status());
        let (count, wanted_spare) = (self.file_count(), self.geometry.wanted_spare(live_bytes));
        let needed = (wanted_spare + 5 * live_bytes).min(2 * most_files as u64 * file);
        // Otherwise bases would take a real share of each turn of the ring.
        let would_gain = status.ring_bytes < wanted_spare + 16 * live_bytes
            && status.spare_bytes < wanted_spare + file / 2
            && count < most_files;
        if status.ring_bytes < needed || would_gain {
            if self.disk.free_bytes()? > ROOM_TO_GROW * file {
                let slot = self.new_slot()?;
                self.spare.push_back(slot);
            }
            return Ok(());
        }
        let is_ample =
            |status: Status| status.ring_bytes >= needed + file && status.spare_bytes >= wanted_spare + 2 * file;
        while self.file_count() > least_files
            && is_ample(self.status())
            && (self.file_count() > most_files
                || (std::mem::take(&mut self.has_new_spare) && self.disk.free_bytes()? < ROOM_TO_GROW / 2 * file))
            && let Some(slot) = self.spare.pop_back()
        {
            self.has_new_spare = true;
            self.disk.remove(&file_name(slot.number))?;
        }
        Ok(())
    }
}

/// Fills a range with zeros and syncs the file.
pub(super) fn zero(file: &mut dyn DiskFile, from: u64, to: u64) -> Result<(), Error> {
    static ZEROS: [u8; 64 << 10] = [0; 64 << 10];
    for offset in (from..to).step_by(ZEROS.len()) {
        let length = ZEROS.len().min((to - offset) as usize);
        file.write(offset, &mut [IoSlice::new(&ZEROS[..length])])?;
    }
    file.sync().map_err(Error::Sync)
}
