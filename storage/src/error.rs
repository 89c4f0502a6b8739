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
}
