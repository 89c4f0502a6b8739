//! Patterns for names and paths.

use std::path::Path;

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};

/// Its `*` stays within one name, and its `**` goes through directories.
pub struct Glob {
    matcher: GlobMatcher,
    has_directories: bool,
}

impl Glob {
    pub fn new(text: &str) -> Result<Self> {
        let glob = GlobBuilder::new(text).literal_separator(true).build()?;
        Ok(Self { matcher: glob.compile_matcher(), has_directories: text.contains('/') })
    }

    /// A glob without a `/` is for the last name of the path.
    pub fn matches(&self, path: &Path) -> bool {
        match path.file_name() {
            Some(name) if !self.has_directories => self.matcher.is_match(name),
            _ => self.matcher.is_match(path),
        }
    }
}
