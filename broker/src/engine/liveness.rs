//! What this node knows of the others: who is up, and what each last said of itself.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use leveret_cluster::raft::Millis;
use serde::{Deserialize, Serialize};

use crate::ids::NodeId;

/// How long a member has to show up, when we first hear of it, before it counts as down.
const GRACE: Millis = 1000;

/// Sent when a link comes up and whenever it changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub metadata_applied: u64,
    pub has_disk_alarm: bool,
    pub has_memory_alarm: bool,
    /// The largest batch that the node's disk has room for.
    pub largest_batch: usize,
    pub has_stalled_disk: bool,
    pub is_stopping: bool,
    pub is_drained: bool,
    /// How many queues with several replicas it led a few seconds ago.
    pub leads: u32,
    /// How many other nodes it reaches.
    pub links: u32,
}

impl Report {
    /// As a leader. More is better.
    pub fn fitness(&self) -> impl Ord + use<> {
        (!self.is_stopping, !self.has_stalled_disk, !self.is_drained, self.links, !self.has_disk_alarm)
    }
}

impl Default for Report {
    fn default() -> Self {
        Self {
            metadata_applied: 0,
            has_disk_alarm: false,
            has_memory_alarm: false,
            largest_batch: usize::MAX,
            has_stalled_disk: false,
            is_stopping: false,
            is_drained: false,
            leads: 0,
            links: 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conditions {
    pub peers_up: BTreeSet<NodeId>,
    /// The node is in touch with a majority and has caught up. Otherwise its topology may be stale.
    pub has_majority: bool,
    pub disk_alarms: BTreeSet<NodeId>,
    pub memory_alarms: BTreeSet<NodeId>,
    /// The nodes that an operator has taken out of service.
    pub drained: BTreeSet<NodeId>,
    /// This node has been removed from its cluster, and the others no longer listen to it.
    pub is_dismissed: bool,
    /// This node lacks records that it had told others were on its disk.
    pub has_forgotten: bool,
}

impl Conditions {
    /// As in RabbitMQ, an alarm on one node blocks the publishers on all.
    pub fn blocks_publishers(&self) -> bool {
        !(self.disk_alarms.is_empty() && self.memory_alarms.is_empty())
    }
}

#[derive(Default)]
pub struct Liveness {
    /// The nodes that are up, this one included.
    reports: BTreeMap<NodeId, Report>,
    expected: BTreeMap<NodeId, Millis>,
    /// When each node that we know of last came or went.
    changed_at: BTreeMap<NodeId, Millis>,
    pub is_dismissed: bool,
    is_changed: bool,
}

impl Liveness {
    pub fn expect(&mut self, node: NodeId, now: Millis) {
        if let Entry::Vacant(unknown) = self.changed_at.entry(node) {
            unknown.insert(now);
            self.expected.insert(node, now + GRACE);
        }
        self.is_changed = true;
    }

    pub fn set(&mut self, node: NodeId, is_up: bool, now: Millis) {
        self.changed_at.insert(node, now);
        self.expected.remove(&node);
        match is_up {
            true => self.reports.insert(node, Report::default()),
            false => self.reports.remove(&node),
        };
        self.is_changed = true;
    }

    /// False if there is nothing new in it.
    pub fn on_report(&mut self, node: NodeId, report: Report) -> bool {
        let is_new = self.reports.get_mut(&node).is_some_and(|known| std::mem::replace(known, report) != report);
        self.is_changed |= is_new;
        is_new
    }

    pub fn on_dismissal(&mut self) {
        (self.is_dismissed, self.is_changed) = (true, true);
    }

    pub fn report_of(&self, node: NodeId) -> Report {
        self.reports.get(&node).copied().unwrap_or_default()
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.expected.values().copied().min()
    }

    pub fn take_overdue(&mut self, now: Millis) -> Option<NodeId> {
        self.expected.extract_if(.., |_, due| *due <= now).next().map(|(node, _)| node)
    }

    pub fn is_down(&self, node: NodeId) -> bool {
        !self.reports.contains_key(&node) && !self.expected.contains_key(&node)
    }

    pub fn down_since(&self, node: NodeId) -> Option<Millis> {
        self.changed_at.get(&node).copied().filter(|_| self.is_down(node))
    }

    pub fn not_down(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.reports.keys().chain(self.expected.keys()).copied()
    }

    pub fn all_have_applied(&self, index: u64) -> bool {
        self.reports.values().all(|report| report.metadata_applied >= index)
    }

    pub fn disks_can_take(&self, bytes: usize) -> bool {
        self.reports.values().all(|report| bytes <= report.largest_batch)
    }

    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.is_changed)
    }

    pub fn nodes_with(&self, has: impl Fn(&Report) -> bool) -> BTreeSet<NodeId> {
        self.reports.iter().filter(|(_, report)| has(report)).map(|(&node, _)| node).collect()
    }
}
