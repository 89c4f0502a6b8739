//! The nodes of the cluster, and what becomes of their queues when they start.

use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::{Applied, Name, QueueDef, Topology, Touched};
use crate::Error;
use crate::ids::{NodeId, Origin};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: NodeId,
    /// `NAME@host`.
    pub name: String,
    /// `host:cluster-port`.
    pub address: String,
    /// 0 until the node first starts as a member. It is given no replicas before that.
    pub boot: u32,
    /// Tells a repeated request to join from another node of the same name.
    pub join_token: u64,
}

impl Topology {
    pub(super) fn judge_add_member(&self, name: &str, join_token: u64) -> Verdict {
        match self.members().find(|member| member.name == name) {
            None => Ok(None),
            Some(member) if member.join_token == join_token => Ok(Some(Applied::Member(member.id))),
            Some(_) => Err(Error::precondition_failed(format!("the cluster already has a member named '{name}'"))),
        }
    }

    pub(super) fn add_member(&mut self, name: String, address: String, token: u64, touched: &mut Touched) -> NodeId {
        self.last_member += 1;
        let id = NodeId(self.last_member);
        self.members.insert(id, Member { id, name, address, boot: 0, join_token: token });
        touched.members = true;
        id
    }

    pub(super) fn judge_node_started(&self, origin: Origin) -> Verdict {
        unchanged_if(origin.boot <= self.existing_member(origin.node)?.boot)
    }

    pub(super) fn existing_member(&self, id: NodeId) -> Result<&Member, Error> {
        self.member(id).ok_or_else(|| Error::not_found(format!("node {} is not a member of the cluster", id.0)))
    }

    pub(super) fn node_started(&mut self, origin: Origin, name: String, address: String, touched: &mut Touched) {
        if let Some(member) = self.members.get_mut(&origin.node) {
            *member = Member { name, address, boot: origin.boot, ..*member };
        }
        touched.members = true;

        let alone = self.members.len() == 1;
        let is_lost = |queue: &QueueDef| {
            let home = queue.placement.home;
            let was_only_there = alone || (home.node == origin.node && queue.placement.replicas.is_none());
            !queue.durable && was_only_there && home != origin
        };
        let lost: Vec<_> = self.queues().filter(|queue| is_lost(queue)).map(|queue| queue.id).collect();
        lost.into_iter().for_each(|id| self.delete_queue(id, touched));
        if alone {
            let vhosts: Vec<Name> = self.vhosts.keys().cloned().collect();
            vhosts.iter().for_each(|name| self.vhost_mut(name).delete_transient_exchanges());
        }
        self.revise_queues(touched, |_, queue| queue.policy.clone());
    }
}
