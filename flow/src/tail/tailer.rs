//! All the files of one `tail`: which are open, and whose turn it is. Its calls block.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};

use super::Rules;
use super::followed::{Followed, Status, TURN_BYTES, TURN_LINES};
use super::piece::Piece;
use super::position::{Inode, Position, Stat};
use super::rotation::originals;

/// A file that begins like another and is named like its rotation waits no longer than this for a truncation.
const LONGEST_COPY: Duration = Duration::from_secs(60);

/// Files are numbered as they are found, so that of two with one name the older comes first.
pub type Serial = u64;

/// A file's new position, which holds once these lines and all before them are confirmed. `None` forgets the file.
pub struct Update {
    pub serial: Serial,
    pub position: Option<Position>,
    pub piece: Option<Piece>,
}

#[derive(Default)]
pub struct Findings {
    pub updates: Vec<Update>,
    /// Paths that cannot be read. Each scan finds them again.
    pub problems: Vec<String>,
    /// Lines that may be lost.
    pub losses: Vec<String>,
}

pub struct Tailer {
    pub(super) rules: Rules,
    pub(super) files: BTreeMap<Serial, Followed>,
    pub(super) findings: Findings,
    pub(super) has_scanned: bool,
    /// Where the patterns may match.
    pub(super) directories: BTreeSet<PathBuf>,
    /// A file has turned out to be truncated or gone.
    pub(super) wants_scan: bool,
    /// It may name files that have been closed since.
    open: BTreeSet<Serial>,
    last_serial: Serial,
    turns: u64,
}

impl Tailer {
    pub fn new(rules: Rules, stored: BTreeMap<Serial, Position>) -> Self {
        Self {
            last_serial: stored.keys().next_back().copied().unwrap_or(0),
            files: stored.into_iter().map(|(serial, position)| (serial, Followed::new(position))).collect(),
            rules,
            findings: Findings::default(),
            has_scanned: false,
            directories: BTreeSet::new(),
            wants_scan: false,
            open: BTreeSet::new(),
            turns: 0,
        }
    }

    pub fn take_findings(&mut self) -> Findings {
        for (&serial, file) in self.files.iter_mut().filter(|(_, file)| file.is_dirty) {
            file.is_dirty = false;
            self.findings.updates.push(Update { serial, position: Some(file.position.clone()), piece: None });
        }
        std::mem::take(&mut self.findings)
    }

    pub fn open_files(&self) -> impl Iterator<Item = &Followed> {
        self.open.iter().filter_map(|serial| self.files.get(serial)).filter(|file| file.handle.is_some())
    }

    pub fn pinned_bytes(&self) -> u64 {
        self.open_files().filter_map(|file| file.stat).filter(|stat| stat.is_deleted).map(|stat| stat.size).sum()
    }

    /// Looks again at the files with these paths.
    pub fn heed(&mut self, paths: &HashSet<PathBuf>) {
        let is_meant = |position: &Position| paths.contains(&position.name) || paths.contains(&position.place);
        for file in self.files.values_mut().filter(|file| !file.has_ended() && is_meant(&file.position)) {
            if file.handle.is_some() {
                file.refresh();
            } else if let Some(stat) = stat(&file.position.place).filter(|stat| stat.inode == file.position.inode) {
                file.see(stat);
            }
        }
    }

    /// Gives turns to the files that have waited longest, and says whether any had one.
    pub fn read(&mut self) -> bool {
        // So that an old file's last lines are seen before the new file's first.
        self.files.values_mut().filter(|file| file.is_rotated()).for_each(Followed::refresh);
        let mut names = HashSet::new();
        let waiting = self.files.iter().filter(|(_, file)| match file.status {
            Status::Unchecked | Status::Unread | Status::Replaced | Status::Moved => true,
            Status::Idle => file.is_finished(self.rules.grace),
            Status::Missing => false,
        });
        let oldest = waiting.filter(|(_, file)| !file.has_failed && names.insert(file.position.name.as_os_str()));
        let (doubtful, due): (Vec<_>, Vec<_>) = oldest.partition(|(_, file)| file.is_in_doubt());
        self.wants_scan |= !doubtful.is_empty();
        let mut due = Vec::from_iter(due.into_iter().map(|(serial, file)| (file.turn, *serial)));
        due.sort_unstable();
        let (mut by_name, mut lines, mut bytes, turns) = (None, 0, 0, self.turns);
        for (_, serial) in due {
            if lines >= TURN_LINES || bytes >= TURN_BYTES {
                break;
            }
            if let Some(piece) = self.attempt(serial, |tailer| tailer.take_turn(serial, &mut by_name)).flatten() {
                (lines, bytes) = (lines + piece.count(), bytes + piece.size());
                let position = self.files.get_mut(&serial).map(|file| {
                    file.is_dirty = false;
                    file.position.clone()
                });
                self.findings.updates.push(Update { serial, position, piece: Some(piece) });
            }
        }
        self.turns > turns
    }

    fn take_turn(&mut self, serial: Serial, by_name: &mut Option<HashMap<PathBuf, Serial>>) -> Result<Option<Piece>> {
        if !self.check(serial)? || self.may_be_copy(serial, by_name) {
            return Ok(None);
        }
        self.turns += 1;
        let file = self.files.get_mut(&serial).context("it is forgotten")?;
        let is_finished = file.is_finished(self.rules.grace);
        file.turn = self.turns;
        let piece = file.read(self.rules.max_line, is_finished).with_context(|| unreadable(&file.position.place))?;
        self.wants_scan |= file.status == Status::Replaced;
        if is_finished && file.status == Status::Idle {
            self.end(serial);
        }
        Ok(piece)
    }

    /// Between the two steps of copytruncate, the copy looks like a new file.
    fn may_be_copy(&self, serial: Serial, by_name: &mut Option<HashMap<PathBuf, Serial>>) -> bool {
        let Some(copy) = self.files.get(&serial).filter(|file| !file.position.has_begun && !file.is_rotated()) else {
            return false;
        };
        if copy.changed_at.elapsed() >= self.rules.grace || copy.found_at.elapsed() >= LONGEST_COPY {
            return false;
        }
        let current = self.files.iter().filter(|(_, file)| !file.is_rotated());
        let by_name =
            by_name.get_or_insert_with(|| current.map(|(at, file)| (file.position.name.clone(), *at)).collect());
        let name = &copy.position.name;
        let out_of_olddir = name.parent().zip(name.file_name()).map(|(directory, name)| directory.with_file_name(name));
        let names = originals(name).chain(out_of_olddir.iter().flat_map(|name| originals(name)));
        names.filter_map(|name| self.files.get(by_name.get(&name)?)).any(|original| {
            let head = original.position.head_of_copy(copy.stat.map_or(0, |stat| stat.size));
            head.length > 0 && copy.handle.as_ref().is_some_and(|file| head.is_in(file).unwrap_or(false))
        })
    }

    /// A file that fails is left alone until the next scan.
    pub(super) fn attempt<T>(&mut self, serial: Serial, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let done = work(self);
        if let Some(file) = self.files.get_mut(&serial) {
            file.has_failed = done.is_err();
            // A handle may have gone stale, but a deleted file has no other way in.
            file.handle.take_if(|_| done.is_err() && !file.stat.is_some_and(|stat| stat.is_deleted));
        }
        done.map_err(|error| self.findings.problems.push(format!("{error:#}"))).ok()
    }

    /// Opens it if need be, and says whether it is there and holds what has been read of it.
    pub(super) fn check(&mut self, serial: Serial) -> Result<bool> {
        if self.files.get(&serial).is_some_and(|file| file.handle.is_none()) {
            self.make_room()?;
        }
        let file = self.files.get_mut(&serial).context("it is forgotten")?;
        file.refresh();
        if file.handle.is_some() || file.open(&self.rules.allowed)? {
            self.open.insert(serial);
            file.check().with_context(|| unreadable(&file.position.place))?;
        } else {
            file.status = Status::Moved;
        }
        let is_intact = file.status == Status::Unread;
        self.wants_scan |= !is_intact;
        Ok(is_intact)
    }

    /// A deleted file stays open, since its lines would go with its handle.
    fn make_room(&mut self) -> Result<()> {
        if self.open.len() >= self.rules.max_open {
            self.open.retain(|serial| self.files.get(serial).is_some_and(|file| file.handle.is_some()));
        }
        while self.open.len() >= self.rules.max_open {
            let open = self.open.iter().filter_map(|serial| self.files.get_key_value(serial));
            let closable = open.filter(|(_, file)| !file.is_deleted());
            let least_needed =
                closable.min_by_key(|(_, file)| (file.is_rotated(), file.status != Status::Idle, file.turn));
            let Some((&serial, _)) = least_needed else {
                bail!("files wait for their turn, because all of max_open_files are deleted and not yet finished");
            };
            let file = self.files.get_mut(&serial).context("it is forgotten")?;
            file.refresh();
            if !file.is_deleted() {
                file.handle = None;
                self.open.remove(&serial);
            }
        }
        Ok(())
    }

    /// Closes it. A file that the patterns still match goes on under its new name.
    pub(super) fn end(&mut self, serial: Serial) {
        let Some(file) = self.files.get_mut(&serial) else { return };
        let (name, modified) = (file.position.name.clone(), file.position.caught_up + Duration::from_nanos(1));
        match file.matched.clone() {
            Some(path) => file.position.name = path,
            None => file.position.ended = Some(SystemTime::now()),
        }
        if file.is_deleted() {
            file.position.inode = Inode::default();
        }
        (file.handle, file.stat, file.status, file.is_dirty) = (None, None, Status::Idle, true);
        // Once it is forgotten, it must not pass for a rotation that was missed.
        for heir in self.files.values_mut().filter(|heir| heir.position.name.as_os_str() == name) {
            heir.is_dirty |= heir.position.caught_up < modified;
            heir.position.caught_up = heir.position.caught_up.max(modified);
        }
    }

    pub(super) fn add(&mut self, position: Position, matched: Option<PathBuf>) -> Serial {
        self.last_serial += 1;
        self.files.insert(self.last_serial, Followed { is_dirty: true, matched, ..Followed::new(position) });
        self.last_serial
    }

    pub(super) fn forget(&mut self, serial: Serial) -> Option<Followed> {
        self.findings.updates.push(Update { serial, position: None, piece: None });
        self.files.remove(&serial)
    }
}

pub(super) fn stat(path: &Path) -> Option<Stat> {
    fs::metadata(path).ok().as_ref().map(Stat::from)
}

pub(super) fn unreadable(path: &Path) -> String {
    format!("cannot read {path:?}")
}
