//! Puts a file together again that `file-in` has split.

use std::collections::{HashMap, VecDeque};

use anyhow::{Result, bail};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::ledger::{Keeper, Ledger, Leftovers, Role, Unfinished};
use crate::component::{Id, Message};
use crate::store::{BadPath, Conflict, FILE_MODIFIED, FILE_PART, FILE_PART_LAST, FILE_PATH, FILE_SIZE};

const FINISHED: &[u8] = b"joined";
/// The last parts of so many finished files are recognised when they come again after a fault.
const MOST_FINISHED: usize = 256;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Progress {
    /// Of the source's address and the path that it is written to.
    way: Id,
    /// Of that way and the source's version.
    version: Id,
    parts: i64,
    pub is_whole: bool,
    pub conflict: Conflict,
}

pub struct Part {
    index: i64,
    is_last: bool,
    source: Vec<u8>,
    version: Vec<u8>,
}

impl Part {
    /// `None` for any other message, such as one that `split` has made of a part.
    pub fn of(message: &Message) -> Option<Self> {
        let is_last =
            message.header(FILE_PART_LAST).filter(|_| message.header("split_index").is_none())?.content() != [0];
        let content = |name| message.header(name).map_or(&[][..], |value| value.content());
        Some(Self {
            index: message.header(FILE_PART)?.decode().ok()?.as_integer()?,
            is_last,
            source: content(FILE_PATH).to_vec(),
            version: [content(FILE_SIZE), content(FILE_MODIFIED)].concat(),
        })
    }
}

pub struct Joiner<K> {
    pub ledger: Ledger<K>,
    /// By their way.
    open: HashMap<Id, (Progress, Unfinished)>,
    finished: VecDeque<Id>,
}

impl<K: Keeper> Joiner<K> {
    pub fn new(ledger: Ledger<K>, Leftovers { partial, finished, state }: Leftovers) -> Result<Self> {
        let earlier: Option<Vec<Id>> = state.get(FINISHED).map(|it| postcard::from_bytes(it)).transpose()?;
        let finished = earlier.into_iter().flatten().chain(finished.iter().map(|it| it.version)).collect();
        let by_way = |file: Unfinished| match file.role {
            Role::Joined(progress) => Some((progress.way, (progress, file))),
            Role::Rolled(_) => None,
        };
        Ok(Self { ledger, open: partial.into_iter().filter_map(by_way).collect(), finished })
    }

    /// Returns once the part is safe, with the path of its file. A [`BadPath`] leaves all as it was.
    pub async fn add(&mut self, part: Part, path: String, body: Bytes, conflict: Conflict) -> Result<String> {
        let way = Id::at(&part.source, 0).child(Id::at(path.as_bytes(), 0), 0);
        let version = way.child(Id::at(&part.version, 0), 0);
        let known = self.open.get(&way).map(|(progress, _)| progress).filter(|known| known.version == version);
        let due = known.map_or(0, |known| known.parts);
        if part.index < due || (part.index > 0 && known.is_none() && self.finished.contains(&version)) {
            return Ok(path);
        }
        if part.index > due {
            let address = self.ledger.store.address(&path);
            bail!(BadPath(format!("it is part {} of {address:?}, which still lacks part {due}", part.index)));
        }
        let progress = Progress { way, version, parts: due + 1, is_whole: part.is_last, conflict };
        let mut file = match self.open.remove(&way) {
            Some((_, file)) if due > 0 => file,
            outdated => self.begin(path, progress, outdated.map(|(_, file)| file)).await?,
        };
        match self.ledger.add(&mut file, body).await {
            Err(error) if error.is::<BadPath>() && due == 0 => {
                return self.ledger.keeper.save(file.forget()).await.and(Err(error));
            }
            // Earlier parts have been acknowledged, so this is trouble whatever its cause.
            added => added.map_err(as_trouble)?,
        }
        file.role = Role::Joined(progress);
        self.ledger.keeper.save(self.ledger.note(&mut file)?).await?;
        if part.is_last {
            return self.finish(file, version).await.map_err(as_trouble);
        }
        let path = file.draft.path.clone();
        self.open.insert(way, (progress, file));
        Ok(path)
    }

    /// A source that changes while it is read is read again from its start, and what there was of it is `outdated`.
    async fn begin(&mut self, path: String, progress: Progress, outdated: Option<Unfinished>) -> Result<Unfinished> {
        if let Some(file) = outdated {
            self.ledger.store.discard(&file.draft).await.map_err(as_trouble)?;
            self.ledger.keeper.save(file.forget()).await?;
        }
        Ok(Unfinished::new(path, Role::Joined(Progress { parts: 0, is_whole: false, ..progress })))
    }

    async fn finish(&mut self, mut file: Unfinished, version: Id) -> Result<String> {
        let path = self.ledger.publish(&mut file).await?;
        self.finished.push_back(version);
        self.finished.drain(..self.finished.len().saturating_sub(MOST_FINISHED));
        let finished = (FINISHED.into(), Some(postcard::to_stdvec(&self.finished)?.into()));
        self.ledger.keeper.save(file.forget().into_iter().chain([finished]).collect()).await.map(|()| path)
    }
}

fn as_trouble(error: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!("{error:#}")
}
