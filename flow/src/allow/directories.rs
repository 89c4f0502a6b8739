//! The directories in which flows may read and write files. All of it blocks.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cap_std::fs::Dir;
use leveret_os::files::{check_support, descend, open_to_list, open_to_read};

use super::Listed;

/// It shows the node's memory and environment as files.
const PROCESSES: &str = "/proc";

/// Both lists are without symlinks, as they were when the node started.
#[derive(Clone, Default)]
pub struct Directories {
    listed: Arc<Listed<PathBuf>>,
    forbidden: Arc<[PathBuf]>,
}

/// A path without symlinks or `..` that flows may use.
pub struct Permitted(PathBuf);

impl Directories {
    /// `forbidden` are the node's own files and directories.
    pub fn new(mut listed: Listed<PathBuf>, forbidden: Vec<PathBuf>) -> Self {
        let real = |path: &PathBuf| real_path(path).unwrap_or_else(|_| path.clone());
        listed.items = listed.items.iter().map(real).collect();
        Self { listed: listed.into(), forbidden: forbidden.iter().map(real).chain([PROCESSES.into()]).collect() }
    }

    /// The path need not exist.
    pub fn check(&self, path: &Path) -> Result<()> {
        self.permit(path).map(drop)
    }

    pub fn permit(&self, path: &Path) -> Result<Permitted> {
        check_support()?;
        ensure!(path.is_absolute(), "{path:?} must begin with /");
        let real = real_path(path).with_context(|| format!("cannot reach {path:?}"))?;
        let is_own = self.forbidden.iter().any(|own| real.starts_with(own));
        ensure!(!is_own, "{path:?} is among the broker's own files, which no flow may use");
        if self.listed.items.iter().any(|root| real.starts_with(root)) {
            return Ok(Permitted(real));
        }
        let directory = real.parent().filter(|_| real.is_file()).unwrap_or(&real);
        let cause = format!("{path:?} is outside the directories that flows may use");
        Err(self.listed.refusal(&cause, "directories", directory.to_string_lossy().replace(char::is_control, "?")))
    }

    /// For reading, with its real path. `None` if there is no regular file.
    pub fn open(&self, path: &Path) -> Result<Option<(File, PathBuf)>> {
        let permitted = self.permit(path)?;
        Ok(permitted.open().with_context(|| format!("cannot read {path:?}"))?.map(|file| (file, permitted.0)))
    }
}

impl Permitted {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// For reading. `None` if there is no regular file.
    pub fn open(&self) -> io::Result<Option<File>> {
        match self.split().and_then(|(parent, name)| open_to_read(&descend(parent, false)?, name)) {
            Ok(file) => Ok(file.metadata()?.is_file().then_some(file)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// With `creates`, those that are missing on the way are made, and synced.
    pub fn directory(&self, creates: bool) -> io::Result<Dir> {
        Ok(Dir::from_std_file(open_to_list(&descend(&self.0, creates)?)?))
    }

    fn split(&self) -> io::Result<(&Path, &std::ffi::OsStr)> {
        self.0.parent().zip(self.0.file_name()).ok_or(ErrorKind::IsADirectory.into())
    }
}

/// Resolves as much of it as exists. What does not exist can hold no `..`.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let (mut existing, mut missing) = (path, Vec::new());
    loop {
        match (existing.canonicalize(), existing.parent().zip(existing.file_name())) {
            (Ok(real), _) => return Ok(missing.iter().rev().fold(real, |real, name| real.join(name))),
            (Err(error), Some((parent, name))) if error.kind() == ErrorKind::NotFound => {
                missing.push(name);
                existing = parent;
            }
            (Err(error), _) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_what_really_lies_in_a_listed_directory_and_is_not_the_brokers_is_reachable() {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        for file in ["logs/a", "logs/broker/cookie", "logs-private/a"] {
            fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            fs::write(top.join(file), "text").unwrap();
        }
        for (link, target) in [("near", "a"), ("out", "../logs-private"), ("own", "broker"), ("dangling", "../new")] {
            symlink(target, top.join("logs").join(link)).unwrap();
        }
        let listed = Listed { items: vec![top.join("logs")], last_number: 3 };
        let allowed = Directories::new(listed, vec![top.join("logs/broker"), top.join("logs/later.conf")]);
        let refusal = |path: &str| format!("{:#}", allowed.check(&top.join(path)).unwrap_err());

        assert_eq!(allowed.open(&top.join("logs/near")).unwrap().unwrap().1, top.join("logs/a"));
        allowed.check(&top.join("logs/not/yet")).unwrap();
        let line = format!("flow.allow.directories.4 = {}", top.join("logs-private").display());
        for path in ["logs-private/a", "logs/out/a", "logs/../logs-private"] {
            assert!(refusal(path).contains(&line), "{}", refusal(path));
        }
        for path in ["logs/broker/cookie", "logs/own/cookie", "logs/own/new", "logs/later.conf"] {
            assert!(refusal(path).contains("the broker's own"), "{path}");
        }
        assert!(refusal("logs/missing/../../logs-private/a").contains("cannot reach"));
        assert!(allowed.permit(&top.join("logs/dangling/x")).unwrap().directory(true).is_err());
        assert!(!top.join("new").exists());
        assert!(Directories::default().check(&top).unwrap_err().to_string().contains("flow.allow.directories.1 = "));

        let checked = allowed.permit(&top.join("logs/swapped/a")).unwrap();
        symlink("../logs-private", top.join("logs/swapped")).unwrap();
        assert!(checked.open().is_err());
    }
}
