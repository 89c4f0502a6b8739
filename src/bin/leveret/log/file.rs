//! A log file that makes way for a new one when it is large or old: `NAME.0` is the last one, `NAME.1` the one before.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use leveret_os::files::{identity, options_with_mode};

use super::outlet::Destination;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation {
    /// In bytes.
    pub size: Option<u64>,
    pub period: Option<Period>,
    /// How many old files are kept.
    pub count: u32,
}

/// In seconds: one begins `offset` after each multiple of `length` in Unix time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    pub length: u64,
    pub offset: u64,
}

impl Period {
    fn number(self, time: SystemTime) -> u64 {
        time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs().saturating_sub(self.offset) / self.length)
    }
}

pub struct LogFile {
    path: PathBuf,
    rotation: Rotation,
    file: File,
}

impl LogFile {
    pub fn open(path: &Path, rotation: Rotation) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = options_with_mode(0o640).create(true).append(true).open(path)?;
        Ok(Self { path: path.to_owned(), rotation, file })
    }

    fn reopen(&mut self) -> io::Result<()> {
        Self::open(&self.path, self.rotation).map(|fresh| *self = fresh)
    }

    fn old(&self, number: u32) -> PathBuf {
        self.path.with_added_extension(number.to_string())
    }

    fn is_due(&self, more: usize) -> io::Result<bool> {
        let (Rotation { size, period, .. }, file) = (self.rotation, self.file.metadata()?);
        let (written, now) = (file.modified()?, SystemTime::now());
        Ok(size.is_some_and(|size| file.len() + more as u64 > size)
            || period.is_some_and(|period| period.number(written) < period.number(now)))
    }
}

impl Destination for LogFile {
    /// If no new file can be made, the lines go on into the present one.
    fn append(&mut self, lines: &str) -> io::Result<()> {
        // Another program, such as logrotate, may have moved the file.
        if fs::metadata(&self.path).map(|named| identity(&named)).ok() != Some(identity(&self.file.metadata()?)) {
            self.reopen().ok();
        }
        for line in lines.split_inclusive('\n') {
            if self.is_due(line.len())? {
                self.rotate().ok();
            }
            self.file.write_all(line.as_bytes())?;
        }
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        // A name such as /dev/stdout is not ours to move.
        if !fs::symlink_metadata(&self.path).is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(());
        }
        let Some(oldest) = self.rotation.count.checked_sub(1) else { return self.file.set_len(0) };
        let free = (0..oldest).find(|&number| !self.old(number).exists()).unwrap_or(oldest);
        (0..free).rev().try_for_each(|number| fs::rename(self.old(number), self.old(number + 1)))?;
        fs::rename(&self.path, self.old(0))?;
        self.reopen()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn contents(folder: &Path) -> Vec<String> {
        let read = |file: fs::DirEntry| format!("{:?} {}", file.file_name(), fs::read_to_string(file.path()).unwrap());
        let mut files: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(read).collect();
        files.sort();
        files
    }

    #[test]
    fn files_rotate_between_lines_and_only_the_newest_are_kept() {
        let dir = tempfile::tempdir().unwrap();
        let rotation = Rotation { size: Some(5), period: None, count: 2 };
        LogFile::open(&dir.path().join("a.log"), rotation).unwrap().append("1\n2\n3\n4\n5\n6\ntoo long\n").unwrap();
        assert_eq!(contents(dir.path()), ["\"a.log\" too long\n", "\"a.log.0\" 5\n6\n", "\"a.log.1\" 3\n4\n"]);
    }

    #[test]
    fn a_file_from_an_earlier_period_or_one_that_was_moved_gets_no_more_lines() {
        let dir = tempfile::tempdir().unwrap();
        let (path, period) = (dir.path().join("a"), Some(Period { length: 86_400, offset: 0 }));
        let mut log = LogFile::open(&path, Rotation { size: None, period, count: 5 }).unwrap();
        log.append("1\n").unwrap();
        log.file.set_modified(SystemTime::now() - Duration::from_secs(86_400)).unwrap();
        log.append("2\n").unwrap();
        fs::rename(&path, dir.path().join("moved")).unwrap();
        log.append("3\n").unwrap();
        assert_eq!(contents(dir.path()), ["\"a\" 3\n", "\"a.0\" 1\n", "\"moved\" 2\n"]);
    }
}
