//! A file that is being written.

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Store;

const COPIED_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    /// A hidden name beside `path`.
    pub temporary: String,
    /// The name that it is to have.
    pub path: String,
    /// So many of its bytes are safe in the store.
    pub stored: u64,
    /// The store's own, which is kept with the rest.
    pub memo: Vec<u8>,
}

impl Draft {
    pub fn new(temporary: String, path: String) -> Self {
        Self { temporary, path, stored: 0, memo: Vec::new() }
    }

    pub async fn append(&mut self, store: &(impl Store + ?Sized), bytes: Bytes) -> Result<()> {
        let length = bytes.len() as u64;
        store.append(self, bytes).await.map(|()| self.stored += length)
    }

    /// Puts a copy of its stored bytes in its place, for a store that cannot cut a file or append to this one.
    pub async fn rewrite(&self, store: &(impl Store + ?Sized)) -> Result<()> {
        let mut copy = Self::new(self.copy_name(), self.path.clone());
        while copy.stored < self.stored {
            let length = (self.stored - copy.stored).min(COPIED_BYTES) as usize;
            let bytes = store.read(&self.temporary, copy.stored, length).await?;
            ensure!(bytes.len() == length, "{:?} has become shorter", store.address(&self.temporary));
            copy.append(store, bytes).await?;
        }
        store.rename(&copy.temporary, &self.temporary, true).await.map(drop)
    }

    /// Some stores replace a file in two steps, and a fault between them leaves only the copy.
    pub(super) async fn size(&self, store: &(impl Store + ?Sized)) -> Result<Option<u64>> {
        if let Some(version) = store.version(&self.temporary).await? {
            return Ok(Some(version.size));
        }
        let Some(copy) = store.version(&self.copy_name()).await? else { return Ok(None) };
        store.rename(&self.copy_name(), &self.temporary, true).await.map(|_| Some(copy.size))
    }

    fn copy_name(&self) -> String {
        format!("{}.copy", self.temporary)
    }
}
