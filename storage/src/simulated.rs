//! A disk in memory that can fill up and lose power.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IoSlice};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;

use crate::{Disk, DiskFile};

/// The unit that a power cut keeps or loses whole.
const SECTOR: usize = 512;

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    files: Vec<Content>,
    capacity: u64,
    /// Counts down with each sync; at zero the power is off, and that sync and all that follows fails.
    syncs_left: Option<u32>,
}

#[derive(Default)]
struct Content {
    bytes: Vec<u8>,
    synced_size: usize,
    /// What each sector that was written since the last sync held at that sync.
    before: BTreeMap<usize, Vec<u8>>,
    /// A read that includes this byte fails.
    bad_spot: Option<u64>,
}

impl SimulatedDisk {
    pub fn new(capacity: u64) -> Self {
        Self(Arc::new(Mutex::new(State { capacity, ..State::default() })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }

    fn powered(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state();
        if state.syncs_left == Some(0) { Err(io::Error::other("the power is off")) } else { Ok(state) }
    }

    fn syncing(&self) -> io::Result<MutexGuard<'_, State>> {
        if let Some(left) = &mut self.powered()?.syncs_left {
            *left -= 1;
        }
        self.powered()
    }

    /// Another program fills or frees the disk.
    pub fn set_capacity(&self, capacity: u64) {
        self.state().capacity = capacity;
    }

    /// Turns the power off in the middle of the `nth` sync from now.
    pub fn fail_at_sync(&self, nth: u32) {
        self.state().syncs_left = Some(nth);
    }

    /// Starts again after a power cut. `survives` decides on each unsynced sector, size and list of names.
    pub fn lose_unsynced(&self, mut survives: impl FnMut() -> bool) {
        let state = &mut *self.state();
        state.syncs_left = None;
        if !survives() {
            state.names = state.synced_names.clone();
        }
        state.synced_names = state.names.clone();
        for file in &mut state.files {
            for (start, old) in std::mem::take(&mut file.before) {
                let end = (start + SECTOR).min(file.bytes.len());
                if start < end && !survives() {
                    file.bytes[start..end]
                        .iter_mut()
                        .enumerate()
                        .for_each(|(i, byte)| *byte = *old.get(i).unwrap_or(&0));
                }
            }
            if file.bytes.len() > file.synced_size && !survives() {
                file.bytes.truncate(file.synced_size);
            }
            file.synced_size = file.bytes.len();
        }
    }

    /// Reads of the file fail at this byte from now on.
    pub fn wear_out(&self, name: &str, offset: u64) -> io::Result<()> {
        let mut state = self.state();
        let index = state.index(name)?;
        state.files[index].bad_spot = Some(offset);
        Ok(())
    }

    pub fn used_bytes(&self) -> u64 {
        self.state().used()
    }

    fn file(&self, index: usize) -> Box<dyn DiskFile> {
        Box::new(SimulatedFile { disk: self.clone(), index })
    }
}

impl State {
    fn used(&self) -> u64 {
        BTreeSet::from_iter(self.names.values()).into_iter().map(|&index| self.files[index].bytes.len() as u64).sum()
    }

    fn index(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl Disk for SimulatedDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.powered()?.names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.file(self.powered()?.index(name)?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.powered()?;
        let index = state.files.len();
        state.files.push(Content::default());
        state.names.insert(name.into(), index);
        Ok(self.file(index))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.powered()?.names.remove(name).map(drop).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn link(&self, name: &str, second: &str) -> io::Result<()> {
        let mut state = self.powered()?;
        let index = state.index(name)?;
        state.names.insert(second.into(), index);
        Ok(())
    }

    fn sync_names(&self) -> io::Result<()> {
        let mut state = self.syncing()?;
        state.synced_names = state.names.clone();
        Ok(())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let state = self.powered()?;
        Ok(state.capacity.saturating_sub(state.used()))
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    index: usize,
}

impl DiskFile for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.powered()?.files[self.index].bytes.len() as u64)
    }

    fn read(&mut self, offset: u64, length: usize) -> io::Result<Bytes> {
        let state = self.disk.powered()?;
        if state.files[self.index].bad_spot.is_some_and(|spot| (offset..offset + length as u64).contains(&spot)) {
            return Err(io::Error::from_raw_os_error(crate::disk::BAD_SECTOR));
        }
        let rest = state.files[self.index].bytes.get(offset as usize..).unwrap_or_default();
        Ok(Bytes::copy_from_slice(&rest[..length.min(rest.len())]))
    }

    fn write(&mut self, offset: u64, parts: &mut [IoSlice<'_>]) -> io::Result<()> {
        let free = self.disk.free_bytes()? as usize;
        let file = &mut self.disk.powered()?.files[self.index];
        let mut at = offset as usize;
        let end = at + parts.iter().map(|part| part.len()).sum::<usize>();
        if end.saturating_sub(file.bytes.len()) > free {
            return Err(io::ErrorKind::StorageFull.into());
        }
        for start in (at / SECTOR * SECTOR..end).step_by(SECTOR) {
            let old = file.bytes.get(start..(start + SECTOR).min(file.bytes.len())).unwrap_or_default();
            file.before.entry(start).or_insert_with(|| old.to_vec());
        }
        let missing = end.saturating_sub(file.bytes.len());
        file.bytes.extend_from_slice(&vec![0; missing]);
        for part in parts {
            file.bytes[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        Ok(())
    }

    fn truncate(&mut self, size: u64) -> io::Result<()> {
        self.disk.powered()?.files[self.index].bytes.truncate(size as usize);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        let file = &mut self.disk.syncing()?.files[self.index];
        file.before.clear();
        file.synced_size = file.bytes.len();
        Ok(())
    }
}
