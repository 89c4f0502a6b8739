//! Puts a backup in the place of a single node's data.

use std::fs;
use std::io::Read;
use std::sync::Arc;

use leveret_storage::Folder;
use tokio::time::timeout;
use tracing::info;

use super::identity::Identity;
use super::last_run::LastRun;
use super::lifecycle::START_TIME;
use super::offline::{QueueFindings, audit};
use super::{Lifecycle, Node, Phase, blocking, rebuild, refusal};
use crate::{Error, backup};

impl Node {
    /// What [`Self::restore`] would refuse before it looked at the backup.
    pub async fn check_restorable(&self, force: bool) -> Result<(), Error> {
        self.to_the_end(|node| async move { node.check_replaceable(&*node.0.lifecycle.lock().await, force).await })
            .await
    }

    async fn check_replaceable(&self, lifecycle: &Lifecycle, force: bool) -> Result<(), Error> {
        let contents = match self.broker() {
            Some(broker) => LastRun::of_running(&broker).await,
            None if lifecycle.is_running() => {
                return Err(refusal(format!("{} is starting; wait, or run stop_app", self.0.name)));
            }
            None => LastRun::of_stopped(self, lifecycle).await?,
        };
        contents.check_dispensable(&self.identity(), "restoring", force)
    }

    /// Nothing changes before the whole archive has been stored and read back. An app that runs is then restarted.
    pub async fn restore(
        &self,
        archive: impl Read + Send + 'static,
        force: bool,
        is_partial: bool,
    ) -> Result<Vec<QueueFindings>, Error> {
        self.to_the_end(|node| async move {
            let _alone = node.0.restoring.try_lock().map_err(|_| refusal("another restore is under way"))?;
            let (unpacker, draft) = (node.clone(), node.0.folder.draft_store());
            let outcome = match blocking(move || unpacker.unpack(archive)).await {
                Ok((_, queues)) if !is_partial && queues.iter().any(|queue| queue.audit.unreadable > 0) => {
                    let lost: u64 = queues.iter().map(|queue| queue.audit.unreadable).sum();
                    Err(refusal(format!(
                        "nothing was restored: {lost} messages in the backup are damaged; --partial restores the rest"
                    )))
                }
                Ok((identity, queues)) => node.switch_to(identity, force).await.map(|()| queues),
                Err(error) => Err(error),
            };
            blocking(move || Ok(fs::remove_dir_all(draft))).await.ok();
            outcome
        })
        .await
    }

    fn unpack(&self, archive: impl Read) -> Result<(Identity, Vec<QueueFindings>), Error> {
        let steps = || {
            let (disk, mut me) = (Arc::new(Folder::open(self.0.folder.draft_store())?), self.identity().renewed());
            let salvage = backup::unpack(archive, &*disk)?;
            let queues = audit(&salvage, &*disk, |_| true)?;
            rebuild::store_alone(salvage, disk, &self.0.settings, &mut me)?;
            Ok((me, queues))
        };
        steps().map_err(|error: leveret_storage::Error| refusal(format!("nothing was restored: {error}")))
    }

    async fn switch_to(&self, restored: Identity, force: bool) -> Result<(), Error> {
        let mut lifecycle = self.0.lifecycle.lock().await;
        self.check_replaceable(&lifecycle, force).await?;
        let was_running = lifecycle.is_running();
        lifecycle.stop(self, Phase::Starting).await;
        let switched = async {
            // A message may have come while the app stopped.
            self.check_replaceable(&lifecycle, force).await?;
            let (node, me) = (self.clone(), self.identity());
            blocking(move || node.0.folder.adopt_draft(restored.store)).await?;
            self.save(Identity { boot: me.boot.max(1), left: me.renewed().left, ..restored }).await
        };
        let switched = switched.await.inspect(|()| info!("a backup has been restored"));
        lifecycle.last_run = None;
        if was_running {
            self.run_app(&mut lifecycle).await?;
            drop(lifecycle);
            timeout(START_TIME, self.serving()).await.ok().transpose()?;
        }
        switched
    }
}
