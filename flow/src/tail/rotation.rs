//! Looks for what a rotation has made of a file.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::patterns::is_compressed;
use super::position::{Inode, Position, Sample, Stat};
use crate::allow::Directories;

const MOST_ENTRIES: usize = 100_000;
/// Only so many of the newest files are opened to see whether they are a copy.
const MOST_COPIES: usize = 200;
/// A directory and those in it, where `olddir` puts rotations.
const NEAR: usize = 2;

pub type Found = (PathBuf, Stat);

/// Reads each directory once, so it serves one scan.
#[derive(Default)]
pub struct Surroundings(HashMap<(PathBuf, usize), Vec<Found>>);

impl Surroundings {
    fn below(&mut self, directory: &Path, depth: usize) -> &[Found] {
        self.0.entry((directory.to_owned(), depth)).or_insert_with(|| {
            let entries = WalkDir::new(directory).max_depth(depth).into_iter().take(MOST_ENTRIES).flatten();
            let files = entries.filter(|entry| entry.file_type().is_file() && !is_compressed(entry.path()));
            let found = files.filter_map(|entry| Some((entry.path().to_owned(), Stat::from(&entry.metadata().ok()?))));
            let mut found = Vec::from_iter(found);
            found.sort_by_key(|(_, stat)| Reverse((stat.modified, stat.inode.born)));
            found
        })
    }

    fn near(&mut self, path: &Path) -> &[Found] {
        path.parent().map_or(&[], |directory| self.below(directory, NEAR))
    }

    /// Near where it was, or else anywhere below `bases`.
    pub fn renamed<'a>(&mut self, position: &Position, mut bases: impl Iterator<Item = &'a Path>) -> Option<Found> {
        let inode = position.inode.on_any_device();
        let among = |files: &[Found]| files.iter().find(|(_, stat)| stat.inode.on_any_device() == inode).cloned();
        among(self.near(&position.place)).or_else(|| bases.find_map(|base| among(self.below(base, usize::MAX))))
    }

    /// The position in the copy that was made before a truncation.
    pub fn copied(
        &mut self,
        original: &Position,
        allowed: &Directories,
        is_free: impl Fn(Inode) -> bool,
    ) -> Option<Position> {
        let is_named = |path: &Path| originals(path).any(|name| name.file_name() == original.place.file_name());
        let free = self.near(&original.place).iter().filter(|(_, stat)| is_free(stat.inode));
        let (named, others): (Vec<&Found>, Vec<&Found>) = free.partition(|(path, _)| is_named(path));
        // Another file with the same header is no copy, and nor is that file's copy.
        let others = others.into_iter().take(MOST_COPIES).filter(|(path, stat)| {
            stat.inode.born.is_none_or(|born| born >= original.caught_up) && !originals(path).any(|name| name.exists())
        });
        named.into_iter().take(MOST_COPIES).chain(others).find_map(|(path, stat)| {
            let is_new = stat.modified >= original.caught_up;
            // Lines may have been read that were written after the copy.
            let is_behind = stat.size <= original.offset && is_named(path);
            let (file, place) = (is_new || is_behind).then(|| allowed.open(path).ok())???;
            let mut copy = Position { place, inode: stat.inode, ..original.clone() };
            if is_named(path) {
                copy.head = original.head_of_copy(stat.size);
            }
            if is_behind {
                (copy.offset, copy.last) = (stat.size, Sample::before(stat.size, &file).ok()?);
            }
            copy.is_in(&file).ok()?.then_some(copy)
        })
    }

    /// The files that had its name for a while after it, and were rotated in their turn. Oldest first.
    pub fn missed(&mut self, position: &Position) -> Vec<Found> {
        let name = position.name.canonicalize().unwrap_or_else(|_| position.name.clone());
        // Files' times are coarse. A rename makes a new file, so there its birth can settle a tie.
        let is_younger = |stat: &Stat| position.place != name && stat.inode.born > position.inode.born;
        let is_missed = |(path, stat): &&Found| {
            (stat.modified > position.caught_up || (stat.modified == position.caught_up && is_younger(stat)))
                && path.file_name().and_then(unnumbered).is_some_and(|original| Some(original) == name.file_name())
                && (path.parent() == position.place.parent() || !originals(path).any(|own| own.exists()))
        };
        self.near(&position.place).iter().rev().filter(is_missed).cloned().collect()
    }
}

/// The paths of which it may be a rotation: `app.log` for `app.log.1`, `app.log-20270102` and `app-20270102.log`.
pub fn originals(path: &Path) -> impl Iterator<Item = PathBuf> {
    let by_name = path.file_name().and_then(unnumbered).map(|name| path.with_file_name(name));
    let by_stem = path.file_stem().and_then(unnumbered).zip(path.extension());
    by_name
        .into_iter()
        .chain(by_stem.map(|(stem, extension)| path.with_file_name(stem).with_added_extension(extension)))
}

fn unnumbered(name: &OsStr) -> Option<&OsStr> {
    let name = name.as_encoded_bytes();
    let text = name.iter().rposition(|byte| !byte.is_ascii_digit() && !b".-_:T".contains(byte))?;
    let end = (text + 1..name.len()).find(|index| b".-".contains(&name[*index]))?;
    leveret_os::files::name_of(&name[..end]).filter(|_| name.get(end + 1).is_some_and(u8::is_ascii_digit))
}
