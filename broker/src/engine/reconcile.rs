//! The metadata says what should exist, and this makes the node's replicas match it.

use leveret_storage::Packed;

use super::Engine;
use super::envelope::Envelope;
use super::metadata::Waiter;
use crate::ids::{NodeId, QueueId};
use crate::meta::Change;
use crate::queue::Replica;

impl Engine {
    pub(super) fn run_metadata(&mut self) {
        let now = self.context.host.now;
        for change in self.context.changes.drain(..) {
            self.metadata.submit(change, Waiter::Nobody, true, now);
        }
        for (token, id, status) in self.context.deletions.drain(..) {
            self.metadata.submit(Change::DeleteQueue { id }, Waiter::Deletion(token, status.into()), false, now);
        }
        if !self.metadata.is_due(now) {
            return;
        }
        let news = self.metadata.run(&mut self.context);
        while let Some(&node) = self.context.host.peers.iter().find(|it| self.metadata.is_rid_of(**it, &self.context)) {
            self.on_liveness(node, false);
            self.dismiss(node);
        }
        if !news.is_changed {
            return;
        }
        if let Err(error) = self.claim() {
            tracing::error!(%error, "cannot use what was salvaged");
        }
        let topology = self.metadata.topology();
        self.context.out.topology = Some(topology.clone());
        if news.is_replaced || news.touched.members {
            self.survey.on_members_changed();
            let started = topology.members().filter(|member| member.boot > 0);
            started.for_each(|member| self.context.liveness.expect(member.id, now));
        }
        let touched = match news.is_replaced {
            true => self.queues.ids().into_iter().chain(topology.queue_ids()).collect(),
            false => news.touched.queues,
        };
        touched.into_iter().for_each(|queue| self.reconcile(queue));
        for (from, envelope) in std::mem::take(&mut self.early) {
            self.on_envelope(from, envelope);
        }
    }

    /// From here on its link counts as down, so nothing that it says can disturb the cluster.
    pub(super) fn dismiss(&mut self, node: NodeId) {
        self.context.out.parcels.push((node, Envelope::Dismissal(self.metadata.generation()).pack()));
    }

    /// A message from the queue's group shows that it has gone on without the salvaged copy.
    pub(super) fn give_up_dormant(&mut self, queue: QueueId) {
        if self.queues.look_at(queue).is_some_and(Replica::is_dormant) {
            self.queues.remove_replica(queue, &mut self.context);
            self.reconcile(queue);
        }
    }

    fn reconcile(&mut self, queue: QueueId) {
        let context = &mut self.context;
        let Some(def) = self.metadata.topology().queue_by_id(queue) else {
            let is_counted = self.queues.replica(queue).is_some_and(|it| !it.def.is_hidden() && it.leads());
            context.out.queues_deleted += u64::from(is_counted);
            return self.queues.remove(queue, self.metadata.topology(), context);
        };
        let is_new = def.placement.home == context.origin
            && def.placement.replicas.as_ref().is_none_or(|replicas| replicas.wanted == replicas.founders)
            && self.queues.replica(queue).is_none();
        context.out.queues_created += u64::from(is_new && !def.is_hidden());
        self.queues.redefine(def, context.host.now);
        let node = context.origin.node;
        let Some(replicas) = &def.placement.replicas else {
            if def.placement.home.node == node && self.queues.replica(queue).is_none() {
                self.queues.add_replica(Replica::local(def.clone(), context));
            }
            return;
        };
        let ours = replicas.on(node);
        match (self.queues.replica(queue), ours) {
            (Some(present), Some(ours)) if present.id() == Some(ours) => {}
            (Some(present), Some(ours)) if replicas.founders.contains(&ours) => match replicas.is_refounded() {
                true => present.refound(ours, context),
                false => present.replicate(ours, context),
            },
            (Some(present), Some(_)) if present.id().is_none() => present.resign(context),
            (_, ours) => {
                self.queues.remove_replica(queue, context);
                if let Some(ours) = ours {
                    self.queues.add_replica(Replica::replicated(def.clone(), ours, replicas, context));
                }
            }
        }
    }
}
