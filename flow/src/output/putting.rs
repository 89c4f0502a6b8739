//! A processor that makes a file of each message.

use std::collections::HashSet;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use super::joining::{Joiner, Part};
use super::ledger::Keeper;
use crate::component::{Batch, Id, Message, Outcome, Processor};
use crate::compression::Compression;
use crate::expression::Template;
use crate::store::{BadPath, Conflict, Draft, Store, check_new_path, place, render_path, temporary_beside};

/// So many are written at once, so that they share the disk's commits or the way to the server.
const TOGETHER: usize = 16;
const WINDOW: usize = 256;

pub struct Putter<K> {
    pub joiner: Joiner<K>,
    pub joins: bool,
    pub path: Template,
    pub compression: Compression,
    pub conflict: Conflict,
    /// Keeps its temporary names from those of other components.
    pub maker: Id,
}

/// A file that is whole, and whether it has its name already.
type Staged = (Draft, bool);

impl<K: Keeper> Putter<K> {
    fn store(&self) -> &dyn Store {
        &*self.joiner.ledger.store
    }

    fn part_of(&self, message: &Message) -> Option<Part> {
        Part::of(message).filter(|_| self.joins)
    }

    fn path_of(&self, message: &Message) -> Result<String> {
        let path = render_path(&self.path, message)?;
        check_new_path(&path).and_then(|()| self.store().check_path(&path))?;
        Ok(path + self.compression.extension())
    }

    async fn content_of(&self, message: &Message) -> Result<Bytes> {
        let (compression, body) = (self.compression, message.body.clone());
        Ok(match compression {
            Compression::None => body,
            _ => spawn_blocking(move || compression.compress(&body)).await??.into(),
        })
    }

    async fn join(&mut self, part: Part, message: &Message) -> Result<String> {
        let (path, content) = (self.path_of(message)?, self.content_of(message).await?);
        self.joiner.add(part, path, content, self.conflict).await
    }

    /// A message that comes again after a crash takes the same temporary name, and so clears up after itself.
    async fn stage(&self, message: &Message, path: Result<String>) -> Result<Staged> {
        let (path, content) = (path?, self.content_of(message).await?);
        let mut draft = Draft::new(temporary_beside(&path, Id::at(path.as_bytes(), 0).child(self.maker, 0)), path);
        let finished = self.store().finish(&mut draft, content, self.conflict == Conflict::Replace).await;
        self.discard_on_error(&draft, finished).await.map(|has_name| (draft, has_name))
    }

    async fn publish(&self, (draft, has_name): Staged) -> Result<String> {
        if has_name {
            return Ok(draft.path);
        }
        let placed = place(self.store(), &draft.temporary, &draft.path, self.conflict).await;
        self.discard_on_error(&draft, placed).await
    }

    async fn discard_on_error<T>(&self, draft: &Draft, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.store().discard(draft).await.ok();
        }
        result
    }

    /// An error is trouble.
    fn outcome(&self, written: Result<String>) -> Result<Outcome> {
        match written {
            Err(error) if error.is::<BadPath>() => Ok(Outcome::failure(&error)),
            written => Ok(Outcome::Sent(self.store().address(&written?).into(), None)),
        }
    }
}

#[async_trait]
impl<K: Keeper> Processor for Putter<K> {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        if let Some((part, message)) = batch.first().and_then(|first| Some((self.part_of(first)?, first))) {
            let written = self.join(part, message).await;
            return self.outcome(written).map(|outcome| outcomes.push(outcome));
        }
        let (mut taken, mut trouble) = (HashSet::new(), Ok(()));
        let whole = batch.iter().take(TOGETHER).take_while(|message| self.part_of(message).is_none());
        let named = whole.map(|message| (message, self.path_of(message)));
        let distinct = named.take_while(|(_, path)| path.as_ref().ok().is_none_or(|path| taken.insert(path.clone())));
        let staging = Vec::from_iter(distinct.map(|(message, path)| self.stage(message, path)));
        for staged in join_all(staging).await {
            let written = match staged {
                // No file gets its name after one that has to be tried again.
                Ok((draft, false)) if trouble.is_err() => {
                    self.store().discard(&draft).await.ok();
                    outcomes.push(Outcome::Again);
                    continue;
                }
                Ok(staged) => self.publish(staged).await,
                Err(error) => Err(error),
            };
            let outcome = self.outcome(written).map(|outcome| outcomes.push(outcome));
            trouble = trouble.and(outcome.inspect_err(|_| outcomes.push(Outcome::Again)));
        }
        trouble
    }

    fn window(&self) -> usize {
        WINDOW
    }
}
