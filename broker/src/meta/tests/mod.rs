//! Short ways to build changes and to look at the result, for the tests of the metadata and of routing.

mod access;
mod definitions;
mod placing;
mod properties;

use leveret_protocol::{FieldTable, FieldValue};
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::ids::{ClientId, Origin, ReplicaId};
use crate::routing::Router;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Nodes `n1` and up, each in its first boot.
pub fn cluster(nodes: u32) -> Topology {
    let mut topology = Topology::default();
    topology.run(first_changes("n1", "host:1", Some(Default::default())));
    (1..=nodes).for_each(|node| topology.run([add_member(node, 0), started(node, 1)]));
    topology
}

impl Topology {
    #[track_caller]
    pub(crate) fn run(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            self.apply(change, &mut Touched::default()).unwrap();
        }
    }

    /// The names of the queues that a message reaches.
    pub(crate) fn reached(&self, exchange: &str, key: &str, properties: &[u8]) -> Vec<&str> {
        let mut queues = Vec::new();
        if let Some(router) = Router::new(self.vhost("/").unwrap(), exchange.as_bytes()) {
            router.route(key.as_bytes(), properties, &mut queues);
        }
        queues.into_iter().map(|id| &*self.queue_by_id(id).unwrap().name).collect()
    }

    fn replicas(&self, queue: &str) -> &Replicas {
        self.queue("/", queue).unwrap().placement.replicas.as_ref().unwrap()
    }

    fn is_local(&self, queue: &str) -> bool {
        self.queue("/", queue).unwrap().placement.replicas.is_none()
    }

    fn queue_names(&self) -> Vec<&str> {
        self.queues().map(|queue| &*queue.name).collect()
    }
}

fn origin(node: u32, boot: u32) -> Origin {
    Origin { node: NodeId(node), boot }
}

fn owner(client: u64) -> Owner {
    Owner { origin: origin(1, 1), client: ClientId(client) }
}

fn add_member(node: u32, join_token: u64) -> Change {
    Change::AddMember { name: format!("n{node}"), address: format!("host:{node}"), join_token }
}

fn started(node: u32, boot: u32) -> Change {
    Change::NodeStarted {
        runs: vec![0],
        origin: origin(node, boot),
        name: format!("n{node}"),
        address: format!("host:{node}"),
    }
}

/// Durable, classic and declared on `n1`, before `adjust`.
pub fn queue(name: &str, adjust: impl FnOnce(&mut NewQueue)) -> Change {
    let mut queue = NewQueue {
        vhost: "/".into(),
        name: name.into(),
        kind: QueueKind::Classic,
        durable: true,
        auto_delete: false,
        owner: None,
        arguments: FieldTable::new(),
        home: origin(1, 1),
        reachable: Vec::new(),
    };
    adjust(&mut queue);
    Change::DeclareQueue(queue)
}

fn exclusive(name: &str, client: u64) -> Change {
    queue(name, |queue| (queue.durable, queue.owner) = (false, Some(owner(client))))
}

pub fn exchange(name: &str, kind: ExchangeKind, adjust: impl FnOnce(&mut ExchangeDef)) -> Change {
    let (name, arguments) = (name.into(), FieldTable::new());
    let mut exchange = ExchangeDef { name, kind, durable: true, auto_delete: false, internal: false, arguments };
    adjust(&mut exchange);
    Change::DeclareExchange { vhost: "/".into(), exchange }
}

/// A destination that begins with `q` is a queue.
pub fn binding(source: &str, destination: &str, key: &str) -> Binding {
    let kind = if destination.starts_with('q') { Destination::Queue } else { Destination::Exchange };
    Binding {
        source: source.into(),
        destination: kind(destination.into()),
        key: key.into(),
        arguments: FieldTable::new(),
    }
}

pub fn bind(binding: Binding) -> Change {
    Change::Bind { vhost: "/".into(), binding, asker: Some(owner(1)) }
}

pub fn unbind(binding: Binding) -> Change {
    Change::Unbind { vhost: "/".into(), binding, asker: Some(owner(1)) }
}

pub fn policy(name: &str, pattern: &str, definition: FieldTable, adjust: impl FnOnce(&mut Policy)) -> Change {
    let mut policy =
        Policy { name: name.into(), pattern: pattern.into(), apply_to: ApplyTo::All, definition, priority: 0 };
    adjust(&mut policy);
    Change::SetPolicy { vhost: "/".into(), policy }
}

fn operator_policy(definition: FieldTable) -> Change {
    let policy =
        Policy { name: "cap".into(), pattern: ".*".into(), apply_to: ApplyTo::Queues, definition, priority: 0 };
    Change::SetOperatorPolicy { vhost: "/".into(), policy }
}

fn limit_queues(value: Option<i64>) -> Change {
    Change::SetLimit { of: Limited::Vhost("/".into()), limit: Limit::Queues, value }
}

fn mirror(mode: &str, parameter: impl Into<FieldValue>) -> Change {
    policy("ha", "", FieldTable::new().with("ha-mode", mode).with("ha-params", parameter), |_| {})
}

fn mirror_on(names: &[&str]) -> Change {
    mirror("nodes", FieldValue::Array(names.iter().map(|name| (*name).into()).collect()))
}

fn clear(name: &str) -> Change {
    Change::ClearPolicy { vhost: "/".into(), name: name.into() }
}

fn nodes(replicas: &[ReplicaId]) -> Vec<u32> {
    replicas.iter().map(|replica| replica.node().0).collect()
}
