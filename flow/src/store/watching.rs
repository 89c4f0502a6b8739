//! A source that lists a store again and again, and gives each version of each file once.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::fetching::Cursor;
use super::listing::Listing;
use super::{After, BATCH_BYTES, Fetching, Selection, Version};
use crate::component::{Context, Feed, Id, Level, Message, Receipt, State};
use crate::net::Unreachable;

const LOCAL_INTERVAL: Duration = Duration::from_secs(1);
const REMOTE_INTERVAL: Duration = Duration::from_secs(10);
/// So many files are read or removed at once.
const TOGETHER: usize = 16;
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
    /// To be read together.
    wanted: Vec<Cursor>,
    batch: Vec<(Message, Progress)>,
    /// The batch that is being confirmed while the next is read.
    sent: Option<(Receipt, Vec<Progress>)>,
    /// In this listing.
    problems: u64,
}

pub async fn watch(rules: Watching, context: Context, feed: Feed) -> Result<()> {
    let interval = if rules.fetching.store.habits().is_local { LOCAL_INTERVAL } else { REMOTE_INTERVAL };
    let (state, mut ticker) = (context.state().await?, context.ticker(interval));
    let decode = |(key, value): (Bytes, Bytes)| Ok((str::from_utf8(&key)?.to_owned(), postcard::from_bytes(&value)?));
    let known =
        state.load().await?.into_iter().map(decode).collect::<Result<_>>().context("a stored listing is damaged")?;
    let (young, wanted, batch, sent) = Default::default();
    let mut watcher = Watcher { rules, context, feed, state, known, young, wanted, batch, sent, problems: 0 };
    while watcher.feed.unless_stopped(ticker.tick()).await.is_some() {
        watcher.go_through().await?;
        // A listing may be far off, and a file that was too young should not have to wait for it.
        if !watcher.young.is_empty() && !watcher.rules.fetching.store.habits().is_local {
            watcher.feed.unless_stopped(tokio::time::sleep(watcher.rules.fetching.min_age)).await;
            watcher.go_through().await?;
        }
    }
    Ok(())
}

impl Watcher {
    /// What has been read is seen through, also after trouble.
    async fn go_through(&mut self) -> Result<()> {
        let listed = if self.feed.is_stopped() { Ok(()) } else { self.list().await };
        listed.and(self.flush().await).and(self.flush().await)
    }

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
                if let Some(version) = self.judge(version)? {
                    self.take(&address, Cursor::new(path, version)).await?;
                }
                seen.insert(address);
            }
            self.read_wanted().await?;
            if !self.batch.is_empty() {
                self.flush().await?;
            }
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
        let cursor = match self.known.get(address).filter(|known| known.cursor().version == fresh.version) {
            Some(Progress::Read(cursor)) if cursor.is_at_end() => {
                let is_gone = self.judge(self.rules.fetching.dispose(&fresh).await)?.is_some() && self.removes();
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
        if refusal.is_some() || !self.rules.fetches {
            // Its id is not that of any part.
            let notice = self.model(&cursor, u64::MAX)?.with_headers(&self.rules.fetching.describe(&cursor));
            return match refusal {
                Some(reason) => self.push(notice.failed(&reason), Progress::Refused(cursor)).await,
                None => self.push(notice, Progress::Listed(cursor)).await,
            };
        }
        self.wanted.push(cursor);
        let bytes = self.wanted.iter().fold(0, |bytes: u64, cursor| bytes.saturating_add(cursor.version.size));
        if self.wanted.len() >= TOGETHER || bytes >= BATCH_BYTES { self.read_wanted().await } else { Ok(()) }
    }

    /// An empty message for what is at that place in the file.
    fn model(&self, cursor: &Cursor, place: u64) -> Result<Message> {
        let store = &self.rules.fetching.store;
        let (machine, address) = (store.habits().is_local.then_some(self.context.node()), store.address(&cursor.path));
        let id = Id::at(&postcard::to_stdvec(&(machine, &address, cursor.version))?, place);
        Ok(Message { origin: Some(address.into()), ..Message::new("") }.with_id(id))
    }

    async fn read_next(&self, mut cursor: Cursor) -> Result<(Message, Cursor)> {
        let model = self.model(&cursor, cursor.offset)?;
        Ok((self.rules.fetching.next(&mut cursor, &model).await?, cursor))
    }

    /// The first parts are read at once, which for small files is all.
    async fn read_wanted(&mut self) -> Result<()> {
        let wanted = std::mem::take(&mut self.wanted);
        for mut read in join_all(wanted.into_iter().map(|cursor| self.read_next(cursor))).await {
            while let Some((message, cursor)) = self.judge(read)? {
                self.push(message, Progress::Read(cursor.clone())).await?;
                if cursor.is_at_end() || self.feed.is_stopped() {
                    break;
                }
                read = self.read_next(cursor).await;
            }
        }
        Ok(())
    }

    /// By how long it has been seen unchanged, or by its own time if that is this machine's.
    fn has_settled(&mut self, address: &str, version: Version) -> bool {
        let since =
            self.young.remove(address).filter(|(seen, _)| *seen == version).map_or_else(Instant::now, |it| it.1);
        let has_settled = self.rules.fetching.time_to_settle(version) <= since.elapsed();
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

    /// Sends the batch, and sees the one before it through.
    async fn flush(&mut self) -> Result<()> {
        let (messages, steps): (Vec<_>, Vec<_>) = std::mem::take(&mut self.batch).into_iter().unzip();
        let Some((receipt, mut steps)) = self.sent.replace((self.feed.send(messages), steps)) else { return Ok(()) };
        steps.truncate(receipt.await);
        let address = |progress: &Progress| self.rules.fetching.store.address(&progress.cursor().path);
        let mut changes = Vec::from_iter(steps.iter().map(|progress| (address(progress), Some(progress.clone()))));
        let is_read = |progress: &Progress| matches!(progress, Progress::Read(cursor) if cursor.is_at_end());
        let (mut trouble, done) = (Ok(()), Vec::from_iter((0..steps.len()).filter(|&place| is_read(&steps[place]))));
        for places in done.chunks(TOGETHER) {
            if !self.removes() || self.feed.is_stopped() || trouble.is_err() {
                break;
            }
            let disposals = places.iter().map(|&place| self.rules.fetching.dispose(steps[place].cursor()));
            for (disposed, &place) in join_all(disposals).await.into_iter().zip(places) {
                // A file that is gone is forgotten at once, since the next of its name may have the same size and time.
                match self.judge(disposed) {
                    Ok(gone) => drop(changes[place].1.take_if(|_| gone.is_some())),
                    Err(error) => trouble = Err(error),
                }
            }
        }
        self.remember(changes).await.and(trouble)
    }

    fn removes(&self) -> bool {
        self.rules.fetching.after != After::Keep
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

    /// A problem with one file is told of, and does not stop the others.
    fn judge<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(problem) if !problem.is::<Unreachable>() => {
                self.problems += 1;
                if self.problems <= MOST_BULLETINS {
                    self.context.bulletin(Level::Warning, &format!("{problem:#}"));
                }
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}
