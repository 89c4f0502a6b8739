//! Leaving a cluster.

use super::{Login, failure};
use crate::meta::Change;
use crate::{Broker, Error};

impl Broker {
    /// Moves all of this node's queues to the others, and returns once the cluster needs nothing more of it. It takes a
    /// majority, and as long as the copying does. If it is abandoned, the node stays a member.
    pub async fn leave_cluster(&self) -> Result<(), Error> {
        let (node, mut conditions, mut changes) = (self.origin().node, self.conditions(), self.topology_changes());
        let leaving = async {
            if self.topology().member(node).is_some() {
                self.commit(Change::SetLeaving { node, is_leaving: true }).await?;
            }
            while self.topology().queues_on(node).any(|queue| queue.owner.is_none()) {
                changes.changed().await.map_err(|_| failure("the node is stopping"))?;
            }
            self.judge_and_change(&Login::cookie_holder(), Change::RemoveMember { node }).await?;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            Ok(_) = conditions.wait_for(|conditions| conditions.is_dismissed) => Ok(()),
            failed = leaving => failed,
        }
    }
}
