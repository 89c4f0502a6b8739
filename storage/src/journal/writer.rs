//! Writes records into a ring of files that were filled beforehand, since overwriting syncs far faster than appending.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::sync::Arc;

use super::format::{FILE_HEADER, FileHeader, file_name};
use super::{Geometry, Position, Record, Status};
use crate::{Disk, DiskFile, Error};

/// The ring grows by choice only while the disk has room for this many more files.
const ROOM_TO_GROW: u64 = 32;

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
    pub(super) fronts: Vec<u8>,
}

impl Writer {
    /// Writes and syncs the records, removing those that are done. If the disk was full, call it again with the rest.
    pub fn commit(&mut self, records: &mut Vec<Record>) -> Result<(), Error> {
        while let Some(first) = records.first() {
            let is_fresh = self.offset <= FILE_HEADER as u64;
            if self.used.is_empty() || (!is_fresh && self.offset + first.stored_len() > self.geometry.file) {
                self.begin_file()?;
            }
            let mut end = self.offset.max(FILE_HEADER as u64);
            let fitting = records.iter().take_while(|record| {
                end += record.stored_len();
                end <= self.geometry.file
            });
            // A record that is larger than a file stretches it.
            let count = fitting.count().max(1);
            self.write(&records[..count])?;
            records.drain(..count);
            self.release()?;
        }
        Ok(())
    }

    fn begin_file(&mut self) -> Result<(), Error> {
        let slot = match self.spare.pop_front() {
            Some(slot) => slot,
            None => self.new_slot()?,
        };
        // A step of SplitMix64's sequence: all that matters is that salts differ and that outsiders cannot know them.
        self.salt = self.salt.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let header = FileHeader { salt: self.salt, first: self.synced.next(), keep_from: self.keep_from };
        self.used.push_back(Used { slot, header });
        self.offset = 0;
        Ok(())
    }

    fn write(&mut self, records: &[Record]) -> Result<(), Error> {
        let (Some(Used { slot, header }), Some(last)) = (self.used.back_mut(), records.last()) else { return Ok(()) };
        self.fronts.clear();
        if self.offset == 0 {
            header.write(&mut self.fronts);
        }
        let mut front_ends = Vec::with_capacity(records.len());
        for record in records {
            record.write_front(header.salt, self.synced, &mut self.fronts);
            front_ends.push(self.fronts.len());
        }
        let (mut parts, mut start) = (Vec::new(), 0);
        for (record, end) in records.iter().zip(front_ends) {
            if !record.parcel.blobs.is_empty() || end == self.fronts.len() {
                parts.push(IoSlice::new(&self.fronts[start..end]));
                parts.extend(record.parcel.blobs.iter().filter(|blob| !blob.is_empty()).map(|blob| IoSlice::new(blob)));
                start = end;
            }
        }
        let length: usize = parts.iter().map(|part| part.len()).sum();
        slot.file.write(self.offset, &mut parts)?;
        slot.file.sync().map_err(Error::Sync)?;
        self.offset += length as u64;
        (self.synced, self.keep_from) = (last.position, last.keep_from);
        self.fronts.shrink_to(64 << 10);
        Ok(())
    }

    /// Takes back the files that a synced record has declared garbage.
    pub(super) fn release(&mut self) -> Result<(), Error> {
        while self.used.get(1).is_some_and(|next| next.header.first <= self.keep_from)
            && let Some(Used { mut slot, .. }) = self.used.pop_front()
        {
            if slot.file.size()? > self.geometry.file {
                slot.file.truncate(self.geometry.file)?;
            }
            self.spare.push_back(slot);
        }
        Ok(())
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

    /// `live_bytes` is what new bases for all logs would take. Room for them must stay free for when the disk is full.
    pub fn status(&self, live_bytes: u64) -> Status {
        let in_last = if self.used.is_empty() { 0 } else { self.geometry.file.saturating_sub(self.offset) };
        let spare_bytes = self.spare.len() as u64 * self.geometry.file + in_last;
        let is_short = spare_bytes < self.wanted_spare(live_bytes);
        let reclaim_before = self.used.get(1).filter(|_| is_short).map(|second| second.header.first);
        Status { synced: self.synced, ring_bytes: self.ring_bytes(), spare_bytes, reclaim_before }
    }

    fn ring_bytes(&self) -> u64 {
        (self.used.len() + self.spare.len()) as u64 * self.geometry.file
    }

    fn wanted_spare(&self, live_bytes: u64) -> u64 {
        2 * self.geometry.file + live_bytes.min(8 * self.geometry.file)
    }

    /// Adds a file shortly before room gets short, if new bases would otherwise take a real share of each turn of the ring.
    pub fn grow(&mut self, live_bytes: u64) -> Result<(), Error> {
        if self.status(live_bytes).spare_bytes < self.wanted_spare(live_bytes) + self.geometry.file / 2
            && self.ring_bytes() < self.wanted_spare(live_bytes) + 16 * live_bytes
            && self.used.len() + self.spare.len() < self.geometry.most_files
            && self.disk.free_bytes()? > ROOM_TO_GROW * self.geometry.file
        {
            let slot = self.new_slot()?;
            self.spare.push_back(slot);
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
