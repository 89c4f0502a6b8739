//! A processor that fetches the file that each message names.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Error, Result, bail, ensure};
use async_trait::async_trait;
use tokio::runtime::Handle;

use super::fetching::Cursor;
use super::{After, BATCH_BYTES, BadPath, FILE_MODIFIED, FILE_PATH, FILE_SIZE, Fetching, check_path, render_path};
use crate::component::{Batch, Context, Level, Message, Outcome, Processor, SUCCESS};
use crate::expression::Template;

const WINDOW: usize = 256;

pub struct Fetcher {
    fetching: Arc<Fetching>,
    path: Template,
    context: Context,
    /// To be disposed of after the confirm.
    fetched: Vec<Cursor>,
    /// What ended a split early.
    trouble: Arc<Mutex<Option<Error>>>,
}

impl Fetcher {
    pub fn new(fetching: Fetching, path: Template, context: Context) -> Self {
        Self { fetching: fetching.into(), path, context, fetched: Vec::new(), trouble: Arc::default() }
    }

    async fn fetch(&self, message: &Message) -> Result<(Cursor, Outcome)> {
        let path = render_path(&self.path, message)?;
        check_path(&path).and_then(|()| self.fetching.store.check_path(&path))?;
        let address = self.fetching.store.address(&path);
        let version = self.fetching.store.version(&path).await?;
        let mut cursor = Cursor::new(path, version.with_context(|| BadPath(format!("there is no file {address:?}")))?);
        // A listing has seen it settle, if the message tells of this very version.
        let told = Message::new("").with_headers(&self.fetching.describe(&cursor));
        let is_listed =
            [FILE_PATH, FILE_SIZE, FILE_MODIFIED].iter().all(|name| message.header(name) == told.header(name));
        let is_vouched_for = is_listed && !self.fetching.store.habits().is_local;
        let wait = if is_vouched_for { Duration::ZERO } else { self.fetching.time_to_settle(cursor.version) };
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
            let has_settled = self.fetching.store.version(&cursor.path).await? == Some(cursor.version);
            ensure!(has_settled, BadPath(format!("{address:?} is still being written")));
        }
        if let Some(refusal) = self.fetching.refusal(&cursor) {
            bail!(BadPath(refusal));
        }
        let first = self.fetching.next(&mut cursor, message).await?;
        // The engine would send a result with too many headers to `failure` without its body, and the file would go.
        let has_room = first.properties.len() <= self.context.queues.broker.house_rules().frame_max as usize / 2;
        let refusal = || BadPath(format!("{address:?} stays, because the message's headers fill half a frame"));
        ensure!(has_room || self.fetching.after != After::Delete, refusal());
        if !self.fetching.is_split(cursor.version) {
            return Ok((cursor, Outcome::Fetch(SUCCESS, first, address.into())));
        }
        let (fetching, trouble, runtime) = (self.fetching.clone(), self.trouble.clone(), Handle::current());
        let (mut reading, model) = (cursor.clone(), message.clone());
        let rest = std::iter::from_fn(move || {
            let part = (!reading.is_at_end()).then(|| runtime.block_on(fetching.next(&mut reading, &model)))?;
            part.map_err(|error| *trouble.lock().unwrap_or_else(PoisonError::into_inner) = Some(error)).ok()
        });
        let parts = std::iter::once(first).chain(rest.fuse()).map(|part| (SUCCESS, part));
        Ok((cursor, Outcome::Fork(Box::new(parts))))
    }
}

fn is_denied(error: &Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

#[async_trait]
impl Processor for Fetcher {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let mut bytes = 0;
        for message in batch.iter() {
            match self.fetch(message).await {
                Ok((cursor, outcome)) => {
                    bytes += cursor.version.size;
                    self.fetched.push(cursor);
                    outcomes.push(outcome);
                }
                Err(error) if error.is::<BadPath>() || is_denied(&error) => outcomes.push(Outcome::failure(&error)),
                Err(error) => return Err(error),
            }
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        Ok(())
    }

    fn window(&self) -> usize {
        WINDOW
    }

    /// An error here keeps the inputs from being acknowledged.
    async fn confirmed(&mut self) -> Result<()> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)?;
        for cursor in std::mem::take(&mut self.fetched) {
            // Fetching it again would only repeat its messages.
            if let Err(error) = self.fetching.dispose(&cursor).await {
                self.context.bulletin_with_content(Level::Warning, &format!("a fetched file stays: {error:#}"));
            }
        }
        Ok(())
    }
}
