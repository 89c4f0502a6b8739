//! Work on segment files, which the engine asks for and another thread does.

use leveret_storage::segment::{self, Found, Wanted};
use leveret_storage::{Disk, Error};

use crate::id_set::IdSet;
use crate::ids::QueueId;
use crate::message::{self, Run};

/// All but `Load` must be done in order.
pub enum Job {
    Load {
        queue: QueueId,
        wanted: Wanted,
    },
    Append {
        queue: QueueId,
        segment: u64,
        size: u64,
        runs: Vec<Run>,
    },
    /// Copies `keep` out of the segment with the `old` number and size.
    Rewrite {
        queue: QueueId,
        segment: u64,
        old: (u64, u64),
        keep: IdSet,
    },
    /// Also measures the free space, so it is of use without any segment.
    Delete(Vec<u64>),
}

pub enum Done {
    Loaded {
        queue: QueueId,
        wanted: Wanted,
        found: Option<Found>,
    },
    /// `result` is the segment's new size.
    Written {
        queue: QueueId,
        segment: u64,
        result: Option<u64>,
    },
    Measured {
        free_bytes: u64,
    },
}

impl Job {
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Load { .. })
    }

    /// Fails only if a sync does. After other errors the engine tries again.
    pub fn run(self, disk: &dyn Disk, mut report: impl FnMut(Done)) -> Result<(), Error> {
        let written = match self {
            Self::Load { queue, wanted } => {
                report(Done::Loaded { queue, wanted, found: survive(segment::read(disk, wanted))? });
                return Ok(());
            }
            Self::Append { queue, segment, size, runs } => {
                Some((queue, segment, segment::append(disk, segment, size, &runs)))
            }
            Self::Rewrite { queue, segment, old, keep } => Some((queue, segment, rewrite(disk, segment, old, &keep))),
            Self::Delete(segments) => {
                for number in segments {
                    survive(segment::remove(disk, number).map_err(Error::Io))?;
                }
                None
            }
        };
        if let Some(free_bytes) = survive(disk.free_bytes().map_err(Error::Io))? {
            report(Done::Measured { free_bytes });
        }
        if let Some((queue, segment, result)) = written {
            report(Done::Written { queue, segment, result: survive(result)? });
        }
        Ok(())
    }
}

fn survive<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error @ Error::Sync(_)) => Err(error),
        // The disk alarm says so, once.
        Err(error) if error.is_disk_full() => Ok(None),
        Err(error) => {
            tracing::error!(%error, "cannot use a segment file");
            Ok(None)
        }
    }
}

fn rewrite(disk: &dyn Disk, new: u64, (number, size): (u64, u64), keep: &IdSet) -> Result<u64, Error> {
    let wanted = Wanted { number, size, offset: 0, from_id: 0, max_bytes: size as usize };
    let blocks = segment::read(disk, wanted)?.blocks;
    let kept: Vec<Run> = blocks.iter().flat_map(|run| message::parts(run, keep.within(run.ids()))).collect();
    segment::append(disk, new, 0, &kept)
}
