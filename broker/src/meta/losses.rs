//! Members whose data is gone for good, and how their queues go on.

use std::sync::Arc;

use super::change::{Verdict, unchanged_if};
use super::{Applied, Change, NewQueue, QueueDef, QueueKind, Topology, Touched, VhostUpdate};
use crate::Error;
use crate::ids::{NodeId, Origin, QueueId};

/// A node may have started this often without the cluster's hearing of it.
const UNHEARD_BOOTS: u32 = 16;
/// A majority that is lost may have admitted this many members without the others' hearing of it.
const UNHEARD_MEMBERS: u32 = 64;

impl Topology {
    /// It still lists a replica on a node that has been removed. Its group may or may not have a majority without that.
    pub fn is_bereaved(&self, queue: &QueueDef) -> bool {
        queue.placement.nodes().any(|node| self.was_removed(node))
    }

    fn begin_era(&mut self) {
        self.era += UNHEARD_BOOTS + self.members().map(|member| member.boot).max().unwrap_or(0);
    }

    pub(super) fn forget_member(&mut self, id: NodeId, lost: Vec<QueueId>, touched: &mut Touched) {
        self.begin_era();
        lost.into_iter().for_each(|queue| self.delete_queue(queue, touched));
        self.remove_member(id, touched);
    }

    /// The queues that would have outlived a restart of the lost node keep their definitions.
    fn pass_on(&mut self, lost: NodeId, to: NodeId, touched: &mut Touched) {
        let lasting = self.queues_on(lost).filter(|queue| queue.durable || queue.placement.nodes().count() > 1);
        for id in lasting.map(|queue| queue.id).collect::<Vec<_>>() {
            Arc::make_mut(&mut self.queues[&id]).placement.pass_on(lost, to, self.era);
            touched.queues.push(id);
        }
        self.remove_member(lost, touched);
    }

    pub(super) fn judge_replace_member(&self, id: NodeId, join_token: u64, is_forced: bool) -> Verdict {
        if let Some(successor) =
            self.members().find(|it| it.predecessors.contains(&id) && it.is_joining_with(join_token))
        {
            return Ok(Some(Applied::Member(successor.id)));
        }
        let member = self.existing_member(id)?;
        let is_another_loss = |node: NodeId| self.was_removed(node) && !member.predecessors.contains(&node);
        match self.queues_on(id).find(|queue| !is_forced && queue.placement.nodes().any(is_another_loss)) {
            None => Ok(None),
            Some(queue) => Err(Error::precondition_failed(format!(
                "{} has yet to get over the loss of another replica, and may need the data that {} had",
                queue.resource(),
                member.name
            ))),
        }
    }

    pub(super) fn replace_member(&mut self, id: NodeId, address: String, token: u64, touched: &mut Touched) -> NodeId {
        let former = self.members[&id].clone();
        let successor = self.add_member(former.name, address, token, touched);
        self.members[&successor].predecessors = [former.predecessors, vec![id]].concat();
        self.begin_era();
        self.pass_on(id, successor, touched);
        successor
    }

    pub(super) fn judge_refound_queue(&self, id: QueueId, version: u32) -> Verdict {
        let replicas = self.queue_by_id(id).and_then(|queue| queue.placement.replicas.as_ref());
        unchanged_if(replicas.is_none_or(|replicas| replicas.version != version))
    }

    pub(super) fn refound_queue(&mut self, id: QueueId, heir: NodeId, touched: &mut Touched) {
        Arc::make_mut(&mut self.queues[&id]).placement.refound(heir, self.era);
        touched.queues.push(id);
    }

    /// Removes all members but these, the first of which takes over the others' queues. False if none is a member.
    pub fn go_on_with(&mut self, survivors: &[NodeId]) -> bool {
        let Some(&heir) = survivors.iter().find(|node| self.member(**node).is_some()) else { return false };
        let lost: Vec<_> = self.members().map(|member| member.id).filter(|id| !survivors.contains(id)).collect();
        self.members[&heir].is_leaving = false;
        self.last_member += UNHEARD_MEMBERS;
        self.begin_era();
        lost.into_iter().for_each(|node| self.pass_on(node, heir, &mut Touched::default()));
        true
    }

    /// For a store that becomes a cluster of its own: a new member takes the place of all. Those of `stored` that were
    /// declared after this topology's time get names of their own.
    pub fn go_on_alone(&mut self, name: String, address: String, stored: impl Iterator<Item = QueueId>) -> NodeId {
        let touched = &mut Touched::default();
        let node = self.add_member(name, address, 0, touched);
        self.go_on_with(&[node]);
        self.queue_ids().collect::<Vec<_>>().into_iter().for_each(|queue| self.refound_queue(queue, node, touched));
        for id in stored {
            if id.0 > self.last_queue {
                self.last_queue = id.0 - 1;
                self.apply(Change::PutVhost(VhostUpdate { name: "/".into(), ..Default::default() }), touched).ok();
                self.declare_queue(stray(id, Origin { node, boot: 0 }), touched);
            }
        }
        node
    }

    pub fn has_heard_of(&self, queue: QueueId) -> bool {
        queue.0 <= self.last_queue
    }
}

fn stray(id: QueueId, home: Origin) -> NewQueue {
    NewQueue {
        vhost: "/".into(),
        // No client can have taken a name with this prefix.
        name: format!("{}salvaged.{}", super::RESERVED_PREFIX, id.0).into(),
        kind: QueueKind::Classic,
        durable: true,
        auto_delete: false,
        owner: None,
        arguments: Default::default(),
        home,
        reachable: Vec::new(),
    }
}
