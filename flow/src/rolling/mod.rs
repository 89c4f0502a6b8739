//! A sink that appends messages to hidden files, and gives each file its name when it is complete.
//!
//! A file is noted in the component's state before it is made. After each round of writing, its synced length is
//! stored there too, and only then are the messages acknowledged. So whatever goes wrong, the remedy is the same: cut
//! each noted file back to its length, and publish it.

mod plan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

pub use self::plan::{Naming, Rules};
use self::plan::{Plan, Roll, Unfinished};
use crate::component::{Batch, Context, Level, Message, Outcome, Output, Processor, State, UnderWay};
use crate::store::{BadPath, Conflict, begins_with, place};

/// An unfinished file that is missing is looked for this long, since its disk may only not be mounted.
const SEARCH_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// What the sink needs of the engine.
#[async_trait]
pub trait Keeper: Send + Sync {
    async fn load(&self) -> Result<BTreeMap<Bytes, Bytes>>;
    /// Changes are stored in the order of the calls.
    fn save(&self, changes: Vec<(Bytes, Option<Bytes>)>) -> UnderWay;
    fn warn(&self, text: &str);
}

#[async_trait]
impl Keeper for (State, Context) {
    async fn load(&self) -> Result<BTreeMap<Bytes, Bytes>> {
        self.0.load().await
    }

    fn save(&self, changes: Vec<(Bytes, Option<Bytes>)>) -> UnderWay {
        self.0.save(changes)
    }

    fn warn(&self, text: &str) {
        self.1.bulletin(Level::Warning, text);
    }
}

/// After an error it is not used again, and its successor finishes its files.
pub struct Roller<K> {
    rules: Arc<Rules>,
    keeper: K,
    plan: Plan,
    /// The note of the last round.
    noting: Option<UnderWay>,
}

impl<K: Keeper> Roller<K> {
    pub async fn open(rules: Rules, keeper: K) -> Result<Self> {
        let rules = Arc::new(rules);
        let mut roller = Self { plan: Plan::new(rules.clone()), rules, keeper, noting: None };
        let mut recovered = Ok(());
        for (key, value) in roller.keeper.load().await? {
            let file: Unfinished = postcard::from_bytes(&value).context("the note of an unfinished file is damaged")?;
            if key == roller.key(&file) && file.node == roller.rules.node {
                recovered = recovered.and(roller.recover(&file).await);
            } else {
                let (address, node) = (String::from_utf8_lossy(&key), &file.node);
                roller
                    .keeper
                    .warn(&format!("{address:?} on {node} is unfinished: set directory and node back to publish it"));
            }
        }
        recovered.map(|()| roller)
    }

    fn key(&self, file: &Unfinished) -> Bytes {
        self.rules.store.address(&file.temporary).into()
    }

    async fn recover(&mut self, file: &Unfinished) -> Result<()> {
        let store = self.rules.store.clone();
        if file.length == 0 {
            // Most likely it was never made, and whatever prevented that must not hold up the component.
            store.remove(&file.temporary).await.ok();
        } else if let Some(version) = store.version(&file.temporary).await? {
            if version.size > file.length {
                store.truncate(&file.temporary, file.length).await?;
            } else if version.size < file.length {
                let (address, lost) = (store.address(&file.path), file.length - version.size);
                self.keeper.warn(&format!("{address:?} has lost {lost} bytes that had been synced"));
            }
            self.publish(&Unfinished { length: file.length.min(version.size), ..file.clone() }).await?;
        } else if store.version(&file.path).await?.is_none() {
            let (temporary, path) = (store.address(&file.temporary), store.address(&file.path));
            self.keeper.warn(&format!("{temporary:?} is missing, and so is {path:?}, which it was to become"));
            if file.opened.elapsed().unwrap_or_default() < SEARCH_TIME {
                return Ok(());
            }
        }
        self.keeper.save(vec![(self.key(file), None)]).await
    }

    async fn publish(&mut self, Unfinished { temporary, path, naming, length, .. }: &Unfinished) -> Result<()> {
        let store = &*self.rules.store;
        // A stream that is read again from the same offset gives the same bytes, so the longer file has them all.
        let may_repeat = *naming == Naming::Offset;
        if *length == 0 || (may_repeat && begins_with(store, path, temporary).await?) {
            return store.remove(temporary).await;
        }
        let is_longer = may_repeat && begins_with(store, temporary, path).await?;
        place(store, temporary, path, if is_longer { Conflict::Replace } else { Conflict::Number }).await.map(drop)
    }

    async fn publish_complete(&mut self) -> Result<()> {
        let mut changes = Vec::new();
        for Roll { file, writer, .. } in std::mem::take(&mut self.plan.complete) {
            drop(writer);
            self.publish(&file).await?;
            changes.push((self.key(&file), None));
        }
        self.keeper.save(changes).await
    }

    /// Stores what is known of some of the files.
    fn note(&self, is_wanted: fn(&Roll) -> bool) -> Result<UnderWay> {
        let rolls = self.plan.complete.iter().chain(&self.plan.open).filter(|roll| is_wanted(roll));
        let changes = rolls.map(|roll| Ok((self.key(&roll.file), Some(postcard::to_stdvec(&roll.file)?.into()))));
        Ok(self.keeper.save(changes.collect::<Result<_>>()?))
    }

    /// The messages of a file that cannot have its path fail.
    async fn write(&mut self, outcomes: &mut [Outcome]) -> Result<()> {
        let mut refused = Vec::new();
        let complete = self.plan.complete.iter_mut().map(|roll| (roll, true));
        for (roll, is_complete) in complete.chain(self.plan.open.iter_mut().map(|roll| (roll, false))) {
            if !roll.members.is_empty() {
                let writer = match roll.writer.take() {
                    Some(writer) => Ok(writer),
                    None => self.rules.store.create(&roll.file.temporary).await,
                };
                match writer {
                    Ok(writer) => {
                        roll.file.length += roll.pending.len() as u64;
                        roll.writer.insert(writer).append(std::mem::take(&mut roll.pending).into()).await?;
                    }
                    Err(error) if error.is::<BadPath>() => {
                        roll.members.iter().for_each(|&place| outcomes[place] = Outcome::failure(&error));
                        refused.push(roll.file.clone());
                    }
                    Err(error) => return Err(error),
                }
            }
            roll.writer.take_if(|_| is_complete);
        }
        for rolls in [&mut self.plan.complete, &mut self.plan.open] {
            rolls.retain(|roll| refused.iter().all(|file| file.temporary != roll.file.temporary));
        }
        self.keeper.save(refused.iter().map(|file| (self.key(file), None)).collect()).await
    }
}

#[async_trait]
impl<K: Keeper> Processor for Roller<K> {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let mut plan = std::mem::replace(&mut self.plan, Plan::new(self.rules.clone()));
        let addresses;
        (addresses, self.plan) = spawn_blocking(move || (plan.add(&batch, Instant::now()), plan)).await?;
        let outcome =
            |address: Result<_>| address.map_or_else(|it| Outcome::failure(&it), |it| Outcome::Sent(it, None));
        let mut round = Vec::from_iter(addresses?.into_iter().map(outcome));

        self.note(|roll| roll.writer.is_none())?.await?;
        self.write(&mut round).await?;
        let noting = self.note(|roll| !roll.members.is_empty())?;
        if self.plan.complete.is_empty() {
            self.noting = Some(noting)
        } else {
            noting.await?
        }
        self.plan.open.iter_mut().for_each(|roll| roll.members.clear());
        outcomes.append(&mut round);
        self.publish_complete().await
    }

    fn overlaps(&self) -> bool {
        true
    }

    fn under_way(&mut self) -> Option<UnderWay> {
        self.noting.take()
    }

    fn due(&self) -> Option<Instant> {
        self.plan.due()
    }

    async fn wake(&mut self) -> Result<Vec<(Output, Message)>> {
        self.plan.complete_those_due(Instant::now());
        self.publish_complete().await.map(|()| Vec::new())
    }

    async fn close(&mut self) -> Result<()> {
        let Plan { open, complete, .. } = &mut self.plan;
        complete.append(open);
        self.publish_complete().await
    }
}
