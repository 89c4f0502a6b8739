//! Puts a queue together from the remains of its log and its segments. In doubt a message is kept, and may come twice.

use leveret_cluster::raft::SavedGroup;
use leveret_storage::journal::Remains;
use leveret_storage::{Disk, Error, Packed, Parcel};

use super::contents::{Base, Contents};
use super::lane::{ids_of, lane_of};
use super::local::Record;
use super::machine::Command;
use super::store::adopt_files;
use crate::id_set::{IdList, IdSet};

pub struct Salvaged {
    contents: Contents,
    /// In segments that were written after the base.
    adopted: IdSet,
    /// After a gap in a Raft log, the messages whose ids are known. The machine would number the later ones wrongly.
    certain: Option<IdSet>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Audit {
    pub readable: u64,
    pub unreadable: u64,
    /// Of the readable ones. Replicas that have applied and cleaned the same have the same.
    pub checksum: u32,
}

impl Salvaged {
    /// `files` are the numbers and sizes of all the queue's segments, if its log may not tell of them.
    pub fn new(remains: Remains, files: Option<&[(u64, u64)]>, disk: &dyn Disk) -> Result<Self, Error> {
        let mut base = remains.base.and_then(|base| Base::unpack(base).ok()).unwrap_or_default();
        let adopted = files.map_or(Ok(IdSet::default()), |files| adopt_files(&mut base.stores, files, disk))?;
        let (group, contents) = base.split();
        let mut queue = Self { contents, adopted, certain: None };
        let (raft, local): (Vec<_>, Vec<_>) = remains.entries.into_iter().partition(SavedGroup::is_entry);
        local.into_iter().filter_map(|entry| Record::unpack(entry).ok()).for_each(|record| queue.replay_local(record));
        for entry in SavedGroup::salvage(group, raft) {
            queue.replay_raft(entry.and_then(|entry| Command::from_entry(entry).ok()));
        }
        queue.adopt_the_rest();
        Ok(queue)
    }

    fn replay_local(&mut self, record: Record) {
        if let Record::Command { next_ids, command } = record {
            next_ids.into_iter().for_each(|id| self.move_on_to(id));
            self.execute(command);
        }
    }

    /// `None` is a gap.
    fn replay_raft(&mut self, command: Option<Command>) {
        match (command, &self.certain) {
            (None, Some(_)) => {}
            (None, None) => {
                self.adopt_the_rest();
                self.certain = Some(self.contents.machine.live.clone());
                // A client may still hold one of the ids that follow, for another message.
                self.contents.machine.skip_ids(0);
            }
            (Some(mut command), certain) => {
                if let Command::Remove(ids) | Command::Drop { ids, .. } | Command::Returned { ids, .. } = &mut command
                    && let Some(certain) = certain
                {
                    *ids = ids.ranges().flat_map(|ids| certain.within(ids)).collect::<IdList>();
                }
                self.execute(command);
            }
        }
    }

    fn execute(&mut self, command: Command) {
        self.contents.execute(command);
        self.contents.news.clear();
    }

    /// Takes what the segments have of the ids that the log passes over.
    fn move_on_to(&mut self, id: u64) {
        let machine = &mut self.contents.machine;
        let from = std::mem::replace(&mut machine.lane_mut(lane_of(id)).next_id, id);
        self.adopted.within(from.min(id)..id).for_each(|ids| machine.live.insert(ids));
    }

    fn adopt_the_rest(&mut self) {
        let ends: Vec<u64> = self.contents.stores.iter().map(|store| store.end()).collect();
        for (lane, end) in ends.into_iter().enumerate() {
            if ids_of(lane).contains(&end) && end > self.contents.machine.lane(lane).next_id {
                self.move_on_to(end);
            }
        }
    }

    /// As that of a local queue.
    pub fn into_base(mut self) -> Parcel {
        self.contents.stores.collect_all(&self.contents.machine);
        self.contents.save(None, &IdSet::default())
    }

    pub fn message_count(&self) -> u64 {
        self.contents.machine.live.count()
    }

    /// Reads every message.
    pub fn audit(&self, disk: &dyn Disk) -> Result<Audit, Error> {
        let (mut readable, mut compacted, mut checksum) = (0, 0, crc32fast::Hasher::new());
        for store in self.contents.stores.iter() {
            store.read_all(&self.contents.machine.live, disk, |run| {
                *(if run.is_gap() { &mut compacted } else { &mut readable }) += u64::from(run.count);
                checksum.update(&run.bytes);
            })?;
        }
        Ok(Audit {
            readable,
            unreadable: self.message_count().saturating_sub(readable + compacted),
            checksum: checksum.finalize(),
        })
    }
}
