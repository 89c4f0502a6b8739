//! A queue as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use leveret_broker::Broker;
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Mirroring, QueueDef, Topology};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::running_nodes;
use crate::rates::MessageStats;
use crate::survey::{Report, messages};
use crate::tables::{self, Object};

#[derive(Serialize)]
struct QueueView<'a> {
    name: &'a str,
    vhost: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    durable: bool,
    auto_delete: bool,
    exclusive: bool,
    arguments: Object,
    policy: Option<&'a str>,
    operator_policy: Option<&'a str>,
    effective_policy_definition: Object,
    state: &'static str,
    /// The leader. Left out when it is one of several and unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a str>,
    members: Vec<&'a str>,
    online: Vec<&'a str>,
    #[serde(flatten)]
    answer: Option<Answer<'a>>,
}

/// What only the leader knows.
#[derive(Serialize)]
struct Answer<'a> {
    leader: Option<&'a str>,
    messages: u64,
    messages_ready: u64,
    messages_unacknowledged: u64,
    messages_delayed: u64,
    messages_dlx: u64,
    message_bytes: u64,
    message_stats: Object,
    messages_dropped: BTreeMap<&'static str, u64>,
    consumers: u32,
    #[serde(flatten)]
    mirrors: Option<Mirrors<'a>>,
}

/// Under the names that RabbitMQ 3 gives them.
#[derive(Serialize)]
struct Mirrors<'a> {
    slave_nodes: Vec<&'a str>,
    synchronised_slave_nodes: Vec<&'a str>,
}

pub struct Cluster {
    topology: Arc<Topology>,
    running: BTreeSet<NodeId>,
}

impl Cluster {
    pub fn of(broker: &Broker) -> Self {
        Self { topology: broker.topology(), running: running_nodes(broker) }
    }

    pub fn describe(&self, report: &Report) -> Value {
        let queue = &report.queue;
        let placed = || queue.placement.nodes();
        let (members, online) = match report.status() {
            Some(status) => (self.names(status.members.iter().copied()), self.names(status.online.iter().copied())),
            None => (self.names(placed()), self.names(placed().filter(|node| self.running.contains(node)))),
        };
        let answer = report.answer.as_ref().map(|(status, stats)| self.answer(queue, status, *stats));
        let state = match (&answer, online.len()) {
            (Some(_), _) => "running",
            (None, 0) => "down",
            (None, online) if 2 * online <= members.len() => "minority",
            (None, _) => "unresponsive",
        };
        let only_member = || (members.len() == 1).then(|| members[0]);
        json!(QueueView {
            name: &queue.name,
            vhost: &queue.vhost,
            kind: queue.kind.name(),
            durable: queue.durable,
            auto_delete: queue.auto_delete,
            exclusive: queue.owner.is_some(),
            arguments: tables::to_json(&queue.arguments),
            policy: queue.policy.as_ref().map(|policy| &*policy.name),
            operator_policy: queue.operator_policy.as_ref().map(|policy| &*policy.name),
            effective_policy_definition: tables::to_json(&queue.effective_definition()),
            state,
            node: answer.as_ref().map_or_else(only_member, |answer| answer.leader),
            members,
            online,
            answer,
        })
    }

    fn answer(&self, queue: &QueueDef, status: &QueueStatus, stats: MessageStats) -> Answer<'_> {
        let followers = |nodes: &[NodeId]| self.names(nodes.iter().copied().filter(|node| *node != status.leader));
        Answer {
            leader: self.name(status.leader),
            messages: messages(status),
            messages_ready: status.ready,
            messages_unacknowledged: status.unacknowledged,
            messages_delayed: status.delayed,
            messages_dlx: status.dead_letters_pending,
            message_bytes: status.message_bytes,
            message_stats: stats.to_json(),
            messages_dropped: status.dropped.iter().map(|(reason, count)| (reason.name(), *count)).collect(),
            consumers: status.consumers,
            mirrors: Mirroring::of_classic(queue).map(|_| Mirrors {
                slave_nodes: followers(&status.online),
                synchronised_slave_nodes: followers(&status.synchronised),
            }),
        }
    }

    fn name(&self, node: NodeId) -> Option<&str> {
        self.topology.member(node).map(|member| &*member.name)
    }

    fn names(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<&str> {
        let mut names: Vec<_> = nodes.filter_map(|node| self.name(node)).collect();
        names.sort_unstable();
        names
    }
}
