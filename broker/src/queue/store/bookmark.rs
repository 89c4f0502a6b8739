//! A place at which a store is being read in order.

use std::ops::Range;

use leveret_cluster::raft::Millis;

use super::cache::{Cache, KEPT_FOR};
use super::{Reader, Store};
use crate::message::{self, Run};

#[derive(Default)]
pub struct Bookmark {
    pub cache: Cache,
    pub cursor: Cursor,
}

impl Store {
    pub(super) fn caches(&mut self) -> impl Iterator<Item = &mut Cache> {
        [&mut self.bookmark].into_iter().chain(self.bookmarks.values_mut()).map(|bookmark| &mut bookmark.cache)
    }

    pub fn drop_bookmark(&mut self, reader: Reader) {
        self.bookmarks.remove(&reader);
    }

    /// Returns when to call again.
    pub(super) fn expire_bookmarks(&mut self, now: Millis) -> Option<Millis> {
        let expire_at = self.caches().filter_map(|cache| cache.expire(now)).min();
        self.bookmarks.retain(|_, it| !it.cache.is_empty() || now < it.cache.used_at + KEPT_FOR);
        expire_at
    }
}

/// Where the last cut ended, so that taking a run apart message by message walks over it once.
#[derive(Default)]
pub struct Cursor {
    run_first: u64,
    id: u64,
    offset: usize,
}

impl Cursor {
    pub fn cut(&mut self, run: &Run, mut ids: Range<u64>, (max_count, max_bytes): (u64, usize)) -> Run {
        if run.is_gap() {
            return Run { first: ids.start, count: (ids.end.min(run.end()) - ids.start) as u32, ..run.clone() };
        }
        ids.end = ids.end.min(ids.start.saturating_add(max_count));
        if self.run_first != run.first || self.id > ids.start {
            *self = Self { run_first: run.first, id: run.first, offset: 0 };
        }
        let (_, start) = message::skip(&run.bytes, self.offset, ids.start - self.id, usize::MAX);
        let (count, end) = if ids.end >= run.end() && run.bytes.len() - start <= max_bytes {
            (run.end() - ids.start, run.bytes.len())
        } else {
            message::skip(&run.bytes, start, ids.end - ids.start, max_bytes.max(1))
        };
        (self.id, self.offset) = (ids.start + count, end);
        Run { first: ids.start, count: count as u32, time: run.time, bytes: run.bytes.slice(start..end) }
    }
}
