//! Why stored data cannot be read or written.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Never to be retried: the kernel may have dropped the data, and would report success the next time.
    #[error("the disk failed to sync: {0}")]
    Sync(io::Error),
    #[error("{file} is damaged at byte {offset}: {detail}")]
    Damaged { file: String, offset: u64, detail: &'static str },
    #[error("{file} has format version {version}, which needs a later Leveret")]
    Version { file: String, version: u32 },
}

impl Error {
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    /// Whether it only takes room or file descriptors coming free for the same call to succeed.
    pub fn is_passing(&self) -> bool {
        const NO_DESCRIPTORS: [i32; 2] = [23, 24];
        let lacks_descriptors =
            |error: &io::Error| error.raw_os_error().is_some_and(|code| NO_DESCRIPTORS.contains(&code));
        self.is_disk_full() || matches!(self, Self::Io(error) if cfg!(unix) && lacks_descriptors(error))
    }
}
