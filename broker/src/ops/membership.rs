//! A node's place in its cluster: its replicas, draining it, leaving, and forgetting a member.

use std::time::Duration;

use super::{Login, Role, failure};
use crate::engine::api::QueueStatus;
use crate::engine::{Conditions, Input};
use crate::ids::{NodeId, QueueId};
use crate::meta::{Change, Loss};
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
                self.judge_and_change(&Login::cookie_holder(), Change::RemoveMember { node, loss: None }).await?;
                changes.changed().await.map_err(|_| failure("the node is stopping"))?;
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
        tokio::time::timeout(Duration::from_secs(10), settled).await.ok();
    }

    pub fn revive(&self) {
        self.order(Input::Drain(false));
    }

    pub fn is_drained(&self) -> bool {
        self.conditions().borrow().drained.contains(&self.origin().node)
    }

    /// Removes a member that is gone for good.
    pub async fn forget_member(&self, login: &Login, node: NodeId, loss: Loss) -> Result<(), Error> {
        login.require(Role::Administrator)?;
        if node == self.origin().node || self.conditions().borrow().peers_up.contains(&node) {
            let text =
                "the node is running: `leveretctl stop_app` and `reset` there take it out without losing a message";
            return Err(Error::precondition_failed(text));
        }
        self.judge_and_change(login, Change::RemoveMember { node, loss: Some(loss) }).await.map(drop)
    }
}
