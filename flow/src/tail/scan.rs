//! Compares the files that are known with those that are there, and so finds new files and rotations.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::Context;

use super::followed::{Followed, Status};
use super::position::{Inode, Position, Stat};
use super::rotation::{Found, Surroundings};
use super::tailer::{Serial, Tailer, stat, unreadable};

impl Tailer {
    /// With `skips_old`, what the files hold now is passed over.
    pub fn scan(&mut self, skips_old: bool) {
        let (allowed, known) = (&self.rules.allowed, &self.directories);
        // Each file is checked again when it is opened.
        let matches = self.rules.patterns.find(|path| if known.contains(path) { Ok(()) } else { allowed.check(path) });
        self.directories = matches.directories;
        self.findings.problems.extend(matches.problems);

        let mut surroundings = Surroundings::default();
        let (mut seen, unknown) = self.recognise(matches.files);
        let (mut rotated, mut heirs) = (Vec::new(), Vec::new());
        self.wants_scan = false;
        for serial in Vec::from_iter(self.files.keys().copied()) {
            let is_rotated = match seen.remove(&serial) {
                Some(found) => self.sighted(serial, found),
                None => self.unsighted(serial, &mut surroundings),
            };
            if let Some(file) = self.files.get_mut(&serial).filter(|file| file.may_have_been_copied()) {
                file.status = Status::Replaced;
            }
            self.check_if_changed(serial);
            if let Some(file) = self.files.get(&serial).filter(|file| file.status == Status::Replaced) {
                rotated.push(file.position.clone());
                heirs.extend(self.truncated(serial, &mut surroundings));
            }
            rotated.extend(self.files.get(&serial).filter(|_| is_rotated).map(|file| file.position.clone()));
        }
        self.has_scanned = true;
        if !(rotated.is_empty() && heirs.is_empty() && unknown.is_empty()) {
            self.adopt(&rotated, heirs, unknown, skips_old, &mut surroundings);
        }
    }

    /// Parts the matches into those of known files and the others. A file may match under several paths.
    fn recognise(&self, matches: Vec<Found>) -> (HashMap<Serial, Found>, Vec<Found>) {
        let known: HashMap<_, _> =
            self.files.iter().map(|(serial, file)| (file.position.inode, (*serial, file))).collect();
        let (mut seen, mut unknown) = (HashMap::with_capacity(known.len()), Vec::new());
        for (path, stat) in matches {
            match known.get(&stat.inode) {
                Some((serial, file)) if path == file.position.name || !seen.contains_key(serial) => {
                    seen.insert(*serial, (path, stat));
                }
                Some(_) => {}
                None => unknown.push((path, stat)),
            }
        }
        let unseen = known.values().filter(|(serial, file)| !seen.contains_key(serial) && file.handle.is_none());
        let mut unseen: HashMap<_, _> =
            unseen.map(|(serial, file)| (file.position.inode.on_any_device(), *serial)).collect();
        unknown.retain(|found| {
            let serial = unseen.remove(&found.1.inode.on_any_device());
            seen.extend(serial.map(|serial| (serial, found.clone())));
            serial.is_none()
        });
        (seen, unknown)
    }

    /// Whether it has just been rotated.
    fn sighted(&mut self, serial: Serial, (path, stat): Found) -> bool {
        let Some(file) = self.files.get_mut(&serial) else { return false };
        if file.position.ended.take().is_some() {
            (file.position.name, file.is_dirty) = (path.clone(), true);
        }
        let was_rotated = file.is_rotated();
        file.set_matched(Some(path));
        file.see(stat);
        file.is_rotated() && !was_rotated
    }

    /// The same for a file that the patterns did not find.
    fn unsighted(&mut self, serial: Serial, surroundings: &mut Surroundings) -> bool {
        let Some(file) = self.files.get_mut(&serial) else { return false };
        if let Some(ended) = file.position.ended {
            file.matched = None;
            if ended.elapsed().is_ok_and(|time| time >= self.rules.forget_after) {
                self.forget(serial);
            }
            return false;
        }
        file.refresh();
        let was_rotated = file.is_rotated();
        let has_left = fs::metadata(&file.position.name)
            .map_or_else(|error| is_absence(error.kind()), |it| Stat::from(&it).inode != file.position.inode);
        if !has_left && !was_rotated {
            // Its directory cannot be listed, or the patterns have been changed.
            if !self.has_scanned {
                file.matched = None;
                self.end(serial);
            }
            return false;
        }
        let had_match = file.matched.is_some();
        file.set_matched(None);
        let is_last_chance = file.status == Status::Missing && file.is_finished(self.rules.grace);
        if file.is_deleted()
            || (file.handle.is_some() && !had_match)
            || (file.status == Status::Missing && !is_last_chance)
        {
            return !was_rotated;
        }
        let in_place = stat(&file.position.place).filter(|stat| stat.inode == file.position.inode);
        let found = in_place.map(|stat| (file.position.place.clone(), stat));
        match found.or_else(|| surroundings.renamed(&file.position, self.rules.patterns.bases())) {
            Some((place, stat)) => {
                file.is_dirty |= file.position.place != place;
                file.position.place = place;
                file.see(stat);
            }
            None if file.handle.is_some() => {}
            None if is_last_chance => {
                let (name, offset) = (&file.position.name, file.position.offset);
                if file.stat.is_none_or(|stat| stat.size > offset) {
                    self.findings.losses.push(format!("{name:?} is gone: any lines after its byte {offset} are lost"));
                }
                self.end(serial);
            }
            None => file.status = Status::Missing,
        }
        !was_rotated
    }

    /// Also under back pressure, so that a file is open before it is deleted, and a copy before it is compressed.
    fn check_if_changed(&mut self, serial: Serial) {
        let is_changed = |file: &Followed| match file.status {
            Status::Unchecked => true,
            Status::Unread | Status::Idle => file.has_failed,
            Status::Replaced | Status::Moved | Status::Missing => false,
        };
        if self.files.get(&serial).is_some_and(|file| !file.has_ended() && is_changed(file)) {
            self.attempt(serial, |tailer| tailer.check(serial));
        }
    }

    /// The copy, if there is one, takes the file's place. Returns the position of what its inode holds now.
    fn truncated(&mut self, serial: Serial, surroundings: &mut Surroundings) -> Option<Position> {
        let Followed { position: old, matched, stat, checked_size, .. } = self.forget(serial)?;
        let copy = (old.head.length > 0).then(|| {
            let begun = self.files.values().filter(|file| file.position.has_begun || file.is_rotated());
            let taken: HashSet<Inode> = begun.map(|file| file.position.inode).chain([old.inode]).collect();
            surroundings.copied(&old, &self.rules.allowed, |inode| !taken.contains(&inode))
        });
        let copy = copy.flatten();
        if copy.is_none() && old.head.length > 0 && checked_size.is_none_or(|size| size > old.offset) {
            let (name, offset) = (&old.name, old.offset);
            self.findings.losses.push(format!("{name:?} was truncated: any lines after its byte {offset} are lost"));
        }
        // A writer whose file is truncated does not repeat its byte order mark.
        let encoding = copy.as_ref().map_or(self.rules.encoding, |copy| copy.encoding);
        if let Some(copy) = copy {
            if let Some((&double, _)) = self.files.iter().find(|(_, file)| file.position.inode == copy.inode) {
                self.forget(double);
            }
            self.files.insert(serial, Followed { is_dirty: true, matched: None, ..Followed::new(copy) });
            self.check_if_changed(serial);
        }
        let heir = Position::start(matched?, old.place, stat?, encoding, old.origin);
        Some(if old.has_begun { heir } else { Position { origin: old.origin, ..heir } })
    }

    /// Takes on new files, in the order in which they were written.
    fn adopt(
        &mut self,
        rotated: &[Position],
        heirs: Vec<Position>,
        mut unknown: Vec<Found>,
        skips_old: bool,
        surroundings: &mut Surroundings,
    ) {
        let mut known: HashSet<Inode> =
            self.files.values().map(|file| &file.position).chain(&heirs).map(|it| it.inode).collect();
        let seed = self.rules.seed;
        let mut new: Vec<(Position, Option<PathBuf>)> = Vec::new();
        for old in rotated {
            let missed = surroundings.missed(old).into_iter().filter(|(_, stat)| known.insert(stat.inode));
            new.extend(
                missed.map(|(place, stat)| (Position::start(old.name.clone(), place, stat, old.encoding, seed), None)),
            );
        }
        new.sort_by_key(|(position, _)| position.caught_up);
        unknown.sort_by_key(|(_, stat)| stat.modified);
        let unknown = unknown.into_iter().filter(|(_, stat)| known.insert(stat.inode));
        let unknown = unknown.map(|(path, stat)| Position::start(path.clone(), path, stat, self.rules.encoding, seed));
        new.extend(heirs.into_iter().chain(unknown).map(|position| (position.clone(), Some(position.name))));
        for (position, matched) in new {
            let serial = self.add(position, matched);
            self.attempt(serial, |tailer| {
                if tailer.check(serial)?
                    && let Some(file) = tailer.files.get_mut(&serial).filter(|_| skips_old)
                {
                    file.skip_to_end(tailer.rules.max_line).with_context(|| unreadable(&file.position.place))?;
                }
                Ok(())
            });
        }
    }
}

fn is_absence(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory)
}
