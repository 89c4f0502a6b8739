//! A processor that makes a file of each message.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use super::{BadPath, Conflict, Store, check_new_path, place, render_path, temporary_beside};
use crate::component::{Batch, Id, Message, Outcome, Processor};
use crate::compression::Compression;
use crate::expression::Template;

/// So many are written at once, so that their syncs share the disk's commits.
const TOGETHER: usize = 16;
const WINDOW: usize = 256;

pub struct Putter {
    pub store: Arc<dyn Store>,
    pub path: Template,
    pub compression: Compression,
    pub conflict: Conflict,
    /// Keeps its temporary names from those of other components.
    pub maker: Id,
}

/// A file that is whole, and has yet to get its name.
struct Staged {
    temporary: String,
    path: String,
}

impl Putter {
    fn path_of(&self, message: &Message) -> Result<String> {
        let path = render_path(&self.path, message)?;
        check_new_path(&path)?;
        Ok(path + self.compression.extension())
    }

    /// A message that comes again after a crash takes the same temporary name, and so clears up after itself.
    async fn stage(&self, message: &Message, path: Result<String>) -> Result<Staged> {
        let path = path?;
        let temporary = temporary_beside(&path, Id::at(path.as_bytes(), 0).child(self.maker, 0));
        let (compression, body) = (self.compression, message.body.clone());
        let body = match compression {
            Compression::None => body,
            _ => spawn_blocking(move || compression.compress(&body)).await??.into(),
        };
        let written = self.store.create(&temporary).await?.append(body).await;
        self.discard_on_error(&temporary, written).await?;
        Ok(Staged { temporary, path })
    }

    async fn publish(&self, staged: Result<Staged>) -> Result<Outcome> {
        let Staged { temporary, path } = staged?;
        let placed = place(&*self.store, &temporary, &path, self.conflict).await;
        Ok(Outcome::Sent(self.store.address(&self.discard_on_error(&temporary, placed).await?).into(), None))
    }

    async fn discard_on_error<T>(&self, temporary: &str, result: Result<T>) -> Result<T> {
        if result.is_err() {
            self.store.remove(temporary).await.ok();
        }
        result
    }
}

#[async_trait]
impl Processor for Putter {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let mut taken = HashSet::new();
        let named = batch.iter().take(TOGETHER).map(|message| (message, self.path_of(message)));
        let distinct = named.take_while(|(_, path)| path.as_ref().ok().is_none_or(|path| taken.insert(path.clone())));
        let staging = Vec::from_iter(distinct.map(|(message, path)| self.stage(message, path)));
        // In order, so that no file is made after one that has to be tried again.
        let mut all = join_all(staging).await.into_iter();
        while let Some(staged) = all.next() {
            match self.publish(staged).await {
                Ok(outcome) => outcomes.push(outcome),
                Err(error) if error.is::<BadPath>() => outcomes.push(Outcome::failure(&error)),
                Err(error) => {
                    for staged in all.flatten() {
                        self.store.remove(&staged.temporary).await.ok();
                    }
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn window(&self) -> usize {
        WINDOW
    }
}
