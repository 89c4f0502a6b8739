//! A flat folder of files, behind a trait so that a simulation can take its place.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

/// `ERROR_CRC` on Windows, where `EIO`'s number stands for a denied access.
pub(crate) const BAD_SECTOR: i32 = if cfg!(windows) { 23 } else { 5 };

pub trait Disk: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    /// Makes an empty file, in place of any that has the name.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Gives a file a second name, which takes no room and outlives the first.
    fn link(&self, name: &str, second: &str) -> io::Result<()>;
    /// Makes the folder's list of names durable.
    fn sync_names(&self) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;
}

pub trait DiskFile: Send {
    fn size(&self) -> io::Result<u64>;
    /// Returns fewer bytes only at the end of the file.
    fn read(&mut self, offset: u64, length: usize) -> io::Result<Bytes>;
    fn write(&mut self, offset: u64, parts: &mut [IoSlice<'_>]) -> io::Result<()>;
    fn truncate(&mut self, size: u64) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
}

/// The numbers of the files that are named `prefix` and a number, in order.
pub(crate) fn numbered(disk: &dyn Disk, prefix: &str) -> io::Result<Vec<u64>> {
    let mut numbers: Vec<u64> =
        disk.list()?.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Like [`DiskFile::read`], with zeros for the pages that the device cannot read. Checksums then find them as damage.
pub(crate) fn read_around_bad_sectors(file: &mut dyn DiskFile, offset: u64, length: usize) -> io::Result<Bytes> {
    const PAGE: u64 = 4096;
    match file.read(offset, length) {
        Err(error) if is_bad_sector(&error) => {}
        other => return other,
    }
    let (mut bytes, end) = (Vec::new(), file.size()?.min(offset + length as u64));
    for page in (offset / PAGE * PAGE..end).step_by(PAGE as usize) {
        let start = page.max(offset);
        let length = (end.min(page + PAGE) - start) as usize;
        match file.read(start, length) {
            Err(error) if is_bad_sector(&error) => bytes.resize(bytes.len() + length, 0),
            other => bytes.extend_from_slice(&other?),
        }
    }
    Ok(bytes.into())
}

pub(crate) fn is_bad_sector(error: &io::Error) -> bool {
    error.raw_os_error() == Some(BAD_SECTOR)
}

/// Makes a folder's list of names durable.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    // Windows cannot open a folder as a file, and logs changes of names by itself.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

pub struct Folder {
    path: PathBuf,
    is_writable: bool,
}

impl Folder {
    /// Makes the folder if it is absent.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&path)?;
        let path = path.canonicalize()?;
        if let Some(parent) = path.parent() {
            sync_folder(parent)?;
        }
        Ok(Self { path, is_writable: true })
    }

    pub fn read_only(path: PathBuf) -> Self {
        Self { path, is_writable: false }
    }

    fn to_change(&self, name: &str) -> io::Result<PathBuf> {
        if self.is_writable { Ok(self.path.join(name)) } else { Err(io::ErrorKind::ReadOnlyFilesystem.into()) }
    }
}

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().read(true).write(self.is_writable).open(self.path.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().read(true).write(true).create(true).truncate(true).open(self.to_change(name)?)?))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.to_change(name)?)
    }

    fn link(&self, name: &str, second: &str) -> io::Result<()> {
        fs::hard_link(self.path.join(name), self.to_change(second)?)
    }

    fn sync_names(&self) -> io::Result<()> {
        sync_folder(&self.path)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        fs4::available_space(&self.path)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&mut self, offset: u64, length: usize) -> io::Result<Bytes> {
        self.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::with_capacity(length);
        Read::take(self, length as u64).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    fn write(&mut self, offset: u64, mut parts: &mut [IoSlice<'_>]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            match self.write_vectored(parts) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut parts, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn truncate(&mut self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&mut self) -> io::Result<()> {
        // On macOS this is `F_FULLFSYNC`. A plain `fsync` would leave the data in the drive's cache.
        self.sync_data()
    }
}
