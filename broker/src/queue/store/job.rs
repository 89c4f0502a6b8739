//! Work on segment files, which the engine asks for and another thread does.

use std::ops::{ControlFlow, Range};

use bytes::Bytes;
use leveret_cluster::raft::Millis;
use leveret_storage::segment::{self, Found, Mark, Wanted};
use leveret_storage::{Codec, Disk, Error};
use serde::{Deserialize, Serialize};

use super::sweep::{Chore, Outcome};
use crate::id_set::{IdList, IdSet};
use crate::ids::QueueId;
use crate::message::{self, Run};

/// How much of a segment is in memory at once while messages are picked out of it.
const PICKED_FROM: usize = 512 << 10;

/// All that are neither reads nor cleaning must be done in order. A pair names a segment by its number and its size.
pub enum Job {
    Load {
        queue: QueueId,
        wanted: Wanted,
    },
    /// Finds the first id that is as late as `from_time`.
    Seek {
        queue: QueueId,
        wanted: Wanted,
    },
    /// Copies `ids` out of a segment, or as many as fit.
    Gather {
        queue: QueueId,
        segment: (u64, u64),
        ids: IdList,
        max_bytes: usize,
    },
    Append {
        queue: QueueId,
        segment: u64,
        size: u64,
        runs: Vec<Run>,
        codec: Option<Codec>,
    },
    Rewrite {
        queue: QueueId,
        segment: u64,
        old: (u64, u64),
        keep: IdSet,
        patch: Vec<Run>,
        codec: Option<Codec>,
    },
    /// Finds out which ids a segment can still give. `ids` are those that it spans.
    Verify {
        queue: QueueId,
        segment: (u64, u64),
        ids: Range<u64>,
    },
    Clean(Box<Chore>),
    /// Also measures the free space, so it is of use without any segment.
    Delete(Vec<u64>),
}

pub enum Done {
    Loaded { queue: QueueId, wanted: Wanted, found: Option<Found> },
    Gathered { queue: QueueId, asked: IdList, runs: Vec<Run> },
    Written { queue: QueueId, segment: u64, result: Option<Written> },
    Verified { queue: QueueId, segment: u64, ids: Range<u64>, found: IdList },
    Sought { queue: QueueId, wanted: Wanted, found: Option<u64> },
    Cleaned { queue: QueueId, chore: Box<Chore>, outcome: Option<Outcome> },
    Measured { free_bytes: u64 },
}

pub struct Written {
    /// Of the whole segment.
    pub size: u64,
    /// Of the messages just written.
    pub weight: Weight,
    /// Only a stream is read from anywhere but its front.
    pub marks: Vec<Mark>,
}

/// What some runs come to, without their gaps and without compression.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Weight {
    pub records: u64,
    pub raw_bytes: u64,
    pub body_bytes: u64,
    pub last_time: Millis,
}

impl Weight {
    pub fn of(runs: &[Run]) -> Self {
        let weigh = |run: &Run| Self {
            records: if run.is_gap() { 0 } else { run.count.into() },
            raw_bytes: run.bytes.len() as u64,
            body_bytes: message::body_bytes(&run.bytes),
            last_time: run.time,
        };
        runs.iter().map(weigh).fold(Self::default(), Self::plus)
    }

    pub fn plus(self, more: Self) -> Self {
        Self {
            records: self.records + more.records,
            raw_bytes: self.raw_bytes + more.raw_bytes,
            body_bytes: self.body_bytes + more.body_bytes,
            last_time: self.last_time.max(more.last_time),
        }
    }
}

impl Job {
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Load { .. } | Self::Seek { .. } | Self::Gather { .. })
    }

    /// Fails only if a sync does. After other errors the engine tries again.
    pub fn run(self, disk: &dyn Disk, mut report: impl FnMut(Done)) -> Result<(), Error> {
        let written = match self {
            Self::Load { queue, wanted } => {
                report(Done::Loaded { queue, wanted, found: survive(segment::read(disk, wanted))? });
                return Ok(());
            }
            Self::Seek { queue, wanted } => {
                let found = survive(segment::read(disk, wanted))?.and_then(|it| Some(it.blocks.first()?.first));
                report(Done::Sought { queue, wanted, found });
                return Ok(());
            }
            Self::Clean(mut chore) => {
                let outcome = survive(chore.run(disk))?;
                report(Done::Cleaned { queue: chore.queue, chore, outcome });
                return Ok(());
            }
            Self::Gather { queue, segment, ids, max_bytes } => {
                let runs = survive(pick(disk, segment, &ids.clone().into(), max_bytes))?.unwrap_or_default();
                report(Done::Gathered { queue, asked: ids, runs });
                return Ok(());
            }
            Self::Append { queue, segment, size, runs, codec } => {
                Some((queue, segment, append(disk, queue, (segment, size), &runs, codec)))
            }
            Self::Rewrite { queue, segment, old, keep, patch, codec } => {
                let written = pick(disk, old, &keep, usize::MAX).and_then(|mut runs| {
                    runs.extend(patch);
                    runs.sort_by_key(|run| run.first);
                    append(disk, queue, (segment, 0), &runs, codec)
                });
                Some((queue, segment, written))
            }
            Self::Verify { queue, segment, ids } => {
                if let Some(runs) = survive(pick(disk, segment, &IdList::from(ids.clone()).into(), usize::MAX))? {
                    report(Done::Verified {
                        queue,
                        segment: segment.0,
                        ids,
                        found: runs.iter().map(Run::ids).collect(),
                    });
                }
                return Ok(());
            }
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

pub(super) fn append(
    disk: &dyn Disk,
    queue: QueueId,
    (number, size): (u64, u64),
    runs: &[Run],
    codec: Option<Codec>,
) -> Result<Written, Error> {
    let (size, marks) = segment::append(disk, queue.log(), number, size, runs, codec)?;
    Ok(Written { size, weight: Weight::of(runs), marks: codec.map(|_| marks).unwrap_or_default() })
}

/// Shows `visit` what a segment has of `ids`, in order.
pub(super) fn scan(
    disk: &dyn Disk,
    segment: (u64, u64),
    ids: &IdSet,
    mut visit: impl FnMut(Run) -> ControlFlow<()>,
) -> Result<(), Error> {
    let mut wanted = Wanted::start_of(segment, PICKED_FROM);
    while let Some(next) = ids.within(wanted.from_id..u64::MAX).next() {
        wanted.from_id = next.start;
        let Found { blocks, next_offset } = segment::read(disk, wanted)?;
        let Some(last) = blocks.last() else { break };
        if blocks.iter().flat_map(|run| message::parts(run, ids.within(run.ids()))).try_for_each(&mut visit).is_break()
        {
            break;
        }
        (wanted.offset, wanted.from_id) = (next_offset, last.end());
    }
    Ok(())
}

/// Copies, so that each message holds only its own bytes in memory.
pub(super) fn pick(disk: &dyn Disk, segment: (u64, u64), ids: &IdSet, mut room: usize) -> Result<Vec<Run>, Error> {
    let mut picked = Vec::new();
    scan(disk, segment, ids, |run| {
        let Some(left) = room.checked_sub(run.bytes.len()) else { return ControlFlow::Break(()) };
        room = left;
        picked.push(Run { bytes: Bytes::copy_from_slice(&run.bytes), ..run });
        ControlFlow::Continue(())
    })?;
    Ok(picked)
}
