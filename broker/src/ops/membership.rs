//! Leaving a cluster, and forgetting a member.

use super::{Login, Role, failure};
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
                changes.changed().await.map_err(|_| failure("the node is stopping"))?;
            }
        };
        tokio::select! {
            biased;
            Ok(_) = conditions.wait_for(|conditions| conditions.is_dismissed) => Ok(()),
            failed = leaving => failed,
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
