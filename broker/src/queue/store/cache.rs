//! The few chunks of its segments that a queue has read, and reading ahead.

use std::collections::VecDeque;
use std::ops::Range;

use leveret_cluster::raft::Millis;
use leveret_storage::segment::{Found, Wanted};

use super::Job;
use super::segments::Segments;
use crate::engine::Context;
use crate::ids::QueueId;
use crate::message::Run;

/// The head of the queue and a follower's place, each with the chunk after it.
const MOST_CHUNKS: usize = 4;
pub const KEPT_FOR: Millis = 1000;
const RETRY_AFTER: Millis = 500;

struct Chunk {
    segment: u64,
    /// An id in this range that is in none of the runs is not in the file.
    covers: Range<u64>,
    runs: Vec<Run>,
    next_offset: u64,
    has_read_ahead: bool,
}

#[derive(Default)]
pub struct Cache {
    /// The one used last comes first.
    chunks: VecDeque<Chunk>,
    /// The segment that is being read and from which id, and where its ids ended then.
    loading: Option<((u64, u64), u64)>,
    /// Of one reader of a stream, who never looks back: with how many others it shares the memory.
    pub shared_by: Option<usize>,
    pub used_at: Millis,
    retry_at: Option<Millis>,
}

impl Cache {
    /// The run with `id`, or else the next id that the files may have. `None` while it is being read.
    pub fn find(
        &mut self,
        queue: QueueId,
        id: u64,
        segments: &Segments,
        context: &mut Context,
    ) -> Option<Result<&Run, u64>> {
        self.used_at = context.host.now;
        let Some(index) = self.chunks.iter().position(|chunk| chunk.covers.contains(&id)) else {
            self.load(queue, id, segments, context);
            return None;
        };
        let mut chunk = self.chunks.remove(index)?;
        let next = chunk.covers.end;
        let reads_ahead = !chunk.has_read_ahead && self.loading.is_none();
        chunk.has_read_ahead |= reads_ahead;
        if self.shared_by.is_some() {
            self.chunks.retain(|other| other.covers.end > id);
        }
        self.chunks.push_front(chunk);
        if reads_ahead && !self.covers(next) {
            self.load(queue, next, segments, context);
        }
        let runs = &self.chunks[0].runs;
        Some(match runs.get(runs.partition_point(|run| run.end() <= id)) {
            Some(run) if run.first <= id => Ok(run),
            later => Err(later.map_or(next, |run| run.first)),
        })
    }

    pub fn covers(&self, id: u64) -> bool {
        self.chunks.iter().any(|chunk| chunk.covers.contains(&id))
    }

    fn load(&mut self, queue: QueueId, from_id: u64, segments: &Segments, context: &mut Context) {
        let (Some(segment), None, None) = (segments.at_or_after(from_id), self.loading, self.retry_at) else { return };
        let before = self.chunks.iter().filter(|chunk| chunk.segment == segment.number && chunk.covers.end <= from_id);
        let offset =
            before.map(|chunk| chunk.next_offset).fold(segment.offset_while(|mark| mark.first <= from_id), u64::max);
        let max_bytes = context.chunk_bytes / (1 + self.shared_by.unwrap_or(0) / 16).min(16);
        let wanted = Wanted { offset, from_id, ..Wanted::start_of((segment.number, segment.size), max_bytes) };
        self.loading = Some(((segment.number, from_id), segment.ids.end));
        context.out.jobs.push(Job::Load { queue, wanted });
    }

    pub fn awaits(&self, wanted: Wanted) -> bool {
        self.loading.is_some_and(|(asked, _)| asked == (wanted.number, wanted.from_id))
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.loading.is_none() && self.retry_at.is_none()
    }

    pub fn on_loaded(&mut self, wanted: Wanted, found: Option<Found>, now: Millis) {
        let Some(((segment, _), segment_end)) = self.loading.take() else { return };
        let Some(Found { blocks: runs, next_offset }) = found else {
            self.retry_at = Some(now + RETRY_AFTER);
            return;
        };
        let start = runs.first().map_or(wanted.from_id, |run| run.first.min(wanted.from_id));
        let covers = start..runs.last().map_or(segment_end, Run::end);
        self.chunks.truncate(MOST_CHUNKS - 1);
        self.chunks.push_front(Chunk { segment, covers, runs, next_offset, has_read_ahead: false });
    }

    pub fn on_superseded(&mut self) {
        self.loading = None;
    }

    pub fn expire(&mut self, now: Millis) -> Option<Millis> {
        self.retry_at.take_if(|due| *due <= now);
        if self.chunks.is_empty() {
            return self.retry_at;
        }
        if self.used_at + KEPT_FOR <= now {
            self.chunks = VecDeque::new();
            return self.retry_at;
        }
        self.retry_at.or(Some(self.used_at + KEPT_FOR))
    }
}
