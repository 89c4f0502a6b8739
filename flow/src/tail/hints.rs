//! The operating system's word that something has changed. It only makes lines come sooner than the timer would.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use notify::event::ModifyKind;
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::engine::lock;

const MOST_PATHS: usize = 10_000;

#[derive(Default)]
pub struct Changes {
    pub written: HashSet<PathBuf>,
    /// Files have come or gone, or there was too much to tell.
    pub wants_scan: bool,
}

#[derive(Default)]
pub struct Hints {
    changes: Mutex<Changes>,
    pub arrived: Notify,
}

impl Hints {
    pub fn take(&self) -> Changes {
        std::mem::take(&mut lock(&self.changes))
    }

    fn add(&self, event: notify::Result<Event>) {
        let mut changes = lock(&self.changes);
        match event {
            Ok(Event { kind: EventKind::Modify(ModifyKind::Data(_)), paths, .. })
                if changes.written.len() < MOST_PATHS =>
            {
                changes.written.extend(paths)
            }
            _ => changes.wants_scan = true,
        }
        self.arrived.notify_one();
    }
}

/// Its calls block.
pub struct Watch {
    watcher: RecommendedWatcher,
    watched: BTreeSet<PathBuf>,
}

impl Watch {
    pub fn new(hints: Arc<Hints>) -> notify::Result<Self> {
        let kinds = EventKindMask::CORE - EventKindMask::MODIFY_META;
        let watcher =
            RecommendedWatcher::new(move |event| hints.add(event), Config::default().with_event_kinds(kinds))?;
        Ok(Self { watcher, watched: BTreeSet::new() })
    }

    /// Whether any is new. What changed in it before now has given no hint.
    pub fn keep_to(&mut self, directories: &BTreeSet<PathBuf>) -> bool {
        if self.watched == *directories {
            return false;
        }
        // The timer covers a directory that cannot be watched.
        for old in self.watched.difference(directories) {
            self.watcher.unwatch(old).ok();
        }
        let new = Vec::from_iter(directories.difference(&self.watched));
        for directory in &new {
            self.watcher.watch(directory, RecursiveMode::NonRecursive).ok();
        }
        let is_any_new = !new.is_empty();
        self.watched.clone_from(directories);
        is_any_new
    }
}
