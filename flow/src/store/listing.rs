//! Goes through the files of a store, a page at a time.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Entry, Glob, Store, TEMPORARY_PREFIX, Version, join};

pub struct Selection {
    /// None at all means every file.
    pub include: Vec<Glob>,
    pub exclude: Vec<Glob>,
    pub is_recursive: bool,
    pub takes_hidden: bool,
    /// The directory that files are moved to.
    pub done: Option<String>,
}

impl Selection {
    fn excludes(&self, name: &str, path: &str) -> bool {
        name.starts_with(if self.takes_hidden { TEMPORARY_PREFIX } else { "." })
            || self.done.as_deref() == Some(path)
            || self.exclude.iter().any(|glob| glob.matches(Path::new(path)))
    }

    fn includes(&self, path: &str) -> bool {
        self.include.is_empty() || self.include.iter().any(|glob| glob.matches(Path::new(path)))
    }
}

pub struct Listing {
    /// The directories that are left, each with the name of its next page.
    pending: Vec<(String, Option<String>)>,
    /// The directories that could not be listed.
    pub left_out: Vec<String>,
}

/// Each path with its version, or with what keeps it from being read.
pub type Found = Vec<(String, Result<Version>)>;

impl Listing {
    pub fn new() -> Self {
        Self { pending: vec![Default::default()], left_out: Vec::new() }
    }

    /// Only trouble with the root is an error.
    pub async fn next(&mut self, store: &dyn Store, selection: &Selection) -> Result<Option<Found>> {
        let Some((directory, page)) = self.pending.pop() else { return Ok(None) };
        let super::Page { entries, next } = match store.list(&directory, page.as_deref()).await {
            Err(error) if !directory.is_empty() => {
                self.left_out.push(directory.clone());
                return Ok(Some(vec![(directory, Err(error))]));
            }
            page => page?,
        };
        let (mut page, mut below) = (Vec::new(), Vec::new());
        for (name, entry) in entries {
            let path = join(&directory, &name);
            match entry {
                _ if matches!(&*name, "" | "." | "..") || selection.excludes(&name, &path) => {}
                // A server could name a file outside the directory.
                _ if name.contains(['/', '\0']) => {
                    page.push((directory.clone(), Err(anyhow::anyhow!("the store lists the name {name:?}"))))
                }
                Entry::Directory => below.extend(selection.is_recursive.then_some((path, None))),
                _ if !selection.includes(&path) => {}
                Entry::File(version) => page.push((path, Ok(version))),
                Entry::Unusable(cause) => {
                    let problem =
                        Err(anyhow::anyhow!(cause)).context(format!("cannot read {:?}", store.address(&path)));
                    page.push((path, problem));
                }
            }
        }
        self.pending.extend(next.map(|next| (directory, Some(next))));
        self.pending.extend(below.into_iter().rev());
        Ok(Some(page))
    }
}
