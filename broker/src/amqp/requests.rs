//! What a connection has to tell the engine at the end of this wake-up, publishes apart.

use std::ops::Range;

use crate::engine::api::{Request, Settlement};
use crate::ids::QueueId;

#[derive(Default)]
pub struct Requests(Vec<Request>);

impl Requests {
    pub fn push(&mut self, request: Request) {
        self.0.push(request);
    }

    /// Joins the request before it where it can, so that a read full of acknowledgements becomes one range.
    #[inline]
    pub fn settle(&mut self, queue: QueueId, consumer: Option<u64>, how: Settlement, ids: Range<u64>) {
        match self.0.last_mut() {
            Some(Request::Settle { queue: last, consumer: whose, how: same, ids: list })
                if (*last, *whose, *same) == (queue, consumer, how) =>
            {
                list.push(ids)
            }
            _ => self.0.push(Request::Settle { queue, consumer, how, ids: ids.into() }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.0)
    }
}
