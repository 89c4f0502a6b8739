//! Makes a sound store of what can be read: of a damaged one, of one whose cluster is gone, or of a backup.
//!
//! Segments stay where they are. Each queue gets a new base record, as a local queue, and the engine does the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use leveret_storage::journal::{self, Geometry, LogId, Recovered, Remains};
use leveret_storage::{Disk, Error, Parcel, segment};

use crate::engine::{METADATA_LOG, first_base, salvage_topology};
use crate::ids::{NodeId, QueueId};
use crate::meta::{QueueDef, Topology};
pub use crate::queue::Audit;
use crate::queue::Salvaged;

pub struct Salvage {
    /// As far as it could be read.
    pub topology: Option<Topology>,
    is_metadata_whole: bool,
    queues: BTreeMap<QueueId, Salvaged>,
}

impl Salvage {
    /// Of a journal that is not damaged.
    pub fn of_sound(disk: &dyn Disk, geometry: Geometry) -> Result<Self, Error> {
        let logs = journal::inspect(disk, geometry)?.into_iter().map(|(id, log)| (id, log.into())).collect();
        Self::of_logs(logs, None, disk)
    }

    /// Of the present journal, which stays as it is.
    pub fn of_damaged(disk: &dyn Disk) -> Result<Self, Error> {
        Self::with_all_segments(journal::salvage(disk, None)?, disk)
    }

    /// Leaves the disk without a journal. Until a new one is in use, this can be repeated with the same `tag`.
    pub fn set_aside(disk: &dyn Disk, tag: u32) -> Result<Self, Error> {
        journal::set_aside(disk, tag)?;
        Self::with_all_segments(journal::salvage(disk, Some(tag))?, disk)
    }

    fn with_all_segments(mut logs: BTreeMap<LogId, Remains>, disk: &dyn Disk) -> Result<Self, Error> {
        let mut files = BTreeMap::<LogId, Vec<(u64, u64)>>::new();
        for number in segment::list(disk)? {
            if let Some((owner, size)) = segment::describe(disk, number)? {
                files.entry(owner).or_default().push((number, size));
                logs.entry(owner).or_default();
            }
        }
        Self::of_logs(logs, Some(&files), disk)
    }

    pub(crate) fn of_logs(
        mut logs: BTreeMap<LogId, Remains>,
        files: Option<&BTreeMap<LogId, Vec<(u64, u64)>>>,
        disk: &dyn Disk,
    ) -> Result<Self, Error> {
        let (topology, is_metadata_whole) = logs.remove(&METADATA_LOG).and_then(salvage_topology).unzip();
        let mut queues = BTreeMap::new();
        for (log, remains) in logs {
            let files = files.map(|files| files.get(&log).map_or(&[][..], Vec::as_slice));
            queues.insert(QueueId(log.0), Salvaged::new(remains, files, disk)?);
        }
        Ok(Self { topology, is_metadata_whole: is_metadata_whole == Some(true), queues })
    }

    /// Whether no change of the definitions is missing.
    pub fn has_all_definitions(&self) -> bool {
        let knows_all = |topology: &Topology| self.queues.keys().all(|queue| topology.has_heard_of(*queue));
        self.is_metadata_whole && self.topology.as_ref().is_some_and(knows_all)
    }

    /// Reads every message of the queues that exist and `is_kept`. The logs of others may linger without their segments.
    pub fn audit(
        &self,
        disk: &dyn Disk,
        is_kept: impl Fn(&QueueDef) -> bool,
    ) -> Result<BTreeMap<QueueId, Audit>, Error> {
        let is_gone = |topology: &Topology, id| {
            topology.was_deleted(id) || topology.queue_by_id(id).is_some_and(|queue| !is_kept(queue))
        };
        let queues = self.queues.iter().filter(|(id, _)| !self.topology.as_ref().is_some_and(|it| is_gone(it, **id)));
        queues.map(|(&id, queue)| Ok((id, queue.audit(disk)?))).collect()
    }

    /// Writes the journal of a node that will be sent the metadata, under a new id.
    pub fn store_for_member(self, journal: NewJournal) -> Result<(), Error> {
        journal.write(self.bases())
    }

    /// Writes the journal of a cluster of one. Returns that member's id.
    pub fn store_alone(mut self, name: String, address: String, journal: NewJournal) -> Result<NodeId, Error> {
        let mut topology = self.topology.take().unwrap_or_default();
        self.queues.retain(|id, queue| topology.has_heard_of(*id) || queue.message_count() > 0);
        let node = topology.go_on_alone(name, address, self.queues.keys().copied());
        self.queues.retain(|id, _| topology.queue_by_id(*id).is_some());
        journal.write(self.bases().chain([(METADATA_LOG, first_base(node, topology))]))?;
        Ok(node)
    }

    fn bases(self) -> impl Iterator<Item = (LogId, Parcel)> {
        self.queues.into_iter().map(|(id, queue)| (id.log(), queue.into_base()))
    }
}

/// On a disk that has none.
pub struct NewJournal {
    pub disk: Arc<dyn Disk>,
    pub geometry: Geometry,
    /// A random number.
    pub salt: u64,
}

impl NewJournal {
    fn write(self, bases: impl Iterator<Item = (LogId, Parcel)>) -> Result<(), Error> {
        let Recovered { mut ledger, mut writer, .. } = journal::recover(self.disk, self.geometry, self.salt)?;
        bases.for_each(|(log, base)| ledger.rebase(log, base));
        ledger.flush();
        writer.commit(&mut ledger.take_records())?;
        ledger.on_synced(writer.status(), |_| {});
        ledger.witness();
        writer.commit(&mut ledger.take_records())
    }
}
