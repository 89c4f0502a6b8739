//! What the metadata's leader does about a member that stays down.

use leveret_cluster::raft::Millis;

use super::Engine;
use super::metadata::Waiter;
use crate::ids::Origin;
use crate::meta::{Change, Member};

impl Engine {
    /// The exclusive queues of a node that stays away go, as their connections have.
    pub(super) fn release_lost_nodes(&mut self) {
        const LOST_AFTER: Millis = 5000;
        let (topology, now) = (self.metadata.topology(), self.context.host.now);
        let is_lost = |origin: &Origin| {
            self.context.liveness.down_since(origin.node).is_some_and(|since| since + LOST_AFTER <= now)
                && topology.has_exclusive_queues(*origin)
        };
        let members = topology.members().map(|member| Origin { node: member.id, boot: member.boot });
        for origin in members.filter(|origin| self.metadata.leads() && is_lost(origin)).collect::<Vec<_>>() {
            self.metadata.submit(Change::NodeLost { origin }, Waiter::Nobody, false, now);
        }
    }

    pub(super) fn note_absent_nodes(&mut self) {
        let (liveness, now) = (&self.context.liveness, self.context.host.now);
        let change = |member: &Member| {
            let is_absent = match liveness.down_since(member.id) {
                Some(since) => member.is_absent || since.saturating_add(self.context.budget.replace_after) <= now,
                None => member.is_absent && !self.context.host.reaches(member.id),
            };
            (is_absent != member.is_absent).then_some(Change::SetAbsent { node: member.id, is_absent })
        };
        let change = self.metadata.topology().members().find_map(change);
        if let Some(change) = change.filter(|_| self.metadata.leads()) {
            self.metadata.submit(change, Waiter::Nobody, false, now);
        }
    }
}
