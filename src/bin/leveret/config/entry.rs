//! A key and its value, which remember where they were given so that an error can say it.

use std::fmt;
use std::path::{self, Path, PathBuf};

use anyhow::anyhow;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub key: String,
    pub value: String,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Line(PathBuf, usize),
    /// A flag or a variable.
    Named(String),
}

impl Entry {
    pub fn named(name: String, key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), value: value.to_owned(), source: Source::Named(name) }
    }

    pub fn error(&self, cause: impl fmt::Display) -> anyhow::Error {
        anyhow!("{self}: {cause}")
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> anyhow::Result<T>) -> anyhow::Result<T> {
        parse(&self.value).map_err(|cause| self.error(cause))
    }

    /// In a file it starts at the file's folder, since a service's working directory is anyone's guess.
    pub fn path(&self) -> anyhow::Result<PathBuf> {
        let folder = match &self.source {
            _ if self.value.is_empty() => return Err(self.error("expected a path")),
            Source::Line(file, _) => file.parent(),
            Source::Named(_) => None,
        };
        path::absolute(folder.unwrap_or(Path::new("")).join(&self.value)).map_err(|error| self.error(error))
    }

    pub fn is_in_a_file(&self) -> bool {
        matches!(self.source, Source::Line(..))
    }
}

/// Without the value, which may be a password.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.source {
            Source::Line(..) => write!(f, "{} ({})", self.source, self.key),
            Source::Named(name) => f.write_str(name),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(file, number) => write!(f, "{}: line {number}", file.display()),
            Self::Named(name) => f.write_str(name),
        }
    }
}

/// Fails if there is such an entry and what it depends on does not hold.
pub fn needs(entry: Option<&Entry>, holds: bool, what: &str) -> anyhow::Result<()> {
    entry.filter(|_| !holds).map_or(Ok(()), |entry| Err(entry.error(format_args!("this needs {what}"))))
}
