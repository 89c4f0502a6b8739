//! The files that are being written, as the component's state has them.
//!
//! A file is noted before it is made. After each round of writing its length is stored too, and only then are the
//! messages acknowledged. So whatever goes wrong, the remedy is the same: cut each noted file back to its length.
//! What is too little to be sent to the store yet is kept in the state itself, as the file's spool.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Naming;
use super::joining::Progress;
use crate::component::{Context, Id, Level, State, UnderWay};
use crate::store::{BadPath, Conflict, Draft, Store, Version, begins_with, place, split, temporary_beside};

/// An unfinished file that is missing is looked for this long, since its disk may only not be mounted.
const SEARCH_TIME: Duration = Duration::from_secs(7 * 24 * 3600);
const NOTE: &str = "file:";
/// For the notes of files that would be lost with the state.
const HELD_NOTE: &str = "held:";
const PIECE: &str = "spool:";

pub type Change = (Bytes, Option<Bytes>);

/// What the ledger needs of the engine.
#[async_trait]
pub trait Keeper: Send + Sync {
    async fn load(&self) -> Result<BTreeMap<Bytes, Bytes>>;
    /// Changes are stored in the order of the calls.
    fn save(&self, changes: Vec<Change>) -> UnderWay;
    fn warn(&self, text: &str);
}

#[async_trait]
impl Keeper for (State, Context) {
    async fn load(&self) -> Result<BTreeMap<Bytes, Bytes>> {
        self.0.load().await
    }

    fn save(&self, changes: Vec<Change>) -> UnderWay {
        self.0.save(changes)
    }

    fn warn(&self, text: &str) {
        self.1.bulletin(Level::Warning, text);
    }
}

/// Whether acknowledged messages would be lost with this state.
pub fn holds_messages(state: &BTreeMap<Bytes, Bytes>) -> bool {
    state.keys().any(|key| key.starts_with(HELD_NOTE.as_bytes()))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Role {
    Rolled(Naming),
    Joined(Progress),
}

#[derive(Serialize, Deserialize)]
pub struct Unfinished {
    pub draft: Draft,
    pub role: Role,
    /// The store that it was last written to.
    place: String,
    opened: SystemTime,
    /// The state's key of its note, once it has one.
    #[serde(skip)]
    key: Option<Bytes>,
    /// What follows the bytes that the store has.
    #[serde(skip)]
    spool: Vec<Bytes>,
    #[serde(skip)]
    spooled: usize,
    /// To be stored with the next note.
    #[serde(skip)]
    unsaved: Vec<Change>,
}

impl Unfinished {
    pub fn new(path: String, role: Role) -> Self {
        let draft = Draft::new(temporary_beside(&path, Id::random()), path);
        let (place, key, spool, spooled, unsaved) = Default::default();
        Self { draft, role, place, opened: SystemTime::now(), key, spool, spooled, unsaved }
    }

    pub fn is_empty(&self) -> bool {
        self.draft.stored == 0 && self.spooled == 0
    }

    fn piece_key(&self, number: usize) -> Bytes {
        format!("{PIECE}{number}:{}", self.draft.temporary).into()
    }

    fn hold(&mut self, bytes: Bytes) {
        self.spooled += bytes.len();
        self.spool.push(bytes);
    }

    fn spool_and(&self, more: Bytes) -> Bytes {
        if self.spool.is_empty() { more } else { [&self.spool[..], &[more]].concat().concat().into() }
    }

    fn clear_spool(&mut self) {
        let keys = Vec::from_iter((0..self.spool.len()).map(|number| self.piece_key(number)));
        self.unsaved.extend(keys.into_iter().map(|key| (key, None)));
        (self.spool, self.spooled) = Default::default();
    }

    /// The changes that take it out of the state.
    pub fn forget(mut self) -> Vec<Change> {
        self.clear_spool();
        self.unsaved.into_iter().chain(self.key.map(|key| (key, None))).collect()
    }
}

/// After an error it is not used again, and its successor finishes its files.
pub struct Ledger<K> {
    pub store: Arc<dyn Store>,
    pub keeper: K,
    place: String,
}

/// What the last run has left.
pub struct Leftovers {
    /// They wait for more parts.
    pub partial: Vec<Unfinished>,
    /// Those of joined files that have only now been published.
    pub finished: Vec<Progress>,
    /// With the keys that are not the ledger's.
    pub state: BTreeMap<Bytes, Bytes>,
}

impl<K: Keeper> Ledger<K> {
    /// Publishes the rolling files of the last run, and the joined ones that are whole.
    pub async fn open(store: Arc<dyn Store>, keeper: K, node: &str) -> Result<(Self, Leftovers)> {
        let root = store.address("");
        let place = if store.habits().is_local { format!("{root:?} on {node}") } else { format!("{root:?}") };
        let mut left = Leftovers { partial: Vec::new(), finished: Vec::new(), state: keeper.load().await? };
        let (ledger, mut recovered) = (Self { store, keeper, place }, Ok(()));
        let is_note = |key: &Bytes, _: &mut Bytes| [NOTE, HELD_NOTE].iter().any(|it| key.starts_with(it.as_bytes()));
        for (key, note) in Vec::from_iter(left.state.extract_if(.., is_note)) {
            let mut file: Unfinished =
                postcard::from_bytes(&note).context("the note of an unfinished file is damaged")?;
            file.key = Some(key);
            while let Some(piece) = left.state.remove(&file.piece_key(file.spool.len())) {
                file.hold(piece);
            }
            recovered = recovered.and(ledger.recover(file, &mut left).await);
        }
        recovered.map(|()| (ledger, left))
    }

    async fn recover(&self, mut file: Unfinished, left: &mut Leftovers) -> Result<()> {
        let Draft { temporary, path, stored, .. } = file.draft.clone();
        if stored > 0 && file.place != self.place {
            let text =
                format!("{path:?} in {} is unfinished: set the directory and place back to publish it", file.place);
            self.keeper.warn(&text);
            return Ok(());
        }
        let (temporary, address) = (self.store.address(&temporary), self.store.address(&path));
        let found = if stored == 0 { Some(0) } else { self.store.find(&file.draft).await? };
        let (mut is_gone, is_whole) = (false, self.store.habits().shows_whole_files);
        // Where an upload goes straight to its name, a file of another length there is not this one.
        let is_it = |other: Version| !is_whole || other.size == stored + file.spooled as u64;
        match found {
            // Most likely it was never made, and whatever prevented that must not hold up the component.
            _ if stored == 0 => drop(self.store.discard(&file.draft).await),
            Some(size) if size == stored && !self.store.habits().has_leases => {}
            Some(size) if size >= stored => self.store.truncate(&file.draft).await?,
            Some(size) => {
                self.keeper.warn(&format!("{address:?} has lost {} bytes that had been synced", stored - size))
            }
            None if self.store.version(&path).await?.is_some_and(is_it) => is_gone = true,
            None if is_whole => {
                self.keeper.warn(&format!("the server has dropped the unfinished {address:?}, with {stored} bytes"))
            }
            None => {
                self.keeper.warn(&format!("{temporary:?} is missing, and so is {address:?}, which it was to become"));
                if file.opened.elapsed().unwrap_or_default() < SEARCH_TIME {
                    return Ok(());
                }
            }
        }
        if found.is_none_or(|size| size < stored) {
            file.draft = Draft { stored: found.unwrap_or(0), ..Draft::new(file.draft.temporary, path) };
        }
        match file.role {
            Role::Joined(progress) if is_gone => left.finished.extend(progress.is_whole.then_some(progress)),
            Role::Rolled(_) if is_gone => {}
            // With a hole it must not pass for the file.
            Role::Joined(_) if file.draft.stored < stored => self.store.discard(&file.draft).await?,
            Role::Joined(progress) if !progress.is_whole => {
                left.partial.push(file);
                return Ok(());
            }
            Role::Joined(progress) => self.publish(&mut file).await.map(|_| left.finished.push(progress))?,
            Role::Rolled(_) => drop(self.publish(&mut file).await?),
        }
        self.keeper.save(file.forget()).await
    }

    /// The bytes count once the file's next note has been stored.
    pub async fn add(&self, file: &mut Unfinished, bytes: Bytes) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        if file.spooled + bytes.len() < self.store.habits().least_append {
            // A copy, which pins no larger buffer.
            let piece = Bytes::copy_from_slice(&bytes);
            file.unsaved.push((file.piece_key(file.spool.len()), Some(piece.clone())));
            file.hold(piece);
            return Ok(());
        }
        if file.key.is_none() {
            self.keeper.save(self.note(file)?).await?;
        }
        let bytes = file.spool_and(bytes);
        file.draft.append(&*self.store, bytes).await?;
        file.clear_spool();
        Ok(())
    }

    /// The changes that bring the state up to date with the file.
    pub fn note(&self, file: &mut Unfinished) -> Result<Vec<Change>> {
        let prefix = if self.store.habits().is_local { NOTE } else { HELD_NOTE };
        let key = file.key.get_or_insert_with(|| format!("{prefix}{}", file.draft.temporary).into()).clone();
        file.place.clone_from(&self.place);
        let note = (key, Some(postcard::to_stdvec(file)?.into()));
        Ok(file.unsaved.drain(..).chain([note]).collect())
    }

    /// For a file that is noted as it is. Returns the path that it got.
    pub async fn publish(&self, file: &mut Unfinished) -> Result<String> {
        if file.is_empty() {
            return Ok(file.draft.path.clone());
        }
        let (rest, is_all_spooled) = (file.spool_and(Bytes::new()), file.draft.stored == 0);
        match self.give_name(&mut file.draft, rest.clone(), file.role).await {
            // Its messages were acknowledged before the store had a say in the path.
            Err(error) if error.is::<BadPath>() && is_all_spooled && matches!(file.role, Role::Rolled(_)) => {
                let mut at_top = Draft::new(split(&file.draft.temporary).1.into(), split(&file.draft.path).1.into());
                let path = self.give_name(&mut at_top, rest, file.role).await?;
                self.keeper.warn(&format!("{error:#}; it is now {:?}", self.store.address(&path)));
                Ok(path)
            }
            named => named,
        }
    }

    async fn give_name(&self, draft: &mut Draft, rest: Bytes, role: Role) -> Result<String> {
        let store = &*self.store;
        let (conflict, may_grow) = match role {
            Role::Rolled(naming) => (Conflict::Fail, naming == Naming::Offset),
            Role::Joined(progress) => (progress.conflict, false),
        };
        if store.finish(draft, rest, conflict == Conflict::Replace).await? {
            return Ok(draft.path.clone());
        }
        let Draft { temporary, path, .. } = &*draft;
        if conflict != Conflict::Fail {
            return place(store, temporary, path, conflict).await;
        }
        if store.rename(temporary, path, false).await? {
            return Ok(path.clone());
        }
        // A stream that is read again from the same offset gives the same bytes, so the longer file has them all.
        let (is_within, is_around) =
            (begins_with(store, path, temporary).await?, begins_with(store, temporary, path).await?);
        if is_within && (is_around || may_grow) {
            return store.remove(temporary).await.map(|()| path.clone());
        }
        // Its messages have been acknowledged, so it cannot fail any more.
        place(store, temporary, path, if is_around && may_grow { Conflict::Replace } else { Conflict::Number }).await
    }
}
