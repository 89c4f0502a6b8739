//! The files that a set of globs matches.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::position::Stat;
use crate::store::Glob;

const COMPRESSED: [&str; 10] = ["gz", "bz2", "xz", "lzma", "zst", "lz4", "sz", "br", "zip", "Z"];

struct Pattern {
    /// The directories before the first wildcard.
    base: PathBuf,
    /// One for each level below, up to the first `**`.
    levels: Vec<Glob>,
    /// Only for a pattern with `**`.
    whole: Option<Glob>,
}

impl Pattern {
    fn new(text: &str) -> Result<Self> {
        let path = PathBuf::from_iter(Path::new(text).components());
        ensure!(path.is_absolute(), "it must begin with /");
        ensure!(!path.components().any(|part| part == Component::ParentDir), "it must not contain ..");
        let is_plain = |path: &&Path| !path.to_string_lossy().contains(['*', '?', '[', '{', '\\']);
        let base = path.ancestors().skip(1).find(is_plain).context("it names no file")?.to_owned();
        let names = Vec::from_iter(path.strip_prefix(&base)?.iter().map(|name| name.to_string_lossy()));
        let levels = names.iter().take_while(|name| *name != "**").map(|name| Glob::new(name));
        let levels = levels.collect::<Result<Vec<_>>>()?;
        let whole = (levels.len() < names.len()).then(|| Glob::new(&path.to_string_lossy())).transpose()?;
        Ok(Self { base, levels, whole })
    }

    fn may_lead_to_match(&self, path: &Path, depth: usize) -> bool {
        depth.checked_sub(1).and_then(|level| self.levels.get(level)).is_none_or(|glob| glob.matches(path))
    }

    fn matches(&self, entry: &DirEntry) -> bool {
        self.whole.as_ref().map_or(entry.depth() == self.levels.len(), |whole| whole.matches(entry.path()))
    }
}

pub struct Patterns {
    included: Vec<Pattern>,
    excluded: Vec<Glob>,
}

#[derive(Default)]
pub struct Matches {
    pub files: Vec<(PathBuf, Stat)>,
    /// Those in which a match could appear.
    pub directories: BTreeSet<PathBuf>,
    pub problems: Vec<String>,
}

impl Patterns {
    pub fn new(paths: &[String], exclude: &[String]) -> Result<Self> {
        ensure!(!paths.is_empty(), "paths: name at least one");
        let included = paths.iter().map(|text| Pattern::new(text).with_context(|| format!("paths: {text:?}")));
        let excluded = exclude.iter().map(|text| {
            let can_match = !text.contains('/') || text.starts_with('/') || text.starts_with("**/");
            ensure!(can_match, "exclude: {text:?} has directories, so it must begin with / or **/");
            Glob::new(text).context("exclude")
        });
        Ok(Self { included: included.collect::<Result<_>>()?, excluded: excluded.collect::<Result<_>>()? })
    }

    pub fn bases(&self) -> impl Iterator<Item = &Path> {
        self.included.iter().map(|pattern| pattern.base.as_path())
    }

    /// It enters only the directories that `admit` does not refuse.
    pub fn find(&self, admit: impl Fn(&Path) -> Result<()>) -> Matches {
        let mut matches = Matches::default();
        self.included.iter().for_each(|pattern| self.walk(pattern, &admit, &mut matches));
        matches
    }

    fn walk(&self, pattern: &Pattern, admit: impl Fn(&Path) -> Result<()>, matches: &mut Matches) {
        let depth = if pattern.whole.is_some() { usize::MAX } else { pattern.levels.len() };
        let is_wanted = |path: &Path, depth| {
            pattern.may_lead_to_match(path, depth) && !self.excluded.iter().any(|glob| depth > 0 && glob.matches(path))
        };
        let walk = WalkDir::new(&pattern.base).follow_links(true).max_depth(depth).into_iter();
        let mut walk = walk.filter_entry(|entry| is_wanted(entry.path(), entry.depth()));
        while let Some(entry) = walk.next() {
            let visited = entry.and_then(|entry| {
                if entry.file_type().is_dir() && entry.depth() < depth {
                    match admit(entry.path()) {
                        Ok(()) => drop(matches.directories.insert(entry.into_path())),
                        Err(refusal) => {
                            matches.problems.push(format!("{refusal:#}"));
                            walk.skip_current_dir();
                        }
                    }
                } else if entry.file_type().is_file() && pattern.matches(&entry) && !is_compressed(entry.path()) {
                    let stat = Stat::from(&entry.metadata()?);
                    matches.files.push((entry.into_path(), stat));
                }
                Ok(())
            });
            if let Err(error) = visited
                && let (Some(path), Some(cause)) = (error.path(), error.io_error())
                && cause.kind() != ErrorKind::NotFound
                && !leveret_os::files::is_about_a_link(cause)
                && is_wanted(path, error.depth())
            {
                matches.problems.push(format!("cannot read {path:?}: {cause}"));
            }
        }
    }
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| COMPRESSED.iter().any(|known| extension == *known))
}
