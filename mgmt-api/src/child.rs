//! This program as a child process, which alone opens a sled store.
//!
//! A panic ends a node, and sled may panic, hang or allocate without bound on a damaged store or a full disk. The child
//! takes that risk, and gives back sled's memory and threads when it ends.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use leveret_os::process::{in_own_group, shown_as};
use tokio::process::{Child, Command};

/// It is killed when it is dropped.
pub async fn spawn(flag: &str, folder: &Path) -> io::Result<Child> {
    let mut command = std::process::Command::new(own_program()?);
    shown_as(in_own_group(&mut command), "leveret").arg(flag).arg(folder);
    let mut command = Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    tokio::task::spawn_blocking(move || command.spawn()).await?
}

/// Linux can run it even after an upgrade has replaced the file.
fn own_program() -> io::Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if link.exists() { Ok(link.into()) } else { std::env::current_exe() }
}

/// Why a child has failed.
pub fn complaint(output: &Output) -> io::Error {
    let complaint: String = String::from_utf8_lossy(&output.stderr).trim().chars().take(300).collect();
    io::Error::other(format!("{complaint} ({})", output.status))
}

/// In the child: what [`spawn`] was given.
pub fn folder_if_run_with(flag: &str) -> Option<PathBuf> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == flag).and(arguments.next()).map(Into::into)
}

/// In the child. `segment_bytes` is sled's unit of disk space. It writes only when it is told to.
pub fn open_store(path: &Path, cache_bytes: u64, segment_bytes: usize) -> sled::Result<sled::Db> {
    sled::Config::new().path(path).cache_capacity(cache_bytes).segment_size(segment_bytes).flush_every_ms(None).open()
}

/// In the child: makes the folder, and waits for an earlier child that may still be writing there.
pub fn lock(folder: &Path) -> io::Result<File> {
    if !folder.is_dir() {
        fs::create_dir(folder)?;
    }
    let lock = File::open(folder)?;
    lock.lock().map(|()| lock)
}
