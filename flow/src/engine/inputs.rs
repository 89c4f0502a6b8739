//! Several sources as one, which takes from them in turn.

use std::task::Poll;

use anyhow::Result;
use async_trait::async_trait;

use super::pump::Source;
use crate::message::{Id, Message};

pub struct Merged {
    sources: Vec<Box<dyn Source>>,
    /// Whose turn it is.
    first: usize,
}

impl Merged {
    /// Each message's `input` is its source's place among them.
    pub fn of(sources: Vec<Box<dyn Source>>) -> Box<dyn Source> {
        match <[_; 1]>::try_from(sources) {
            Ok([only]) => only,
            Err(sources) => Box::new(Self { sources, first: 0 }),
        }
    }
}

#[async_trait]
impl Source for Merged {
    async fn next(&mut self) -> Result<Vec<Message>> {
        let mut nexts = Vec::from_iter(self.sources.iter_mut().map(|source| source.next()).enumerate());
        nexts.rotate_left(self.first);
        let first_ready = std::future::poll_fn(|context| {
            let mut polled = nexts.iter_mut().map(|(place, next)| next.as_mut().poll(context).map(|it| (*place, it)));
            polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        let (place, batch) = first_ready.await;
        self.first = (place + 1) % nexts.len();
        let mut batch = batch?;
        batch.iter_mut().for_each(|message| message.input = place as u16);
        Ok(batch)
    }

    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        for run in messages.chunk_by(|one, next| one.input == next.input) {
            self.sources[usize::from(run[0].input)].acknowledge(run).await?;
        }
        Ok(())
    }

    async fn close(&mut self) {
        for source in &mut self.sources {
            source.close().await;
        }
    }

    fn names(&self) -> Vec<Option<Id>> {
        self.sources.iter().flat_map(|source| source.names()).collect()
    }
}
