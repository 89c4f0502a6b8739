//! A node's place in its cluster: its replicas, draining it, leaving, and forgetting a member.

use std::time::Duration;

use tokio::time::timeout;

use super::{Login, Role, failure, stopping};
use crate::engine::api::QueueStatus;
use crate::engine::{Conditions, Input};
use crate::ids::{NodeId, QueueId};
use crate::meta::Change;
use crate::{Broker, Error};

impl Broker {
    /// Moves all of this node's queues to the others, and returns once the cluster needs nothing more of it. It takes a
    /// majority, and as long as the copying does. If it is abandoned, the node stays a member.
    pub async fn leave_cluster(&self) -> Result<(), Error> {
        let (node, mut conditions, mut changes) = (self.origin().node, self.conditions(), self.topology_changes());
        let leaving = async {
            if self.topology().member(node).is_some() {
                self.commit(Change::Evacuate { node }).await?;
            }
            loop {
                self.judge_and_change(&Login::cookie_holder(), Change::RemoveMember { node, lost: None }).await?;
                changes.changed().await.map_err(|_| stopping())?;
            }
        };
        tokio::select! {
            biased;
            Ok(_) = conditions.wait_for(|conditions| conditions.is_dismissed) => Ok(()),
            failed = leaving => failed,
        }
    }

    pub async fn set_replicas(
        &self,
        login: &Login,
        queues: Vec<QueueId>,
        node: NodeId,
        is_wanted: bool,
    ) -> Result<(), Error> {
        login.require(Role::Administrator)?;
        let count = queues.len();
        self.judge_and_change(login, Change::SetReplicas { queues, node, is_wanted }).await?;
        tracing::info!(by = ?login.name(), node = node.0, count, is_wanted, "changed the replicas of queues");
        Ok(())
    }

    /// Returns once this node has no clients, and leads no queue that a node in service could lead, or has tried for 10 s.
    pub async fn drain(&self) {
        self.order(Input::Drain(true));
        let me = self.origin().node;
        let settled = async {
            loop {
                tokio::time::sleep(Duration::from_millis(50)).await;
                let Conditions { drained, .. } = self.conditions().borrow().clone();
                let has_heir = |status: &QueueStatus| status.synchronised.iter().any(|node| !drained.contains(node));
                let leads = self.census().await.iter().any(|(_, status)| has_heir(status));
                if drained.contains(&me) && !leads && self.registry().connections().is_empty() {
                    break;
                }
            }
        };
        timeout(Duration::from_secs(10), settled).await.ok();
    }

    pub fn revive(&self) {
        self.order(Input::Drain(false));
    }

    pub fn is_drained(&self) -> bool {
        self.conditions().borrow().drained.contains(&self.origin().node)
    }

    /// Goes on with these members alone, since the others, and with them the majority, are gone for good.
    pub async fn recover_cluster(&self, survivors: Vec<NodeId>) -> Result<(), Error> {
        const PATIENCE: Duration = Duration::from_secs(30);
        self.order(Input::Recover(survivors.clone()));
        timeout(PATIENCE, self.conditions().wait_for(|conditions| conditions.has_majority)).await.ok();
        let (has_majority, topology) = (self.conditions().borrow().has_majority, self.topology());
        match topology.members().all(|member| survivors.contains(&member.id)) {
            true if has_majority => Ok(()),
            false if has_majority => Err(Error::precondition_failed("the majority came back, so nothing was changed")),
            _ => Err(failure("the nodes that are left have not agreed; check that all of them run, and try again")),
        }
    }

    /// Removes a member that is gone for good. `lost` are the queues of which no other node has a whole copy.
    pub async fn forget_member(&self, login: &Login, node: NodeId, lost: Vec<QueueId>) -> Result<(), Error> {
        login.require(Role::Administrator)?;
        if node == self.origin().node || self.conditions().borrow().peers_up.contains(&node) {
            let text =
                "the node is running: `leveretctl stop_app` and `reset` there take it out without losing a message";
            return Err(Error::precondition_failed(text));
        }
        self.judge_and_change(login, Change::RemoveMember { node, lost: Some(lost) }).await.map(drop)
    }
}
