//! A sink that appends messages to hidden files, and gives each file its name when it is complete.

mod plan;

use std::mem::{replace, take};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

pub use self::plan::{Naming, Plan, Rules};
use super::ledger::{Change, Keeper, Ledger};
use crate::component::{Batch, Message, Outcome, Output, Processor, UnderWay};
use crate::store::BadPath;

pub struct Roller<K> {
    rules: Arc<Rules>,
    ledger: Ledger<K>,
    pub(super) plan: Plan,
    /// The note of the last round.
    noting: Option<UnderWay>,
}

impl<K: Keeper> Roller<K> {
    pub fn new(rules: Rules, ledger: Ledger<K>) -> Self {
        let rules = Arc::new(rules);
        Self { plan: Plan::new(rules.clone()), rules, ledger, noting: None }
    }

    async fn publish_complete(&mut self) -> Result<()> {
        let mut changes = Vec::new();
        for mut roll in take(&mut self.plan.complete) {
            self.ledger.publish(&mut roll.file).await?;
            changes.extend(roll.file.forget());
        }
        self.ledger.keeper.save(changes).await
    }

    /// Returns what is to be noted. The messages of a file that cannot have its path fail.
    async fn write(&mut self, outcomes: &mut [Outcome]) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for rolls in [&mut self.plan.complete, &mut self.plan.open] {
            for mut roll in take(rolls) {
                let members = take(&mut roll.members);
                match self.ledger.add(&mut roll.file, take(&mut roll.pending).into()).await {
                    Err(error) if error.is::<BadPath>() && roll.file.is_empty() => {
                        members.iter().for_each(|&place| outcomes[place] = Outcome::failure(&error));
                        changes.extend(roll.file.forget());
                        continue;
                    }
                    added => added?,
                }
                if !members.is_empty() {
                    changes.extend(self.ledger.note(&mut roll.file)?);
                }
                rolls.push(roll);
            }
        }
        Ok(changes)
    }
}

#[async_trait]
impl<K: Keeper> Processor for Roller<K> {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let mut plan = replace(&mut self.plan, Plan::new(self.rules.clone()));
        let addresses;
        (addresses, self.plan) = spawn_blocking(move || (plan.add(&batch, Instant::now()), plan)).await?;
        let outcome =
            |address: Result<_>| address.map_or_else(|it| Outcome::failure(&it), |it| Outcome::Sent(it, None));
        let mut round = Vec::from_iter(addresses?.into_iter().map(outcome));

        let changes = self.write(&mut round).await?;
        let noting = self.ledger.keeper.save(changes);
        if self.plan.complete.is_empty() {
            self.noting = Some(noting)
        } else {
            noting.await?
        }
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
