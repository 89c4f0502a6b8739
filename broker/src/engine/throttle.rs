//! Paces the copying of backlogs to replicas that are catching up, so that clients keep their share of the node.

use std::collections::BTreeMap;

use leveret_cluster::raft::Millis;

use super::Budget;
use crate::ids::NodeId;

/// After this long without clients' messages, copying goes as fast as it can.
const QUIET_AFTER: Millis = 1000;

pub struct Throttle {
    /// Bytes a millisecond, to each node.
    rate: u64,
    /// More than this waiting for a link would hold up the messages behind it.
    most_waiting: usize,
    flows: BTreeMap<NodeId, Flow>,
    busy_until: Millis,
}

#[derive(Clone, Copy, Default)]
struct Flow {
    waiting: usize,
    /// What had been copied beyond the rate, at that time.
    debt: u64,
    at: Millis,
}

impl Throttle {
    pub fn new(budget: &Budget) -> Self {
        Self { rate: budget.copy_rate / 1000, most_waiting: 4 * budget.chunk, flows: BTreeMap::new(), busy_until: 0 }
    }

    pub fn on_traffic(&mut self, now: Millis) {
        self.busy_until = now + QUIET_AFTER;
    }

    /// What is published may be copied on top of the rate, or a growing backlog would outrun its copy.
    pub fn on_published(&mut self, bytes: usize) {
        self.flows.values_mut().for_each(|flow| flow.debt = flow.debt.saturating_sub(bytes as u64));
    }

    pub fn on_copied(&mut self, to: NodeId, bytes: usize, now: Millis) {
        let Flow { waiting, debt, .. } = self.flow(to, now);
        self.flows.insert(to, Flow { waiting: waiting + bytes, debt: debt + bytes as u64, at: now });
    }

    pub fn set_link_backlog(&mut self, to: NodeId, bytes: usize) {
        self.flows.entry(to).or_default().waiting = bytes;
    }

    /// When to ask again, unless more may be copied now.
    pub fn next_turn(&self, to: NodeId, now: Millis) -> Option<Millis> {
        let Flow { waiting, debt, .. } = self.flow(to, now);
        Some(now + debt.div_ceil(self.rate).max((waiting > self.most_waiting).into())).filter(|due| *due > now)
    }

    fn flow(&self, to: NodeId, now: Millis) -> Flow {
        let flow = self.flows.get(&to).copied().unwrap_or_default();
        let paid = if now < self.busy_until { (now - flow.at).saturating_mul(self.rate) } else { u64::MAX };
        Flow { debt: flow.debt.saturating_sub(paid), at: now, ..flow }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copying_waits_only_for_clients_or_a_full_link() {
        let (mut throttle, to) = (Throttle::new(&Budget { copy_rate: 1_000_000, ..Budget::default() }), NodeId(2));
        throttle.on_copied(to, 100_000, 10);
        assert_eq!(throttle.next_turn(to, 10), None);
        throttle.on_traffic(10);
        assert_eq!(throttle.next_turn(to, 10), Some(110));
        throttle.on_published(60_000);
        assert_eq!([20, 50].map(|now| throttle.next_turn(to, now)), [Some(50), None]);
        throttle.set_link_backlog(to, 100 << 20);
        assert_eq!([to, NodeId(3)].map(|to| throttle.next_turn(to, 5000)), [Some(5001), None]);
    }
}
