//! Flows cannot use local files here, since nothing below keeps a link from leading out of an allowed directory.

use std::ffi::OsStr;
use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::{FileExt, MetadataExt};
use std::path::Path;

fn refusal<T>() -> io::Result<T> {
    super::unsupported("a flow's use of local files")
}

pub fn check_support() -> io::Result<()> {
    refusal()
}

pub fn descend(_real: &Path, _creates: bool) -> io::Result<File> {
    refusal()
}

pub fn open_to_list(_directory: &File) -> io::Result<File> {
    refusal()
}

pub fn open_to_read(_directory: &File, _name: &OsStr) -> io::Result<File> {
    refusal()
}

pub fn open_to_write<D>(_directory: D, _name: &str) -> io::Result<File> {
    refusal()
}

pub fn rename_if_free<D>(_old_directory: D, _old: &str, _directory: D, _new: &str) -> Option<io::Result<()>> {
    None
}

pub fn read_at(file: &File, room: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(room, offset)
}

pub fn start_of_data(_file: &File) -> Option<u64> {
    Some(0)
}

/// The standard library does not tell a file's number, so the time of its making stands in.
pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (0, metadata.creation_time())
}

pub fn is_deleted(_metadata: &Metadata) -> bool {
    false
}

pub fn is_about_a_link(error: &io::Error) -> bool {
    const CANT_RESOLVE_FILENAME: i32 = 1921;
    error.raw_os_error() == Some(CANT_RESOLVE_FILENAME)
}

pub fn name_of(bytes: &[u8]) -> Option<&OsStr> {
    str::from_utf8(bytes).ok().map(OsStr::new)
}

/// A file has the permissions of its folder.
pub fn options_with_mode(_mode: u32) -> OpenOptions {
    File::options()
}
