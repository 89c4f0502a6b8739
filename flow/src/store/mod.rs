//! Places that hold files. Listing, fetching and writing are written once, above the [`Store`] interface.

mod draft;
mod fetcher;
mod fetching;
mod glob;
mod listing;
mod local;
mod placing;

mod watching;

use std::fmt;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use self::draft::Draft;
pub use self::fetcher::Fetcher;
pub use self::fetching::{After, Fetching, TooLarge};
pub use self::glob::Glob;
pub use self::listing::Selection;
pub use self::local::{Local, read_at};
pub use self::placing::{Conflict, TEMPORARY_PREFIX, begins_with, place, split_extension, temporary_beside};

pub use self::watching::{Watching, watch};
use crate::allow::Allowed;
use crate::component::Message;
use crate::endpoint::EndpointName;
use crate::expression::Template;

pub const FILE_PATH: &str = "file_path";
pub const FILE_OFFSET: &str = "file_offset";
pub const FILENAME: &str = "filename";
pub const FILE_SIZE: &str = "file_size";
pub const FILE_MODIFIED: &str = "file_modified";
pub const FILE_PART: &str = "file_part";
pub const FILE_PART_LAST: &str = "file_part_last";

/// What has been fetched is sent on once it is this much.
const BATCH_BYTES: u64 = 4 << 20;
/// Of the 255 bytes that most file systems allow, some are kept for numbers and extensions.
const LONGEST_NAME: usize = 235;
const LONGEST_PATH: usize = 1024;

/// Paths are relative to the store's root, with `/` between names. The root itself is the empty path.
///
/// An error is trouble that may pass, and the engine tries again after a pause, unless it is a [`BadPath`].
#[async_trait]
pub trait Store: Send + Sync {
    /// For people and provenance, without any secret.
    fn address(&self, path: &str) -> String;

    fn habits(&self) -> Habits;

    /// A [`BadPath`] if no file can have it here.
    fn check_path(&self, _path: &str) -> Result<()> {
        Ok(())
    }

    /// The first page, or the one that the last has named.
    async fn list(&self, directory: &str, page: Option<&str>) -> Result<Page>;

    /// `None` if there is no such file.
    async fn version(&self, path: &str) -> Result<Option<Version>>;

    /// Fewer bytes only at the file's end.
    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Bytes>;

    /// Durably. The first call makes the file and missing directories, and replaces a file that is there. After an
    /// error, some of the bytes may be in the file.
    async fn append(&self, draft: &mut Draft, bytes: Bytes) -> Result<()>;

    /// How long it is, unless it is missing.
    async fn find(&self, draft: &Draft) -> Result<Option<u64>> {
        draft.size(self).await
    }

    /// Cuts off what follows its stored bytes.
    async fn truncate(&self, draft: &Draft) -> Result<()> {
        draft.rewrite(self).await
    }

    /// Adds its last bytes, however few. It is then a file with its temporary name, or with its own if this is true.
    async fn finish(&self, draft: &mut Draft, rest: Bytes, _may_replace: bool) -> Result<bool> {
        if draft.stored == 0 || !rest.is_empty() {
            draft.append(self, rest).await?;
        }
        Ok(false)
    }

    async fn discard(&self, draft: &Draft) -> Result<()> {
        self.remove(&draft.temporary).await
    }

    /// In one durable step, making missing directories. It is false if the name is taken and may not be replaced.
    async fn rename(&self, from: &str, to: &str, may_replace: bool) -> Result<bool>;

    /// A file that is not there is no error.
    async fn remove(&self, path: &str) -> Result<()>;

    /// Leaves any other version, with as little time between the look and the removal as the store allows.
    async fn remove_if(&self, path: &str, version: Version) -> Result<()> {
        if self.version(path).await? == Some(version) { self.remove(path).await } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
pub struct Habits {
    /// It is this machine's, and so are the times of its files.
    pub is_local: bool,
    /// A file cannot be seen while it is being written.
    pub shows_whole_files: bool,
    /// A dead writer keeps its file from others, and its length from being known.
    pub has_leases: bool,
    /// Only the last bytes of a file may be fewer than this.
    pub least_append: usize,
}

impl Habits {
    /// Each append takes several round trips, so it had better be large.
    pub const REMOTE: Self =
        Self { is_local: false, shows_whole_files: false, has_leases: false, least_append: 1 << 20 };
}

#[derive(Default)]
pub struct Page {
    /// In order of name.
    pub entries: Vec<(String, Entry)>,
    /// Names the next page, unless this is the last.
    pub next: Option<String>,
}

pub enum Entry {
    File(Version),
    Directory,
    /// For this reason.
    Unusable(String),
}

/// It changes when the file does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub size: u64,
    pub modified: SystemTime,
    /// Tells it from a file of the same size and time that takes its name.
    pub tag: u128,
}

/// An error that is in the path, so that trying again will not help.
#[derive(Debug)]
pub struct BadPath(pub String);

impl fmt::Display for BadPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadPath {}

pub(crate) fn render_path(template: &Template, message: &Message) -> Result<String> {
    template.render(message).map_err(|cause| BadPath(format!("path: {cause:#}")).into())
}

/// Whether a path that a message has had a part in stays below the root, and can name a file.
pub fn check_path(path: &str) -> Result<()> {
    let refusal = |cause: &str| BadPath(format!("the path {path:?} {cause}"));
    ensure!(path.len() <= LONGEST_PATH, BadPath(format!("the path has more than {LONGEST_PATH} bytes")));
    ensure!(!path.starts_with('/'), refusal("must be relative to the directory"));
    ensure!(!path.contains('\0'), refusal("holds a NUL"));
    for name in path.split('/') {
        ensure!(!matches!(name, "" | "." | ".."), refusal("has a name that is empty, . or .."));
        ensure!(!name.starts_with(TEMPORARY_PREFIX), refusal("has a name that is kept for unfinished files"));
    }
    Ok(())
}

/// Whether a component may have that directory. An endpoint has its own check.
pub fn check_directory(endpoint: Option<&EndpointName>, directory: &str, allowed: &Allowed) -> Result<()> {
    if endpoint.is_some() {
        ensure!(directory.split('/').all(|name| name != ".."), "directory must not have the name ..");
        return Ok(());
    }
    ensure!(!directory.is_empty(), "give a directory, or an endpoint");
    allowed.directories.check(directory.as_ref())
}

/// The same for a file that is to be made.
pub fn check_new_path(path: &str) -> Result<()> {
    check_path(path)?;
    let is_short = path.split('/').all(|name| name.len() <= LONGEST_NAME);
    ensure!(is_short, BadPath(format!("the path {path:?} has a name of more than {LONGEST_NAME} bytes")));
    Ok(())
}

/// The directory, and the name in it.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}
