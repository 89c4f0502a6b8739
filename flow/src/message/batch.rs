//! Messages that travel together.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::Message;

/// A slice of messages that is cheap to clone, and so to take to another thread.
#[derive(Clone, Default)]
pub struct Batch {
    all: Arc<Vec<Message>>,
    places: Range<usize>,
}

impl Batch {
    pub fn skip(&self, count: usize) -> Self {
        Self { all: self.all.clone(), places: self.places.start + count.min(self.len())..self.places.end }
    }

    pub fn up_to(&self, count: usize) -> Self {
        Self { all: self.all.clone(), places: self.places.start..self.places.start + count.min(self.len()) }
    }
}

impl From<Vec<Message>> for Batch {
    fn from(messages: Vec<Message>) -> Self {
        Self { places: 0..messages.len(), all: Arc::new(messages) }
    }
}

impl Deref for Batch {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.all[self.places.clone()]
    }
}
