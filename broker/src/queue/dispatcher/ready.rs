//! The messages that can be delivered, and under a limit in bytes their weight.
//!
//! No size is stored for any message. Each is weighed by reading it when it becomes ready, which is nearly always while it
//! is still in memory; a new leader reads the backlog once.

use std::ops::Range;

use crate::id_set::IdSet;
use crate::message::{self, Run};

#[derive(Default)]
pub struct Ready {
    ids: IdSet,
    scale: Option<Box<Scale>>,
}

struct Scale {
    unweighed: IdSet,
    /// The bodies of the rest.
    bytes: u64,
}

impl Ready {
    pub fn ids(&self) -> &IdSet {
        &self.ids
    }

    pub fn set_weighing(&mut self, is_on: bool) {
        if is_on != self.scale.is_some() {
            self.scale = is_on.then(|| Box::new(Scale { unweighed: self.ids.clone(), bytes: 0 }));
        }
    }

    /// `None` unless they are being weighed. It is too low while any are [unweighed](Self::unweighed).
    pub fn bytes(&self) -> Option<u64> {
        self.scale.as_ref().map(|scale| scale.bytes)
    }

    pub fn unweighed(&self) -> Option<&IdSet> {
        self.scale.as_ref().map(|scale| &scale.unweighed).filter(|ids| !ids.is_empty())
    }

    pub fn weigh(&mut self, run: &Run) {
        if let Some(scale) = &mut self.scale {
            scale.unweighed.remove(run.ids());
            scale.bytes += message::body_bytes(&run.bytes);
        }
    }

    pub fn insert(&mut self, ids: Range<u64>) {
        if let Some(scale) = &mut self.scale {
            scale.unweighed.insert(ids.clone());
        }
        self.ids.insert(ids);
    }

    /// All of the run must be ready.
    pub fn take_run(&mut self, run: &Run) {
        self.ids.remove(run.ids());
        if let Some(scale) = &mut self.scale {
            let unweighed: u64 =
                message::parts(run, scale.unweighed.within(run.ids())).map(|it| message::body_bytes(&it.bytes)).sum();
            scale.bytes -= message::body_bytes(&run.bytes) - unweighed;
            scale.unweighed.remove(run.ids());
        }
    }

    /// Without their bytes at hand, all that stays must be weighed again.
    pub fn take(&mut self, ids: Range<u64>, mut taken: impl FnMut(Range<u64>)) {
        let mut weighed = 0;
        self.ids.take(ids, |part| {
            if let Some(scale) = &mut self.scale {
                let before = scale.unweighed.count();
                scale.unweighed.remove(part.clone());
                weighed += part.end - part.start - (before - scale.unweighed.count());
            }
            taken(part);
        });
        if weighed > 0 {
            self.scale = None;
            self.set_weighing(true);
        }
    }
}
