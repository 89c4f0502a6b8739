//! Keeps the segments of a backup on the disk until they have been read.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::{Arc, Weak};

use leveret_storage::Folder;
use tokio::sync::oneshot;

use super::Broker;
use super::driver::Inbound;
use crate::backup::Backup;

pub struct PinnedBackup {
    pub backup: Backup,
    disk: Arc<Folder>,
    _pin: Arc<BTreeSet<u64>>,
}

impl PinnedBackup {
    /// It blocks.
    pub fn write(self, out: impl Write) -> io::Result<()> {
        self.backup.write(&*self.disk, out)
    }
}

#[derive(Default)]
pub struct Pins {
    pins: Vec<Weak<BTreeSet<u64>>>,
    /// The engine has no more use for these.
    postponed: Vec<u64>,
}

impl Pins {
    pub fn pin(&mut self, backup: Backup, disk: Arc<Folder>) -> PinnedBackup {
        let pin = Arc::new(backup.segments().collect());
        self.pins.push(Arc::downgrade(&pin));
        PinnedBackup { backup, disk, _pin: pin }
    }

    /// Leaves in `segments` those that may go now, with any that had to wait.
    pub fn sift(&mut self, segments: &mut Vec<u64>) {
        segments.append(&mut self.postponed);
        self.pins.retain(|pin| pin.strong_count() > 0);
        for pin in self.pins.iter().filter_map(Weak::upgrade) {
            self.postponed.extend(segments.extract_if(.., |number| pin.contains(number)));
        }
    }
}

impl Broker {
    /// `None` once the engine has stopped.
    pub async fn backup(&self) -> Option<PinnedBackup> {
        let (reply, backup) = oneshot::channel();
        self.0.send(Inbound::Backup(reply));
        backup.await.ok()
    }
}
