//! Starting, stopping, joining and resetting, one at a time.

use std::time::Duration;

use leveret_cluster::home::NodeName;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tracing::{error, info};

use super::app::{App, LastRun};
use super::identity::Identity;
use super::{Node, Phase, failure, formation, join, leave, refusal};
use crate::ids::Origin;
use crate::{Broker, Error};

/// How long `start_app` waits for a node that has just joined to be sent the metadata.
const START_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Lifecycle {
    pub app: Option<App>,
    /// The search for a cluster, which ends by starting the app.
    pub formation: Option<AbortHandle>,
    pub last_run: Option<LastRun>,
}

impl Lifecycle {
    fn expect_stopped(&self, node: &Node, purpose: &str) -> Result<(), Error> {
        let name = &node.0.name;
        match self.app.is_some() || self.formation.is_some() {
            true => Err(refusal(format!("{name} must be stopped to {purpose}; run `leveretctl -n {name} stop_app`"))),
            false => Ok(()),
        }
    }

    async fn stop(&mut self, node: &Node, phase: Phase) {
        if let Some(formation) = self.formation.take() {
            formation.abort();
            node.0.status.send_modify(|status| (status.choice, status.phase) = (None, phase));
        } else if let Some(app) = self.app.take() {
            self.last_run = Some(app.stop(phase).await);
            info!("stopped serving");
        }
    }
}

impl Node {
    /// Starts the app unless it runs, and waits until the AMQP port opens or someone stops the app again.
    pub async fn start(&self) -> Result<(), Error> {
        self.to_the_end(Self::launch).await?;
        match self.after_start().await {
            Phase::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Like [`Self::start`], but stops waiting after a while, and fails unless the node serves.
    pub async fn start_app(&self) -> Result<(), Error> {
        let late =
            |_| failure(format!("{} has not heard from its cluster yet; it serves as soon as it has", self.0.name));
        self.to_the_end(Self::launch).await?;
        tokio::time::timeout(START_TIME, self.serving()).await.map_err(late)?.map(drop)
    }

    /// Waits until the app serves. When it is to stop, the receiver turns true, and the engine runs on until that is
    /// dropped.
    pub async fn next_run(&self) -> (Broker, watch::Receiver<bool>) {
        let mut status = self.0.status.subscribe();
        loop {
            drop(status.wait_for(|status| matches!(status.phase, Phase::Serving(_))).await);
            if let (Some(app), Some(broker)) = (&self.0.lifecycle.lock().await.app, self.broker()) {
                return (broker, app.stop_signal());
            }
        }
    }

    /// Closes the clients' connections, the store and the links. The cluster port stays open.
    pub async fn stop_app(&self) -> Result<(), Error> {
        self.0.stop_wanted.notify_waiters();
        self.to_the_end(|node| async move {
            node.0.lifecycle.lock().await.stop(&node, Phase::Stopped).await;
            Ok(())
        })
        .await
    }

    /// Leaves this node's own cluster of one for that of `seed`. With `force`, stored messages are discarded.
    pub async fn join_cluster(&self, seed: &str, force: bool) -> Result<(), Error> {
        let seed: NodeName = seed.parse().map_err(refusal)?;
        self.to_the_end(|node| async move {
            let mut lifecycle = node.0.lifecycle.lock().await;
            lifecycle.expect_stopped(&node, "join a cluster")?;
            join::join(&node, &mut lifecycle, &seed, force).await
        })
        .await
    }

    /// `stop_app`, `join_cluster` and `start_app` in one. What can be known to fail does so before any client is
    /// disturbed, and after any other failure the node serves as before.
    pub async fn join_while_serving(&self, seed: &str, force: bool) -> Result<(), Error> {
        let seed: NodeName = seed.parse().map_err(refusal)?;
        let joined = self.to_the_end(|node| async move {
            let broker = node.serving().await?;
            let mut lifecycle = node.0.lifecycle.lock().await;
            if !join::is_worth_trying(&node, &broker, &seed, force).await? {
                return Ok(());
            }
            lifecycle.stop(&node, Phase::Starting).await;
            let joined = join::join(&node, &mut lifecycle, &seed, force).await;
            node.run_app(&mut lifecycle).await.and(joined)
        });
        let joined = joined.await;
        let serving = tokio::time::timeout(START_TIME, self.serving()).await;
        let late = |_| failure(format!("{} has joined, and serves as soon as it hears from the cluster", self.0.name));
        joined.and(serving.map_err(late).flatten().map(drop))
    }

    /// Makes this a new node, without definitions or messages. A member first hands its queues to the others and
    /// leaves its cluster, unless `force` is given.
    pub async fn reset(&self, force: bool) -> Result<(), Error> {
        self.to_the_end(|node| async move {
            let mut lifecycle = node.0.lifecycle.lock().await;
            lifecycle.expect_stopped(&node, "be reset")?;
            let is_dismissed = matches!(node.0.status.borrow().phase, Phase::Dismissed);
            if !(force || is_dismissed || node.identity().is_new()) {
                leave::leave(&node).await?;
            }
            node.renew(&mut lifecycle).await?;
            node.set_phase(Phase::Stopped);
            info!("this node has been reset");
            Ok(())
        })
        .await
    }

    /// The old store goes only once the new identity is on disk, so a crash leaves either node whole.
    async fn renew(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        lifecycle.last_run = None;
        self.save(Identity { left: Some(self.cluster_id()), ..Identity::new(self.name()) }).await
    }

    async fn launch(self) -> Result<(), Error> {
        let mut lifecycle = self.0.lifecycle.lock().await;
        if lifecycle.app.is_some() || lifecycle.formation.is_some() {
            return Ok(());
        }
        match self.0.settings.peers.clone().filter(|_| self.identity().is_new()) {
            Some(peers) => {
                self.set_phase(Phase::Starting);
                lifecycle.formation = Some(tokio::spawn(formation::form(self.clone(), peers)).abort_handle());
                Ok(())
            }
            None => self.run_app(&mut lifecycle).await,
        }
    }

    pub(super) async fn run_app(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        self.set_phase(Phase::Starting);
        let started = App::serve(self).await;
        lifecycle.app = Some(started.inspect_err(|error| self.set_phase(Phase::Failed(error.clone())))?);
        Ok(())
    }

    /// Stops the run `origin` of the app, which cannot go on, and leaves the node in `phase`.
    pub(super) fn abandon(&self, origin: Origin, phase: Phase) {
        let node = self.clone();
        tokio::spawn(async move {
            let mut lifecycle = node.0.lifecycle.lock().await;
            if lifecycle.app.as_ref().is_none_or(|app| app.broker.origin() != origin) {
                return;
            }
            // A cluster that never served holds nothing, and may have been founded on settings that get mended now.
            let is_stillborn = matches!(phase, Phase::Failed(_)) && node.identity().is_founder() && origin.boot == 1;
            lifecycle.stop(&node, phase).await;
            if is_stillborn && let Err(error) = node.renew(&mut lifecycle).await {
                error!("{}", error.text);
            }
        });
    }

    /// Waits for a start that is under way.
    pub(super) async fn serving(&self) -> Result<Broker, Error> {
        match self.after_start().await {
            Phase::Serving(broker) => Ok(broker),
            Phase::Failed(error) => Err(error),
            Phase::Dismissed => Err(refusal(self.dismissal())),
            Phase::Starting | Phase::Stopped => {
                Err(refusal(format!("{0} is stopped; run `leveretctl -n {0} start_app`", self.0.name)))
            }
        }
    }

    pub(super) fn dismissal(&self) -> String {
        let name = &self.0.name;
        format!("{name} has been removed from its cluster; `leveretctl -n {name} reset` makes it a new node")
    }

    async fn after_start(&self) -> Phase {
        let mut status = self.0.status.subscribe();
        let settled = status.wait_for(|status| !matches!(status.phase, Phase::Starting)).await;
        settled.map_or(Phase::Stopped, |status| status.phase.clone())
    }

    /// Runs `steps` in a task of their own, so that a caller who hangs up cannot leave them half done.
    async fn to_the_end<F>(&self, steps: impl FnOnce(Self) -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        tokio::spawn(steps(self.clone())).await.map_err(failure)?
    }
}
