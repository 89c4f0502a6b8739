//! What must hold once all faults are mended.

use std::collections::BTreeMap;

use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::Topology;
use leveret_broker::salvage::{Audit, Salvage};
use leveret_storage::segment;

use crate::clients::Mode;
use crate::cluster::Cluster;
use crate::world::{BUDGET, SECOND};

impl Cluster {
    /// Progress must return, and the replicas agree. When the queues are drained, nothing may be missing, and nothing
    /// left on any node.
    pub fn finish(mut self) -> u64 {
        self.revive_all();
        self.queues.iter_mut().for_each(|clients| clients.hoard = false);
        self.set_clients(true, true);
        let healed = self.world.now;
        self.wait("confirms to return", |cluster| {
            cluster.queues.iter().all(|clients| clients.last_confirm > healed || clients.mode == Mode::Graveyard)
        });
        self.set_clients(false, false);
        let agreed = (0..60).any(|_| {
            self.run_for(SECOND / 2);
            self.disagreement().is_none()
        });
        assert!(agreed, "the replicas do not agree: {}", self.disagreement().unwrap());
        self.set_clients(false, true);
        (0..self.queues.len()).for_each(|index| self.drain(index));
        self.wait("each message to be acknowledged or dead-lettered", |cluster| {
            let mut pairs = cluster.queues.windows(2).filter(|pair| pair[0].mode == Mode::Eventful);
            pairs.all(|pair| pair[0].is_accounted_for_with(&pair[1]))
        });
        self.wait("segments to be deleted", |cluster| {
            cluster.members().into_iter().all(|node| segment::list(cluster.world.disk(node)).unwrap().is_empty())
        });
        self.run_for(SECOND);
        self.queues.clear();
        self.members()
            .into_iter()
            .for_each(|node| assert_eq!(self.stop(node), 0, "{node:?} has applied every removal"));
        self.world.trace()
    }

    pub fn drain(&mut self, index: usize) {
        self.wait(&format!("every confirmed message of queue {index}"), |cluster| cluster.queues[index].is_settled());
        self.wait("an empty queue with all its replicas", |cluster| {
            let node = cluster.members()[0];
            let (status, queue) = (cluster.status(node, index), cluster.queues[index].queue);
            let mut wanted: Vec<NodeId> =
                cluster.topology(node).queue_by_id(queue).unwrap().placement.nodes().collect();
            wanted.sort_unstable();
            status.ready + status.unacknowledged + status.delayed + status.dead_letters_pending == 0
                && status.synchronised == wanted
                && status.members == wanted
        });
    }

    pub fn topology(&self, node: NodeId) -> &Topology {
        self.world.engine(node).unwrap().topology()
    }

    /// By what a start would read from each disk. Damaged segments take their time to be mended.
    fn disagreement(&self) -> Option<String> {
        let topology = self.topology(self.members()[0]);
        let mut copies = BTreeMap::<QueueId, Vec<Audit>>::new();
        for node in self.members() {
            let disk = self.world.disk(node);
            let stored = Salvage::of_sound(disk, BUDGET.journal).unwrap();
            if stored.topology.as_ref().map(Topology::encode) != Some(topology.encode()) {
                return Some(format!("{node:?} has other metadata"));
            }
            let audits = stored.audit(disk, |queue| queue.placement.nodes().any(|it| it == node)).unwrap();
            audits.into_iter().for_each(|(queue, audit)| copies.entry(queue).or_default().push(audit));
        }
        let agree = |a: &Audit, b: &Audit| match a.unreadable + b.unreadable {
            0 => a == b,
            _ => a.readable + a.unreadable == b.readable + b.unreadable,
        };
        let differing = copies.iter().find(|(_, audits)| !audits.iter().all(|a| audits.iter().all(|b| agree(a, b))));
        differing.map(|copies| format!("{copies:?}"))
    }
}
