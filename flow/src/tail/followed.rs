//! One file that is being tailed.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use leveret_os::files::start_of_data;

use super::lines::{Encoding, Lines};
use super::piece::Piece;
use super::position::{HEAD_BYTES, Position, Sample, Stat};
use crate::allow::Directories;
use crate::store::read_at;

/// What one file gives before the next has its turn.
pub const TURN_BYTES: usize = 512 << 10;
pub const TURN_LINES: usize = 4096;
const SEARCH_BYTES: usize = 64 << 10;

pub struct Followed {
    pub position: Position,
    /// `position` has changed since it was last handed on.
    pub is_dirty: bool,
    pub handle: Option<File>,
    pub stat: Option<Stat>,
    /// Its size when it was last known to hold what has been read.
    pub checked_size: Option<u64>,
    /// The path under which the patterns last found it.
    pub matched: Option<PathBuf>,
    pub status: Status,
    pub has_failed: bool,
    pub found_at: Instant,
    pub changed_at: Instant,
    /// When it was last read, by the count of turns.
    pub turn: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// It has changed, and is yet to be told from another file with its inode.
    Unchecked,
    Unread,
    Idle,
    /// Its inode holds something else now.
    Replaced,
    /// It is closed, and not where it was.
    Moved,
    /// It has been looked for in vain.
    Missing,
}

impl Followed {
    pub fn new(position: Position) -> Self {
        let (matched, now) = (Some(position.name.clone()), Instant::now());
        let status = if position.ended.is_some() { Status::Idle } else { Status::Unchecked };
        Self {
            position,
            is_dirty: false,
            handle: None,
            stat: None,
            checked_size: None,
            matched,
            status,
            has_failed: false,
            found_at: now,
            changed_at: now,
            turn: 0,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.position.ended.is_some()
    }

    pub fn is_rotated(&self) -> bool {
        self.matched.as_ref() != Some(&self.position.name)
    }

    pub fn is_deleted(&self) -> bool {
        self.stat.is_some_and(|stat| stat.is_deleted)
    }

    /// Whether no more is expected of it.
    pub fn is_finished(&self, grace: Duration) -> bool {
        !self.has_ended() && self.is_rotated() && self.changed_at.elapsed() >= grace
    }

    /// An empty file has no bytes that would show that it was written, copied and truncated between two looks.
    pub fn may_have_been_copied(&self) -> bool {
        self.status == Status::Unchecked && self.position.head.length == 0 && !self.is_rotated() && !self.has_failed
    }

    /// What has become of it is for a scan to find out.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.status, Status::Replaced | Status::Moved) || self.may_have_been_copied()
    }

    pub fn set_matched(&mut self, path: Option<PathBuf>) {
        if self.matched != path {
            (self.matched, self.changed_at) = (path, Instant::now());
        }
    }

    pub fn see(&mut self, stat: Stat) {
        if self.position.inode != stat.inode {
            (self.position.inode, self.is_dirty) = (stat.inode, true);
        }
        let has_changed = self.stat.replace(stat) != Some(stat);
        if has_changed {
            self.changed_at = Instant::now();
        }
        if matches!(self.status, Status::Moved | Status::Missing) || (has_changed && self.status != Status::Replaced) {
            self.status = Status::Unchecked;
        }
    }

    /// Looks at the open file, whatever its path holds by now.
    pub fn refresh(&mut self) {
        match self.handle.as_ref().map(File::metadata) {
            Some(Ok(metadata)) => self.see(Stat::from(&metadata)),
            Some(Err(_)) => self.status = Status::Unchecked,
            None => {}
        }
    }

    /// Whether it was there.
    pub fn open(&mut self, allowed: &Directories) -> Result<bool> {
        let path = self.matched.as_ref().unwrap_or(&self.position.place);
        let Some((file, place)) = allowed.open(path)? else { return Ok(false) };
        let stat = Stat::from(&file.metadata()?);
        if stat.inode != self.position.inode {
            return Ok(false);
        }
        self.is_dirty |= self.position.place != place;
        (self.handle, self.position.place) = (Some(file), place);
        self.see(stat);
        Ok(true)
    }

    /// Makes sure that it still holds what has been read, and takes in more of its head.
    pub fn check(&mut self) -> io::Result<()> {
        let (Some(file), position) = (&self.handle, &mut self.position) else { return Ok(()) };
        if position.head.length == 0 {
            let Some(first) = first_byte(file)? else {
                self.status = Status::Unread;
                return Ok(());
            };
            position.offset = first - first % position.encoding.unit() as u64;
            position.head.at = position.offset;
        }
        let head = read_at(file, position.head.at, HEAD_BYTES)?;
        let is_intact = position.head.begins(&head) && position.last.is_in(file)?;
        if is_intact && head.len() > position.head.length {
            (position.head, self.is_dirty) = (Sample::new(position.head.at, &head), true);
            let first_line = memchr::memchr(b'\n', &head).map_or(head.len(), |end| end + 1);
            position.opening = Sample::new(position.head.at, &head[..first_line]);
        }
        if is_intact {
            self.checked_size = self.stat.map(|stat| stat.size);
        }
        self.status = if is_intact { Status::Unread } else { Status::Replaced };
        Ok(())
    }

    /// Goes to the start of the line that is being written.
    pub fn skip_to_end(&mut self, max_line: usize) -> io::Result<()> {
        let (Some(file), Some(stat), position) = (&self.handle, self.stat, &mut self.position) else { return Ok(()) };
        if position.head.length == 0 {
            return Ok(());
        }
        let first = position.offset + pass_mark(position, &read_at(file, position.offset, HEAD_BYTES)?) as u64;
        let from = first + (stat.size.saturating_sub(first + SEARCH_BYTES as u64) & !1);
        let bytes = &read_at(file, from, stat.size.saturating_sub(from) as usize)?;
        let (encoding, is_skipping) = (position.encoding, from > first);
        let mut lines = Lines { bytes, encoding, max_line, is_last: false, used: 0, is_skipping };
        lines.by_ref().for_each(drop);
        (position.offset, position.is_skipping) = (from + lines.used as u64, lines.is_skipping);
        (position.last, self.is_dirty) = (Sample::before(position.offset, file)?, true);
        Ok(())
    }

    /// Reads on. Once `is_finished`, a last line needs no newline.
    pub fn read(&mut self, max_line: usize, is_finished: bool) -> io::Result<Option<Piece>> {
        let (Some(file), Some(stat), position) = (&self.handle, self.stat, &mut self.position) else { return Ok(None) };
        let mut left = if position.head.length == 0 { 0 } else { stat.size.saturating_sub(position.offset) };
        let (mut length, mut after) = (TURN_BYTES as u64, position.clone());
        let (bytes, found, used) = loop {
            let bytes = read_at(file, position.offset, length.min(left) as usize)?;
            if (bytes.len() as u64) < length.min(left) {
                left = bytes.len() as u64;
            }
            let used = pass_mark(&mut after, &bytes);
            let (encoding, is_skipping, is_last) = (after.encoding, after.is_skipping, is_finished && length >= left);
            let mut lines = Lines { bytes: &bytes, encoding, max_line, is_last, used, is_skipping };
            let found = Vec::from_iter(lines.by_ref().take(TURN_LINES));
            if lines.used > 0 || length >= left {
                let used = lines.used;
                after.is_skipping = lines.is_skipping;
                break (bytes, found, used);
            }
            length *= 2;
        };
        // It may have been truncated and written again meanwhile.
        if !position.is_in(file)? {
            self.status = Status::Replaced;
            return Ok(None);
        }
        if length >= left && found.len() < TURN_LINES {
            (self.status, after.caught_up) = (Status::Idle, after.caught_up.max(stat.modified));
        }
        if used > 0 {
            after.offset += used as u64;
            after.last = Sample::ending(after.offset, &bytes[..used]);
        }
        if let Some(first) = found.first().filter(|_| !after.has_begun) {
            after.begin(&bytes[first.text.clone()]);
        }
        let before = std::mem::replace(position, after);
        self.is_dirty |= before != *position;
        Ok((!found.is_empty()).then(|| Piece::new(&before, position, bytes.into(), found)))
    }
}

/// The length of the byte order mark, if `bytes` are the file's first and have one.
fn pass_mark(position: &mut Position, bytes: &[u8]) -> usize {
    let mark = Encoding::marked(bytes).filter(|_| position.offset == position.head.at);
    mark.map_or(0, |(encoding, length)| {
        position.encoding = encoding;
        length
    })
}

/// A writer without append mode goes on at its old offset after a truncation, and so leaves NULs before that.
fn first_byte(file: &File) -> io::Result<Option<u64>> {
    let Some(mut offset) = start_of_data(file) else { return Ok(None) };
    loop {
        let bytes = read_at(file, offset, SEARCH_BYTES)?;
        match bytes.iter().position(|byte| *byte != 0) {
            Some(index) => return Ok(Some(offset + index as u64)),
            None if bytes.is_empty() => return Ok(None),
            None => offset += bytes.len() as u64,
        }
    }
}
