//! Files that are reached without following a link, and what tells them apart.

use std::ffi::OsStr;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags, RenameFlags, SeekFrom, mkdirat, open, openat, renameat_with};
use rustix::io::Errno;

const LISTING: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// On Linux, a directory on the way need not be readable.
#[cfg(target_os = "linux")]
const PASSING: OFlags = LISTING.union(OFlags::NOFOLLOW).union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const PASSING: OFlags = LISTING.union(OFlags::NOFOLLOW);
/// Opening a FIFO would wait for its other end.
const PLAIN: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// Whether files can be reached in that way here.
pub fn check_support() -> io::Result<()> {
    Ok(())
}

/// It follows no symlink, so one that is put in after a check leads nowhere. With `creates`, the directories that are
/// missing on the way are made, and synced.
pub fn descend(real: &Path, creates: bool) -> io::Result<File> {
    let mut directory = File::from(open("/", PASSING, Mode::empty())?);
    for name in real.iter().skip(1) {
        let next = match openat(&directory, name, PASSING, Mode::empty()) {
            Err(Errno::NOENT) if creates => {
                match mkdirat(&directory, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => open_to_list(&directory)?.sync_all()?,
                    Err(error) => return Err(error.into()),
                }
                openat(&directory, name, PASSING, Mode::empty())?
            }
            opened => opened?,
        };
        directory = next.into();
    }
    Ok(directory)
}

/// For a directory that [`descend`] has given.
pub fn open_to_list(directory: &File) -> io::Result<File> {
    Ok(openat(directory, ".", LISTING, Mode::empty())?.into())
}

pub fn open_to_read(directory: &File, name: &OsStr) -> io::Result<File> {
    Ok(openat(directory, name, PLAIN | OFlags::RDONLY, Mode::empty())?.into())
}

pub fn open_to_write(directory: impl AsFd, name: &str) -> io::Result<File> {
    Ok(openat(directory, name, PLAIN | OFlags::WRONLY, Mode::empty())?.into())
}

/// `None` if the file system cannot do that, as NFS cannot.
pub fn rename_if_free(old_directory: impl AsFd, old: &str, directory: impl AsFd, new: &str) -> Option<io::Result<()>> {
    match renameat_with(old_directory, old, directory, new, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => None,
        renamed => Some(renamed.map_err(Into::into)),
    }
}

pub fn read_at(file: &File, room: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(room, offset)
}

/// Past any hole that the file system knows of. `None` if it is all a hole.
pub fn start_of_data(file: &File) -> Option<u64> {
    match rustix::fs::seek(file, SeekFrom::Data(0)) {
        Err(Errno::NXIO) => None,
        found => Some(found.unwrap_or(0)),
    }
}

/// Its device, and its number there.
pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

pub fn is_deleted(metadata: &Metadata) -> bool {
    metadata.nlink() == 0
}

/// A link was met where none is followed, or links lead in a circle.
pub fn is_about_a_link(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::LOOP)
}

/// For a part of [`OsStr::as_encoded_bytes`].
pub fn name_of(bytes: &[u8]) -> Option<&OsStr> {
    Some(OsStr::from_bytes(bytes))
}

/// For a file that gets these permissions if it is made.
pub fn options_with_mode(mode: u32) -> OpenOptions {
    File::options().mode(mode).clone()
}
