//! Spreads the leaders of replicated queues over the nodes. Each node gives away what it has above the mean.

use std::collections::BTreeMap;

use leveret_cluster::raft::Millis;

use super::Engine;
use crate::ids::{NodeId, QueueId};

const COUNT_EVERY: Millis = 3000;
/// A queue is fastest beside its clients, and a node that has just come back may go again.
const TOLERATED_FOR: Millis = 30_000;
const INSISTED_FOR: Millis = 10_000;
const MOST_AT_ONCE: usize = 2000;

#[derive(Default)]
pub struct Balance {
    count_at: Millis,
    /// Until then an operator wants the leaders spread, without the usual tolerance.
    insists_until: Millis,
    uneven_since: Option<Millis>,
}

impl Engine {
    /// Tells the others how many queues this node leads, and gives some away if that has long been too many.
    pub(super) fn keep_balance(&mut self) {
        let now = self.context.host.now;
        if self.balance.count_at > now || self.context.host.peers.is_empty() {
            return;
        }
        let insists = self.balance.insists_until > now;
        self.balance.count_at = if insists { now } else { now + COUNT_EVERY };
        let (loads, mean) = self.loads();
        let own = loads[&self.context.origin.node];
        if own <= mean {
            self.balance.uneven_since = None;
        } else if own > mean + (mean / 10).max(1) {
            self.balance.uneven_since.get_or_insert(now);
        }
        if insists || self.balance.uneven_since.is_some_and(|since| since + TOLERATED_FOR <= now) {
            self.give_away(loads, mean, insists);
        }
    }

    /// The others are told to count at the same time, so the first step waits for the next chores.
    pub(super) fn begin_rebalance(&mut self) {
        self.count_leaders();
        (self.balance.count_at, self.balance.insists_until) = (0, self.context.host.now + INSISTED_FOR);
    }

    fn count_leaders(&mut self) {
        let leads = self.queues.replicas().filter(|it| it.leads() && it.def.placement.nodes().nth(1).is_some()).count();
        self.context.report(|report| report.leads = leads as u32);
    }

    /// Of the nodes that are as fit as this one, with the mean rounded up.
    fn loads(&mut self) -> (BTreeMap<NodeId, u32>, u32) {
        self.count_leaders();
        let liveness = &self.context.liveness;
        let own = liveness.report_of(self.context.origin.node).fitness();
        let equals = liveness.nodes_with(|report| report.fitness() == own);
        let loads: BTreeMap<_, _> = equals.into_iter().map(|node| (node, liveness.report_of(node).leads)).collect();
        let mean = loads.values().sum::<u32>().div_ceil(loads.len() as u32);
        (loads, mean)
    }

    /// Unless it `insists`, queues that ask to be led beside their clients stay.
    fn give_away(&mut self, mut loads: BTreeMap<NodeId, u32>, mean: u32, insists: bool) {
        let (mut own, mut moves) = (loads[&self.context.origin.node], Vec::<(QueueId, NodeId)>::new());
        for replica in self.queues.replicas() {
            if moves.len() == MOST_AT_ONCE || (own <= mean && !insists) {
                break;
            }
            if !insists && replica.def.text_setting("queue-leader-locator") == Some("client-local") {
                continue;
            }
            let heirs = replica.heirs(&self.context).into_iter().filter_map(|node| Some((*loads.get(&node)?, node)));
            if let Some((_, heir)) = heirs.min().filter(|&(load, _)| load + 1 < own) {
                own -= 1;
                loads.entry(heir).and_modify(|load| *load += 1);
                moves.push((replica.def.id, heir));
            }
        }
        for &(queue, heir) in &moves {
            self.queues.replica(queue).into_iter().for_each(|replica| replica.hand_over_to(heir, &self.context));
        }
    }
}
