//! A source that lists a store again and again, and gives each version of each file once.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::fetching::Cursor;
use super::listing::Listing;
use super::{After, BATCH_BYTES, Fetching, Selection, Version};
use crate::component::{Context, Feed, Id, Level, Message, State};

const USUAL_INTERVAL: Duration = Duration::from_secs(1);
const BATCH_FILES: usize = 256;
/// For one listing.
const MOST_BULLETINS: u64 = 5;

pub struct Watching {
    pub fetching: Fetching,
    pub selection: Selection,

    /// Else a message only tells of its file.
    pub fetches: bool,
}

/// What has been confirmed of a file.
#[derive(Clone, Serialize, Deserialize)]
enum Progress {
    Listed(Cursor),
    Read(Cursor),
    Refused(Cursor),
}

impl Progress {
    fn cursor(&self) -> &Cursor {
        let (Self::Listed(cursor) | Self::Read(cursor) | Self::Refused(cursor)) = self;
        cursor
    }
}

struct Watcher {
    rules: Watching,
    context: Context,
    feed: Feed,
    state: State,
    /// By address, so that another directory's files do not pass for these.
    known: HashMap<String, Progress>,
    /// Files that were too young, and since when they have had that version.
    young: HashMap<String, (Version, Instant)>,
    batch: Vec<(Message, Progress)>,
    /// In this listing.
    problems: u64,
}

pub async fn watch(rules: Watching, context: Context, feed: Feed) -> Result<()> {
    let (state, mut ticker) = (context.state().await?, context.ticker(USUAL_INTERVAL));
    let decode = |(key, value): (Bytes, Bytes)| Ok((str::from_utf8(&key)?.to_owned(), postcard::from_bytes(&value)?));
    let known =
        state.load().await?.into_iter().map(decode).collect::<Result<_>>().context("a stored listing is damaged")?;
    let mut watcher =
        Watcher { rules, context, feed, state, known, young: HashMap::new(), batch: Vec::new(), problems: 0 };
    while watcher.feed.unless_stopped(ticker.tick()).await.is_some() && !watcher.feed.is_stopped() {
        watcher.list().await?;
    }
    Ok(())
}

impl Watcher {
    async fn list(&mut self) -> Result<()> {
        let (store, mut listing, mut seen) = (self.rules.fetching.store.clone(), Listing::new(), HashSet::new());
        self.problems = 0;
        while let Some(page) = listing.next(&*store, &self.rules.selection).await? {
            for (path, version) in page {
                tokio::task::coop::consume_budget().await;
                if self.feed.is_stopped() {
                    return Ok(());
                }
                let address = store.address(&path);
                match version {
                    Ok(version) => self.take(&address, Cursor::new(path, version)).await?,
                    Err(problem) => self.complain(&problem),
                }
                seen.insert(address);
            }
            self.flush().await?;
        }
        self.young.retain(|address, _| seen.contains(address));
        self.context.gauge("waiting_files", self.young.len() as u64);
        self.context.gauge("unreadable_paths", self.problems);
        let unlisted = Vec::from_iter(listing.left_out.iter().map(|directory| store.address(directory) + "/"));
        let unseen = self.known.keys().filter(|address| !seen.contains(*address));
        let gone = unseen.filter(|address| !unlisted.iter().any(|directory| address.starts_with(directory.as_str())));
        self.remember(gone.map(|address| (address.clone(), None)).collect()).await
    }

    async fn take(&mut self, address: &str, fresh: Cursor) -> Result<()> {
        let refusal = self.rules.fetching.refusal(&fresh).filter(|_| self.rules.fetches);
        let mut cursor = match self.known.get(address).filter(|known| known.cursor().version == fresh.version) {
            Some(Progress::Read(cursor)) if cursor.is_at_end() => {
                let is_gone = self.dispose(&fresh).await;
                return self.remember(Vec::from_iter(is_gone.then(|| (address.to_owned(), None)))).await;
            }
            Some(Progress::Listed(_)) if !self.rules.fetches => return Ok(()),
            Some(Progress::Refused(_)) if refusal.is_some() => return Ok(()),
            Some(Progress::Read(cursor)) => cursor.clone(),
            _ => fresh,
        };
        if !self.has_settled(address, cursor.version) {
            return Ok(());
        }
        let name = postcard::to_stdvec(&(self.context.node(), address, cursor.version))?;
        let model = Message { origin: Some(address.into()), ..Message::new("") };
        if refusal.is_some() || !self.rules.fetches {
            // Its id is not that of any part.
            let notice = model.with_headers(self.rules.fetching.describe(&cursor).id(Id::at(&name, u64::MAX)));
            return match refusal {
                Some(reason) => self.push(notice.failed(&reason), Progress::Refused(cursor)).await,
                None => self.push(notice, Progress::Listed(cursor)).await,
            };
        }
        while !cursor.is_at_end() && !self.feed.is_stopped() {
            let model = model.with_id(Id::at(&name, cursor.offset));
            match self.rules.fetching.next(&mut cursor, &model).await {
                Ok(message) => self.push(message, Progress::Read(cursor.clone())).await?,
                Err(problem) => {
                    self.complain(&problem);
                    break;
                }
            }
        }
        Ok(())
    }

    /// By its own time, or by this machine's clock, since the store's may be ahead.
    fn has_settled(&mut self, address: &str, version: Version) -> bool {
        let since =
            self.young.remove(address).filter(|(seen, _)| *seen == version).map_or_else(Instant::now, |it| it.1);
        let has_settled =
            version.modified.elapsed().unwrap_or_default().max(since.elapsed()) >= self.rules.fetching.min_age;
        if !has_settled {
            self.young.insert(address.to_owned(), (version, since));
        }
        has_settled
    }

    async fn push(&mut self, message: Message, progress: Progress) -> Result<()> {
        self.batch.push((message, progress));
        let bytes: usize = self.batch.iter().map(|(message, _)| message.size()).sum();
        if self.batch.len() >= BATCH_FILES || bytes as u64 >= BATCH_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<()> {
        let (messages, steps): (Vec<_>, Vec<_>) = std::mem::take(&mut self.batch).into_iter().unzip();
        let (confirmed, mut changes) = (self.feed.send(messages).await, Vec::new());
        for progress in steps.into_iter().take(confirmed) {
            // A file that is gone is forgotten at once, since the next of its name may have the same size and time.
            let is_gone = matches!(&progress, Progress::Read(cursor) if cursor.is_at_end())
                && !self.feed.is_stopped()
                && self.dispose(progress.cursor()).await;
            changes.push((self.rules.fetching.store.address(&progress.cursor().path), (!is_gone).then_some(progress)));
        }
        self.remember(changes).await
    }

    /// Whether there is no more need to remember it.
    async fn dispose(&mut self, cursor: &Cursor) -> bool {
        let disposed = self.rules.fetching.dispose(cursor).await;
        disposed.map_err(|problem| self.complain(&problem)).is_ok() && self.rules.fetching.after != After::Keep
    }

    async fn remember(&mut self, changes: Vec<(String, Option<Progress>)>) -> Result<()> {
        let mut encoded = Vec::new();
        for (address, progress) in changes {
            let value = progress.as_ref().map(postcard::to_stdvec).transpose()?;
            let old = match progress {
                Some(progress) => self.known.insert(address.clone(), progress),
                None => self.known.remove(&address),
            };
            if value.is_some() || old.is_some() {
                encoded.push((address.into(), value.map(Bytes::from)));
            }
        }
        self.state.save(encoded).await
    }

    fn complain(&mut self, problem: &Error) {
        self.problems += 1;
        if self.problems <= MOST_BULLETINS {
            self.context.bulletin(Level::Warning, &format!("{problem:#}"));
        }
    }
}
