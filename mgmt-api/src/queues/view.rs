//! A queue as JSON.

use std::collections::{BTreeMap, BTreeSet};

use leveret_broker::Broker;
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Mirroring, Name, QueueDef, Tier};
use leveret_broker::ops::{GivenSetting, Standing};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::cluster::running_nodes;
use crate::queues::replica_view::{ReplicaView, replicas};
use crate::stats::{Figure, Figures, LengthDetails, QueueStats, Subject};
use crate::streams::StreamCounts;
use crate::survey::{Report, is_majority, messages};
use crate::tables::{self, Object};

#[derive(Serialize, JsonSchema)]
pub struct Queue {
    name: Name,
    vhost: Name,
    #[serde(rename = "type")]
    kind: &'static str,
    durable: bool,
    auto_delete: bool,
    exclusive: bool,
    arguments: Object,
    pub policy: Option<Name>,
    operator_policy: Option<Name>,
    effective_policy_definition: Object,
    pub state: QueueState,
    /// The leader. Left out when it is one of several and unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<Name>,
    /// The nodes whose copies count towards a majority.
    pub members: Vec<Name>,
    pub online: Vec<Name>,
    /// Left out for a local queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Vec<ReplicaView<Name>>>,
    #[serde(flatten)]
    counts: Option<Counts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<QueueStats>,
}

/// Only a running queue has counts.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum QueueState {
    Running,
    /// None of its nodes can be reached.
    Down,
    /// Too few of them can.
    Minority,
    /// Enough of them can, but no leader answered.
    Unresponsive,
}

/// What only the leader knows.
#[derive(Serialize, JsonSchema)]
struct Counts {
    leader: Option<Name>,
    /// The ready, unacknowledged and delayed ones.
    messages: u64,
    messages_ready: u64,
    messages_unacknowledged: u64,
    /// Waiting for their delay or their retry.
    messages_delayed: u64,
    /// Dead letters that their targets have yet to confirm.
    messages_dlx: u64,
    /// The size of the bodies.
    message_bytes: u64,
    /// By reason, since the queue was declared.
    messages_dropped: BTreeMap<&'static str, u64>,
    consumers: u32,
    #[serde(flatten)]
    lengths: Option<LengthDetails>,
    #[serde(flatten)]
    mirrors: Option<Mirrors>,
    /// Only of a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<StreamCounts>,
}

/// Under the names that RabbitMQ 3 gives them.
#[derive(Serialize, JsonSchema)]
struct Mirrors {
    slave_nodes: Vec<Name>,
    synchronised_slave_nodes: Vec<Name>,
}

/// Of a running queue that has a Raft group.
#[derive(Serialize, JsonSchema)]
pub struct Replication {
    term: u64,
    /// How many committed log entries each other replica lacks.
    replica_lag: BTreeMap<Name, u64>,
}

/// One value that an argument or a policy gives.
#[derive(Serialize, JsonSchema)]
pub struct QueueSetting {
    /// As a policy has it, without `x-`.
    name: String,
    value: Value,
    source: SettingSource,
    standing: SettingStanding,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SettingSource {
    Argument,
    Policy,
    OperatorPolicy,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SettingStanding {
    InForce,
    /// Another source wins.
    Overridden,
    /// It is stored, and the queue does not act on it.
    Idle,
}

impl From<GivenSetting<'_>> for QueueSetting {
    fn from(GivenSetting { name, value, tier, standing }: GivenSetting) -> Self {
        let source = match tier {
            None => SettingSource::Argument,
            Some(Tier::User) => SettingSource::Policy,
            Some(Tier::Operator) => SettingSource::OperatorPolicy,
        };
        let standing = match standing {
            Standing::InForce => SettingStanding::InForce,
            Standing::Overridden => SettingStanding::Overridden,
            Standing::Idle => SettingStanding::Idle,
        };
        Self { name: name.to_owned(), value: tables::value_to_json(value), source, standing }
    }
}

/// The counts that can be sorted by before a queue is described. A queue without them comes first.
pub fn sort_key(field: &str) -> Option<fn(&Report) -> u64> {
    fn rank(report: &Report, count: fn(&QueueStatus) -> u64) -> u64 {
        report.status().map_or(0, |status| count(status) + 1)
    }
    Some(match field {
        "messages" => |report| rank(report, messages),
        "messages_ready" => |report| rank(report, |status| status.ready),
        "messages_unacknowledged" => |report| rank(report, |status| status.unacknowledged),
        "messages_delayed" => |report| rank(report, |status| status.delayed),
        "message_bytes" => |report| rank(report, |status| status.message_bytes),
        "consumers" => |report| rank(report, |status| status.consumers.into()),
        _ => return None,
    })
}

/// What the queues of one answer have in common.
pub struct Describer {
    names: BTreeMap<NodeId, Name>,
    running: BTreeSet<NodeId>,
    figures: Option<Figures>,
}

impl Describer {
    pub fn new(broker: &Broker, figures: Option<Figures>) -> Self {
        let names = broker.topology().members().map(|member| (member.id, Name::from(&*member.name))).collect();
        Self { names, running: running_nodes(broker), figures }
    }

    pub fn describe(&self, report: &Report) -> Queue {
        let queue = &report.queue;
        let placed = || queue.placement.nodes();
        let (members, online) = match report.status() {
            Some(status) => (self.names(status.members.iter().copied()), self.names(status.online.iter().copied())),
            None => (self.names(placed()), self.names(placed().filter(|node| self.running.contains(node)))),
        };
        let figure = self.figures.as_ref().map(|figures| figures.get(&Subject::Queue(queue.id)));
        let counts = report.status().map(|status| self.counts(queue, status, figure.as_ref()));
        let only_member = || (members.len() == 1).then(|| members[0].clone());
        Queue {
            name: queue.name.clone(),
            vhost: queue.vhost.clone(),
            kind: queue.kind.name(),
            durable: queue.durable,
            auto_delete: queue.auto_delete,
            exclusive: queue.owner.is_some(),
            arguments: tables::to_json(&queue.arguments),
            policy: queue.policy.as_ref().map(|policy| policy.name.clone()),
            operator_policy: queue.operator_policy.as_ref().map(|policy| policy.name.clone()),
            effective_policy_definition: tables::to_json(&queue.effective_definition()),
            state: match (&counts, online.len()) {
                (Some(_), _) => QueueState::Running,
                (None, 0) => QueueState::Down,
                (None, online) if is_majority(online, members.len()) => QueueState::Unresponsive,
                (None, _) => QueueState::Minority,
            },
            node: counts.as_ref().map_or_else(only_member, |counts| counts.leader.clone()),
            members,
            online,
            replicas: queue.placement.replicas.as_ref().map(|_| self.replicas(report)),
            counts,
            message_stats: figure.and_then(|figure| figure.queue_stats()),
        }
    }

    pub fn leader(&self, status: &QueueStatus) -> Option<Name> {
        self.names.get(&status.leader).cloned()
    }

    pub fn replication(&self, report: &Report) -> Option<Replication> {
        let status = report.status().filter(|_| report.queue.placement.replicas.is_some())?;
        let named = status.lag.iter().filter_map(|(node, lag)| Some((self.names.get(node)?.clone(), *lag)));
        Some(Replication { term: status.term, replica_lag: named.collect() })
    }

    fn replicas(&self, report: &Report) -> Vec<ReplicaView<Name>> {
        let named = |ReplicaView { node, state, lag, messages_to_copy }| {
            Some(ReplicaView { node: self.names.get(&node)?.clone(), state, lag, messages_to_copy })
        };
        let mut replicas: Vec<_> = replicas(report, &self.running).filter_map(named).collect();
        replicas.sort_unstable_by(|a, b| a.node.cmp(&b.node));
        replicas
    }

    fn counts(&self, queue: &QueueDef, status: &QueueStatus, figure: Option<&Figure>) -> Counts {
        let followers = |nodes: &[NodeId]| self.names(nodes.iter().copied().filter(|node| *node != status.leader));
        Counts {
            leader: self.leader(status),
            messages: messages(status),
            messages_ready: status.ready,
            messages_unacknowledged: status.unacknowledged,
            messages_delayed: status.delayed,
            messages_dlx: status.dead_letters_pending,
            message_bytes: status.message_bytes,
            messages_dropped: status.dropped.iter().map(|(reason, count)| (reason.name(), *count)).collect(),
            consumers: status.consumers,
            lengths: figure.map(Figure::lengths),
            mirrors: Mirroring::of_classic(queue).map(|_| Mirrors {
                slave_nodes: followers(&status.online),
                synchronised_slave_nodes: followers(&status.synchronised),
            }),
            stream: status.stream.as_deref().map(StreamCounts::of),
        }
    }

    fn names(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<Name> {
        let mut names: Vec<_> = nodes.filter_map(|node| self.names.get(&node).cloned()).collect();
        names.sort_unstable();
        names
    }
}
