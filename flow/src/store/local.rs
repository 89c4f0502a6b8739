//! A directory of this machine as a store.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Error, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use cap_std::fs::{Dir, OpenOptions};
use leveret_os::files;
use tokio::task::spawn_blocking;

use super::{BadPath, Draft, Entry, Habits, Page, Store, Version, join, split};
use crate::allow::{Directories, Permitted};

const PAGE: usize = 10_000;

#[derive(Clone)]
pub struct Local {
    root: Arc<Path>,
    allowed: Directories,
}

impl Local {
    pub fn new(root: &Path, allowed: &Directories) -> Self {
        Self { root: root.into(), allowed: allowed.clone() }
    }

    /// Does the work on a thread that may block, and says in its error what was tried.
    async fn blocking<T: Send + 'static>(
        &self,
        verb: &str,
        path: &str,
        work: impl FnOnce(&Self, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, owned) = (self.clone(), path.to_owned());
        let done = spawn_blocking(move || work(&store, &owned)).await?;
        done.map_err(blame_path).with_context(|| format!("cannot {verb} {:?}", self.address(path)))
    }

    /// No symlink may lead out of the root, even to a place that flows may use.
    fn permit(&self, path: &str) -> Result<Permitted> {
        let root = self.allowed.permit(&self.root)?;
        match self.allowed.permit(&root.path().join(path)) {
            Ok(permitted) if permitted.path().starts_with(root.path()) => Ok(permitted),
            Err(error) if error.is::<io::Error>() => Err(error),
            _ => Err(BadPath(format!("it leads out of {:?}, or to the broker's own files", self.root)).into()),
        }
    }

    /// The directory that holds its name. If that name is a symlink, what is done with it is done to the link.
    fn parent<'a>(&self, path: &'a str, creates: bool) -> Result<(Dir, &'a str)> {
        let (directory, name) = split(path);
        self.permit(path)?;
        Ok((self.permit(directory)?.directory(creates)?, name))
    }

    fn create(&self, path: &str) -> Result<File> {
        let (directory, name) = self.parent(path, true)?;
        // What is there may be a link to another file, which must not be written.
        if_there(directory.remove_file(name))?;
        let file = directory.open_with(name, OpenOptions::new().write(true).create_new(true))?;
        sync(directory)?;
        Ok(file.into_std())
    }

    fn open_to_write(&self, path: &str) -> Result<File> {
        let (directory, name) = self.parent(path, false)?;
        Ok(files::open_to_write(directory, name)?)
    }

    fn look(&self, path: &str) -> Result<Option<Version>> {
        Ok(if_there(fs::metadata(self.permit(path)?.path()))?.filter(Metadata::is_file).as_ref().map(version))
    }

    fn unlink(&self, path: &str, only: Option<Version>) -> Result<()> {
        let (directory, name) = split(path);
        if let Some(directory) = if_there(self.permit(directory)?.directory(false))?
            && (only.is_none() || self.look(path)? == only)
        {
            if_there(directory.remove_file(name))?;
        }
        Ok(())
    }

    /// `None` for what is neither a file nor a directory, or gone. Links to directories are not followed.
    fn entry(&self, directory: &Path, path: &str) -> Result<Option<Entry>> {
        let Some(mut metadata) = if_there(fs::symlink_metadata(directory.join(split(path).1)))? else {
            return Ok(None);
        };
        if metadata.is_dir() {
            return Ok(Some(Entry::Directory));
        }
        if metadata.is_symlink() {
            let Some(target) = if_there(fs::metadata(self.permit(path)?.path()))? else { return Ok(None) };
            metadata = target;
        }
        Ok(metadata.is_file().then(|| Entry::File(version(&metadata))))
    }
}

#[async_trait]
impl Store for Local {
    fn address(&self, path: &str) -> String {
        PathBuf::from_iter(self.root.join(path).components()).to_string_lossy().into_owned()
    }

    fn habits(&self) -> Habits {
        Habits { is_local: true, shows_whole_files: false, has_leases: false, least_append: 0 }
    }

    /// A page is named by the last name before it.
    async fn list(&self, directory: &str, page: Option<&str>) -> Result<Page> {
        let after = page.unwrap_or_default().to_owned();
        self.blocking("list", directory, move |store, directory| {
            let (permitted, mut names) = (store.permit(directory)?, BTreeSet::new());
            for entry in permitted.directory(false)?.entries()? {
                let name = entry?.file_name();
                let text = name.to_string_lossy().into_owned();
                if text > after && names.insert((text, name.to_str().is_some())) && names.len() > PAGE {
                    names.pop_last();
                }
            }
            let next = names.last().filter(|_| names.len() == PAGE).map(|(last, _)| last.clone());
            let entries = names.into_iter().filter_map(|(name, is_text)| {
                let entry = is_text.then(|| store.entry(permitted.path(), &join(directory, &name)));
                let entry = entry.context("its name is not UTF-8").flatten();
                Some((name, entry.unwrap_or_else(|cause| Some(Entry::Unusable(format!("{cause:#}"))))?))
            });
            Ok(Page { entries: entries.collect(), next })
        })
        .await
    }

    async fn version(&self, path: &str) -> Result<Option<Version>> {
        self.blocking("look at", path, Self::look).await
    }

    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Bytes> {
        self.blocking("read", path, move |store, path| match store.permit(path)?.open() {
            Ok(Some(file)) => Ok(read_at(&file, offset, length)?.into()),
            Ok(None) => Err(BadPath("there is no such file".into()).into()),
            Err(error) => Err(error.into()),
        })
        .await
    }

    async fn append(&self, draft: &mut Draft, bytes: Bytes) -> Result<()> {
        let stored = draft.stored;
        self.blocking("write", &draft.temporary, move |store, path| {
            let mut file = if stored == 0 { store.create(path)? } else { store.open_to_write(path)? };
            ensure!(file.metadata()?.len() == stored, "another program has changed it");
            file.seek(SeekFrom::Start(stored))?;
            file.write_all(&bytes)?;
            Ok(file.sync_data()?)
        })
        .await
    }

    async fn truncate(&self, draft: &Draft) -> Result<()> {
        let length = draft.stored;
        self.blocking("truncate", &draft.temporary, move |store, path| {
            let file = store.open_to_write(path)?;
            file.set_len(length)?;
            Ok(file.sync_all()?)
        })
        .await
    }

    async fn rename(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        let from = from.to_owned();
        self.blocking("make", to, move |store, to| {
            let ((old_directory, old), (directory, new)) = (store.parent(&from, false)?, store.parent(to, true)?);
            let renamed = if may_replace {
                old_directory.rename(old, &directory, new)
            } else {
                rename_if_free(&old_directory, old, &directory, new)
            };
            if renamed.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
                return Ok(false);
            }
            renamed?;
            sync(directory)?;
            Ok(true)
        })
        .await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.blocking("remove", path, |store, path| store.unlink(path, None)).await
    }

    async fn remove_if(&self, path: &str, version: Version) -> Result<()> {
        self.blocking("remove", path, move |store, path| store.unlink(path, Some(version))).await
    }
}

/// Through the standard library, which on macOS flushes the drive's cache too, as a plain `fsync` does not.
fn sync(directory: Dir) -> io::Result<()> {
    directory.into_std_file().sync_all()
}

fn rename_if_free(old_directory: &Dir, old: &str, directory: &Dir, new: &str) -> io::Result<()> {
    files::rename_if_free(old_directory, old, directory, new)
        .unwrap_or_else(|| old_directory.hard_link(old, directory, new).and_then(|()| old_directory.remove_file(old)))
}

fn blame_path(error: Error) -> Error {
    let is_in_path = |cause: &io::Error| {
        use ErrorKind::*;
        matches!(cause.kind(), NotADirectory | IsADirectory | InvalidFilename) || files::is_about_a_link(cause)
    };
    match error.downcast_ref().filter(|cause| is_in_path(cause)) {
        Some(cause) => BadPath(cause.to_string()).into(),
        None => error,
    }
}

fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn version(metadata: &Metadata) -> Version {
    let born = metadata.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let modified = metadata.modified().map_or(UNIX_EPOCH, |time| time.max(UNIX_EPOCH));
    Version { size: metadata.len(), modified, tag: (born.as_nanos() << 64) | u128::from(files::identity(metadata).1) }
}

/// Shorter than `length` only at the file's end.
pub fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, mut filled) = (vec![0; length], 0);
    while filled < length {
        match files::read_at(file, &mut bytes[filled..], offset + filled as u64)? {
            0 => break,
            count => filled += count,
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}
