//! Reads whole segments while no engine runs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use leveret_storage::{Disk, Error};

use super::job::pick;
use super::segments::Segment;
use super::{SavedStore, Store};
use crate::id_set::{IdList, IdSet};
use crate::message::{self, Run};
use crate::queue::lane::{ids_of, lane_of};

/// Makes the stores name the queue's `files`, each a number and a size, which may be newer than they are. Returns the ids
/// in those that were not known.
pub fn adopt_files(stores: &mut Vec<SavedStore>, files: &[(u64, u64)], disk: &dyn Disk) -> Result<IdSet, Error> {
    let mut found = Vec::new();
    let mut unknown: BTreeSet<_> = files.iter().copied().collect();
    for store in stores.iter_mut() {
        // One that is not among them may only have a damaged header.
        let has_grown = |old: &Segment| files.iter().any(|&(number, size)| number == old.number && size != old.size);
        store.segments.retain(|segment| !has_grown(segment) && is_there(segment, disk));
        for segment in &store.segments {
            unknown.remove(&(segment.number, segment.size));
        }
    }
    for (number, size) in unknown {
        let runs = pick(disk, (number, size), &IdList::from(0..u64::MAX).into(), usize::MAX)?;
        let ids: IdList = runs.iter().map(Run::ids).collect();
        found.extend(Segment::holding(number, size, &runs).map(|segment| (segment, ids)));
    }
    // Where two overlap, one was being rewritten as the other.
    found.sort_by_key(|(segment, _)| Reverse(segment.count));
    let mut adopted = IdSet::default();
    for (segment, ids) in found {
        let lane = lane_of(segment.ids.start);
        stores.resize_with(stores.len().max(lane + 1), SavedStore::default);
        let store = &mut stores[lane];
        let place = store.segments.partition_point(|other| other.ids.end <= segment.ids.start);
        if segment.ids.end <= store.segments.get(place).map_or(ids_of(lane).end, |next| next.ids.start) {
            store.end = store.end.max(segment.ids.end);
            store.segments.insert(place, segment);
            adopted.insert_all(&ids);
        }
    }
    Ok(adopted)
}

fn is_there(segment: &Segment, disk: &dyn Disk) -> bool {
    let opened = disk.open(&leveret_storage::segment::file_name(segment.number));
    !opened.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

impl Store {
    /// Shows `visit` all that can be read of `ids`, in order.
    pub fn read_all(&self, ids: &IdSet, disk: &dyn Disk, mut visit: impl FnMut(Run)) -> Result<(), Error> {
        for segment in self.segments.live() {
            let wanted = ids.within(segment.ids.clone()).collect::<IdList>().into();
            pick(disk, (segment.number, segment.size), &wanted, usize::MAX)?.into_iter().for_each(&mut visit);
        }
        self.resident.values().flat_map(|run| message::parts(run, ids.within(run.ids()))).for_each(visit);
        Ok(())
    }
}
