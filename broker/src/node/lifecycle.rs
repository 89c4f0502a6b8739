//! Starting, stopping, joining and resetting, one at a time.

use std::time::Duration;

use futures_util::FutureExt;
use leveret_cluster::home::NodeName;
use tokio::sync::{MutexGuard, watch};
use tokio::task::AbortHandle;
use tracing::{error, info};

use super::app::{App, Hindrance};
use super::last_run::LastRun;
use super::leave::IfAlone;
use super::{Node, Phase, failure, formation, join, leave, rebuild, refusal, summons};
use crate::engine::Input;
use crate::ids::Origin;
use crate::{Broker, Error};

/// How long `start_app` waits for a node that has just joined to be sent the metadata.
pub(super) const START_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Lifecycle {
    pub app: Option<App>,
    /// The search for a cluster, or for the way back into it, which ends by starting the app.
    pub formation: Option<AbortHandle>,
    pub last_run: Option<LastRun>,
}

impl Lifecycle {
    pub fn is_running(&self) -> bool {
        self.app.is_some() || self.formation.is_some()
    }

    fn expect_stopped(&self, node: &Node, purpose: &str) -> Result<(), Error> {
        let name = &node.0.name;
        match self.is_running() {
            true => Err(refusal(format!("{name} must be stopped to {purpose}; run `leveretctl -n {name} stop_app`"))),
            false => Ok(()),
        }
    }

    pub async fn stop(&mut self, node: &Node, phase: Phase) {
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
        self.join_if(seed, force, |_, _| Ok(())).await
    }

    /// `may_lose` judges the definitions, also once no client can add to them.
    pub(super) async fn join_if(
        &self,
        seed: &str,
        force: bool,
        may_lose: fn(&Node, &Broker) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let seed: NodeName = seed.parse().map_err(refusal)?;
        let joined = self.to_the_end(|node| async move {
            let broker = node.serving().await?;
            let mut lifecycle = node.0.lifecycle.lock().await;
            may_lose(&node, &broker)?;
            if !join::is_worth_trying(&node, &broker, &seed, force).await? {
                return Ok(());
            }
            lifecycle.stop(&node, Phase::Starting).await;
            let joined = match may_lose(&node, &broker) {
                Ok(()) => join::join(&node, &mut lifecycle, &seed, force).await,
                refused => refused,
            };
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
                leave::leave(&node, IfAlone::Discard, node.0.stop_wanted.notified()).await?;
            }
            node.finish_reset(&mut lifecycle).await
        })
        .await
    }

    /// `stop_app` and `reset` in one, for a node whose queues have somewhere to go. After a failure it serves as before.
    pub async fn leave_while_serving(&self) -> Result<(), Error> {
        self.to_the_end(|node| async move {
            let stop_wanted = node.0.stop_wanted.notified().shared();
            let broker = node.serving().await?;
            let mut lifecycle =
                node.during(broker.origin()).await.ok_or_else(|| refusal("the node has just been stopped"))?;
            leave::check_has_heirs(&node, &broker)?;
            let was_drained = broker.is_drained();
            lifecycle.stop(&node, Phase::Stopped).await;
            let Err(error) = leave::leave(&node, IfAlone::Refuse, stop_wanted.clone()).await else {
                return node.finish_reset(&mut lifecycle).await;
            };
            if stop_wanted.now_or_never().is_none() {
                node.run_app(&mut lifecycle).await?;
                if let Some(app) = lifecycle.app.as_ref().filter(|_| was_drained) {
                    app.broker.order(Input::Drain(true));
                }
            }
            Err(error)
        })
        .await
    }

    async fn finish_reset(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        self.renew(lifecycle).await?;
        self.0.status.send_modify(|status| (status.phase, status.summons) = (Phase::Stopped, None));
        info!("this node has been reset");
        Ok(())
    }

    /// The old store goes only once the new identity is on disk, so a crash leaves either node whole.
    async fn renew(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        lifecycle.last_run = None;
        self.save(self.identity().renewed()).await
    }

    async fn launch(self) -> Result<(), Error> {
        let mut lifecycle = self.0.lifecycle.lock().await;
        if lifecycle.is_running() { Ok(()) } else { self.form_or_run(&mut lifecycle).await }
    }

    async fn form_or_run(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        self.set_phase(Phase::Starting);
        let peers = match self.0.settings.peers.clone() {
            _ if !self.identity().is_new() => None,
            None => self.summoner().await,
            listed => listed,
        };
        let Some(peers) = peers else { return self.run_app(lifecycle).await };
        lifecycle.formation = Some(tokio::spawn(formation::form(self.clone(), peers)).abort_handle());
        Ok(())
    }

    pub(super) async fn run_app(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        self.set_phase(Phase::Starting);
        match App::serve(self).await {
            Err(Hindrance::Damage(damage)) => {
                self.begin_rebuild(lifecycle, damage);
                Ok(())
            }
            started => self.keep(lifecycle, started),
        }
    }

    /// Damage in a journal that has just been written is not one to recover from.
    pub(super) async fn serve_salvaged(&self, lifecycle: &mut Lifecycle) -> Result<(), Error> {
        self.keep(lifecycle, App::serve(self).await)
    }

    fn keep(&self, lifecycle: &mut Lifecycle, started: Result<App, Hindrance>) -> Result<(), Error> {
        lifecycle.app =
            Some(started.map_err(Error::from).inspect_err(|error| self.set_phase(Phase::Failed(error.clone())))?);
        Ok(())
    }

    fn begin_rebuild(&self, lifecycle: &mut Lifecycle, damage: String) {
        lifecycle.last_run = None;
        lifecycle.formation = Some(tokio::spawn(rebuild::rebuild(self.clone(), damage)).abort_handle());
    }

    /// Ends the run `origin` of the app, whose store lacks records that the cluster counts on.
    pub(super) fn rebuild_after(&self, origin: Origin) {
        let node = self.clone();
        tokio::spawn(async move {
            let Some(mut lifecycle) = node.during(origin).await else { return };
            lifecycle.stop(&node, Phase::Starting).await;
            let damage =
                "this node lacks records that it had synced: its disk has lost them, or its data is an old copy";
            node.begin_rebuild(&mut lifecycle, damage.into());
        });
    }

    /// Ends the run `origin` of the app and gives up its store, unless that has come into use.
    pub(super) async fn start_as_new(&self, origin: Origin) -> Result<(), Error> {
        let (Some(mut lifecycle), Some(broker)) = (self.during(origin).await, self.broker()) else { return Ok(()) };
        lifecycle.stop(self, Phase::Starting).await;
        if summons::is_untouched(&broker.topology()) {
            self.renew(&mut lifecycle).await.inspect_err(|error| self.set_phase(Phase::Failed(error.clone())))?;
        }
        self.form_or_run(&mut lifecycle).await
    }

    /// The lock, if that run of the app has not ended.
    async fn during(&self, origin: Origin) -> Option<MutexGuard<'_, Lifecycle>> {
        let lifecycle = self.0.lifecycle.lock().await;
        lifecycle.app.as_ref().is_some_and(|app| app.broker.origin() == origin).then_some(lifecycle)
    }

    /// Stops the run `origin` of the app, which cannot go on, and leaves the node in `phase`.
    pub(super) fn abandon(&self, origin: Origin, phase: Phase) {
        let node = self.clone();
        tokio::spawn(async move {
            let Some(mut lifecycle) = node.during(origin).await else { return };
            // A cluster that never served holds nothing, and may have been founded on settings that get mended now.
            let has_never_served = node.broker().is_none() && node.identity().is_founder() && origin.boot == 1;
            let is_stillborn = has_never_served && matches!(phase, Phase::Failed(_));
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
        format!(
            "{name} has been removed from its cluster; `leveret salvage` makes it a cluster of its own with the data \
             that it has, and `leveretctl -n {name} reset` deletes that data"
        )
    }

    async fn after_start(&self) -> Phase {
        let mut status = self.0.status.subscribe();
        let settled = status.wait_for(|status| !matches!(status.phase, Phase::Starting)).await;
        settled.map_or(Phase::Stopped, |status| status.phase.clone())
    }

    /// Runs `steps` in a task of their own, so that a caller who hangs up cannot leave them half done.
    pub(super) async fn to_the_end<T: Send + 'static, F>(&self, steps: impl FnOnce(Self) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        tokio::spawn(steps(self.clone())).await.map_err(failure)?
    }
}
