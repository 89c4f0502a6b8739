//! The stores of `file-in` and `file-out` that are on other machines.

mod ftp;
mod s3;
mod sftp;
mod web;
mod webhdfs;

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Error, Result, ensure};

use leveret_flow::store::{Entry, Page, Version};

pub use self::ftp::Ftp;
pub use self::s3::S3;
pub use self::sftp::Sftp;
pub use self::webhdfs::WebHdfs;

/// Of a directory that a server can only list whole.
const MOST_ENTRIES: usize = 1_000_000;

/// A component's directory on a server.
struct Root {
    /// Such as `sftp://host:22`.
    server: String,
    directory: String,
}

impl Root {
    fn new(server: String, directory: &str) -> Self {
        let names = Vec::from_iter(directory.split('/').filter(|name| !matches!(*name, "" | ".")));
        Self { server, directory: format!("{}{}", if directory.starts_with('/') { "/" } else { "" }, names.join("/")) }
    }

    /// It is relative if the directory is.
    fn full(&self, path: &str) -> String {
        let separator = if path.is_empty() || matches!(&*self.directory, "" | "/") { "" } else { "/" };
        format!("{}{separator}{path}", self.directory)
    }

    /// For a server on which a relative path is in the user's home.
    fn address(&self, path: &str) -> String {
        let full = self.full(path);
        format!(
            "{}{}{full}",
            self.server,
            if full.starts_with('/') {
                ""
            } else if full.is_empty() {
                "/~"
            } else {
                "/~/"
            }
        )
    }

    fn cannot(&self, verb: &str, path: &str) -> String {
        format!("cannot {verb} {:?}", self.address(path))
    }
}

/// The directories on the way to a file, from the outermost.
fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(place, _)| &path[..place]).filter(|parent| !parent.is_empty())
}

fn whole_page(mut entries: Vec<(String, Entry)>) -> Result<Page> {
    check_count(entries.len())?;
    entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    Ok(Page { entries, next: None })
}

fn check_count(entries: usize) -> Result<()> {
    ensure!(entries <= MOST_ENTRIES, "it has more than {MOST_ENTRIES} entries");
    Ok(())
}

/// To the second, which is all that some of a server's answers tell.
fn version(size: u64, seconds: i64, tag: u128) -> Version {
    Version { size, modified: UNIX_EPOCH + Duration::from_secs(seconds.clamp(0, 1 << 40) as u64), tag }
}

fn link() -> Entry {
    Entry::Unusable("it is a symbolic link, which could lead anywhere".to_owned())
}

/// The file is there, and may not be read.
fn denied(cause: impl ToString) -> Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause.to_string()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_means_the_same_however_it_is_typed() {
        for (typed, full, address) in [
            ("", "a/b", "sftp://h/~/a/b"),
            ("./", "a/b", "sftp://h/~/a/b"),
            ("/", "/a/b", "sftp://h/a/b"),
            ("in//new/", "in/new/a/b", "sftp://h/~/in/new/a/b"),
            ("/in/", "/in/a/b", "sftp://h/in/a/b"),
        ] {
            let root = Root::new("sftp://h".to_owned(), typed);
            assert_eq!((root.full("a/b"), root.address("a/b")), (full.to_owned(), address.to_owned()));
        }
        assert_eq!(Vec::from_iter(parents("/in/a/b")), ["/in", "/in/a"]);
    }
}
