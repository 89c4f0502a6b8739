//! The rules of tailing, on real files. Every line counts as confirmed at once.

mod reading;
mod rotating;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::position::Position;
use super::tailer::{Serial, Tailer, Update};
use super::{Encoding, Patterns, Rules};
use crate::allow::Directories;
use crate::component::Message;

const HOUR: Duration = Duration::from_secs(3600);
const NOTHING: [&str; 0] = [];

struct Rig {
    top: TempDir,
    patterns: Vec<&'static str>,
    tailer: Tailer,
    stored: BTreeMap<Serial, Position>,
    warnings: Vec<String>,
    /// Each write is a second later than the last, however coarse the file system's clock is.
    clock: SystemTime,
}

impl Rig {
    fn new(patterns: &[&'static str]) -> Self {
        let top = tempfile::tempdir_in(std::env::temp_dir().canonicalize().unwrap()).unwrap();
        let tailer = Tailer::new(rules(&top, patterns), BTreeMap::new());
        let (stored, warnings) = Default::default();
        Self { top, patterns: patterns.to_vec(), tailer, stored, warnings, clock: SystemTime::now() - HOUR }
    }

    fn restart(&mut self) {
        let stored = postcard::from_bytes(&postcard::to_stdvec(&self.stored).unwrap()).unwrap();
        self.tailer = Tailer::new(rules(&self.top, &self.patterns), stored);
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.top.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn append(&mut self, name: &str, bytes: impl AsRef<[u8]>) -> File {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        self.write(&mut file, bytes);
        file
    }

    fn write(&mut self, file: &mut File, bytes: impl AsRef<[u8]>) {
        file.write_all(bytes.as_ref()).unwrap();
        self.clock += Duration::from_secs(1);
        file.set_modified(self.clock).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn copy(&mut self, from: &str, to: &str) {
        self.append(to, fs::read(self.path(from)).unwrap());
    }

    fn truncate(&mut self, name: &str) {
        self.append(name, "").set_len(0).unwrap();
        self.append(name, "");
    }

    fn confirm(&mut self) -> Vec<Message> {
        let (findings, mut messages) = (self.tailer.take_findings(), Vec::new());
        self.warnings.extend(findings.problems.into_iter().chain(findings.losses));
        for Update { serial, position, piece } in findings.updates {
            messages.extend(piece.iter().flat_map(|piece| piece.messages()));
            self.stored.remove(&serial);
            self.stored.extend(position.map(|position| (serial, position)));
        }
        messages
    }

    /// As under back pressure.
    fn scan(&mut self) {
        self.tailer.scan(false);
        self.confirm();
    }

    fn messages(&mut self) -> Vec<Message> {
        let mut messages = Vec::new();
        loop {
            self.scan();
            while self.tailer.read() {}
            messages.extend(self.confirm());
            if !self.tailer.wants_scan {
                return messages;
            }
        }
    }

    fn lines(&mut self) -> Vec<String> {
        texts(&self.messages())
    }

    fn lines_after_grace(&mut self) -> Vec<String> {
        self.tailer.rules.grace = Duration::ZERO;
        let lines = self.lines();
        self.tailer.rules.grace = HOUR;
        lines
    }
}

fn rules(top: &TempDir, patterns: &[&str]) -> Rules {
    let paths = Vec::from_iter(patterns.iter().map(|pattern| format!("{}/{pattern}", top.path().display())));
    Rules {
        patterns: Patterns::new(&paths, &["skip*".to_owned(), "**/b/old".to_owned()]).unwrap(),
        allowed: Directories::new(vec![top.path().to_owned()].into(), vec![top.path().join("broker")]),
        encoding: Encoding::Bytes,
        max_line: 2000,
        max_open: 100,
        grace: HOUR,
        rescan: HOUR,
        forget_after: HOUR,
        starts_at_end: false,
        seed: 0,
    }
}

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| String::from_utf8(message.body.to_vec()).unwrap()).collect()
}

fn offset(message: &Message) -> i64 {
    message.header("file_offset").unwrap().decode().unwrap().as_integer().unwrap()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

/// Longer than a file's head.
fn banner() -> String {
    "#".repeat(1500)
}
