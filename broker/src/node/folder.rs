//! A node's data folder: a lock, the identity, and a store. Every function here blocks.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use leveret_storage::sync_folder;
use tracing::warn;

use super::identity::{Identity, Unreadable};
use super::{Settings, failure};
use crate::Error;

const LOCK: &str = "lock";
const STORE_PREFIX: &str = "store-";
/// A process that was killed a moment ago holds its lock until it is quite gone.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct DataFolder {
    path: PathBuf,
    _lock: File,
}

impl DataFolder {
    pub fn open(settings: &Settings) -> Result<(Self, Identity), Error> {
        let path = settings.data_dir.clone();
        let folder = Self { _lock: lock(&path)?, path };
        let mut identity = match Identity::load(&folder.identity_path()) {
            Ok(identity) => identity,
            Err(Unreadable::Io(error)) if error.kind() == io::ErrorKind::NotFound => folder.first_identity(settings)?,
            Err(error) => return Err(failure(format!("cannot use {}: {error}", folder.identity_path().display()))),
        };
        // A member is rebuilt from the others, but a single node would just seem to have nothing.
        let store = folder.store(identity.store);
        if identity.boot > 0 && !store.is_dir() && identity.other_members().is_empty() {
            let (store, path) = (store.display(), folder.path.display());
            return Err(failure(format!("{store} is missing; restore it, or remove {path} to start as a new node")));
        }
        [&folder.path, &store].into_iter().try_for_each(|path| check_writable(path))?;
        let name = settings.full_name(Some(&identity.name)).map_err(failure)?;
        if name != identity.name {
            warn!("{} holds the node {}, which is called {name} from now on", folder.path.display(), identity.name);
            identity.name = name;
        }
        folder.remove_left_store(&identity);
        fs::remove_dir_all(folder.draft_store()).ok();
        Ok((folder, identity))
    }

    /// That of a node that has run and is not running. Nothing in it is changed.
    pub fn of_stopped(path: PathBuf) -> Result<(Self, Identity), Error> {
        let shown = path.display().to_string();
        let file = File::open(path.join(LOCK))
            .map_err(|error| failure(format!("{shown} is no node's data folder: {error}")))?;
        file.try_lock().map_err(|_| failure(format!("a node is running in {shown}; stop it first")))?;
        let folder = Self { path, _lock: file };
        let unreadable = |error| failure(format!("cannot use {}: {error}", folder.identity_path().display()));
        let (identity, _) = Identity::read(&folder.identity_path()).map_err(unreadable)?;
        Ok((folder, identity))
    }

    /// Where a backup is unpacked.
    pub fn draft_store(&self) -> PathBuf {
        self.path.join("restoring")
    }

    pub fn adopt_draft(&self, store: u64) -> Result<(), Error> {
        let moved = fs::rename(self.draft_store(), self.store(store)).and_then(|()| sync_folder(&self.path));
        moved.map_err(|error| unwritable(&self.path, &error))
    }

    pub fn store(&self, store: u64) -> PathBuf {
        self.path.join(format!("{STORE_PREFIX}{store:016x}"))
    }

    /// Makes the store that `identity` names first, and removes the one that it left last.
    pub fn save(&self, identity: &Identity) -> Result<(), Error> {
        let store = self.store(identity.store);
        let steps = || {
            if !store.is_dir() {
                create_dir(&store)?;
            }
            identity.overwrite(&self.identity_path())
        };
        steps().map_err(|error| unwritable(&self.path, &error))?;
        self.remove_left_store(identity);
        Ok(())
    }

    fn first_identity(&self, settings: &Settings) -> Result<Identity, Error> {
        let mut files = fs::read_dir(&self.path).map_err(|error| unwritable(&self.path, &error))?.flatten();
        if files.any(|file| file.file_name().to_string_lossy().starts_with(STORE_PREFIX)) {
            let (identity, path) = (self.identity_path(), self.path.display());
            let identity = identity.display();
            return Err(failure(format!("{identity} is missing; restore it, or remove {path} to start as a new node")));
        }
        if self.path.join("msg_stores").is_dir() {
            let path = self.path.display();
            warn!("{path} holds RabbitMQ's data, which is neither read nor touched; `leveretctl migrate` moves it");
        }
        let identity = Identity::new(settings.full_name(None).map_err(failure)?);
        let created = identity.create(&self.identity_path()).and_then(|()| sync_folder(&self.path));
        created.map(|()| identity).map_err(|error| unwritable(&self.path, &error))
    }

    fn remove_left_store(&self, identity: &Identity) {
        if let Some(store) = identity.left.map(|(_, store)| self.store(store)).filter(|store| store.exists())
            && let Err(error) = fs::remove_dir_all(&store)
        {
            warn!("cannot remove {}, which is no longer used: {error}", store.display());
        }
    }

    fn identity_path(&self) -> PathBuf {
        self.path.join("identity")
    }
}

fn lock(folder: &Path) -> Result<File, Error> {
    let open = || {
        if !folder.is_dir() {
            create_dir(folder)?;
        }
        // Windows cannot lock a file that is open only for appending.
        File::options().create(true).read(true).append(true).open(folder.join(LOCK))
    };
    let file = open().map_err(|error| unwritable(folder, &error))?;
    let since = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if since.elapsed() < LOCK_PATIENCE => thread::sleep(LOCK_PATIENCE / 100),
            Err(TryLockError::WouldBlock) => {
                let advice = "to run a second node, give it its own --node and --port";
                return Err(failure(format!("another leveret is using {}; {advice}", folder.display())));
            }
            Err(TryLockError::Error(error)) => return Err(unwritable(folder, &error)),
        }
    }
}

/// A start needs no new file, so a folder that takes none would otherwise show only when a backlog has to go to disk.
fn check_writable(folder: &Path) -> Result<(), Error> {
    let probe = folder.join("probe");
    match File::create(&probe).map(drop).and_then(|()| fs::remove_file(&probe)) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(unwritable(folder, &error)),
        // Neither a full disk nor a member's missing store may stop a start.
        _ => Ok(()),
    }
}

/// Makes a folder for this user alone, with its missing parents, so that it outlasts a power cut.
fn create_dir(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|dir| !dir.exists()).count();
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

fn unwritable(folder: &Path, error: &io::Error) -> Error {
    failure(format!("cannot write to the data folder {}: {error}", folder.display()))
}
