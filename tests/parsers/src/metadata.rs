//! The cluster's metadata: a change that another node proposes, and a snapshot of the whole topology.

use std::sync::LazyLock;

use leveret_broker::ids::{NodeId, Origin};
use leveret_broker::meta::*;
use leveret_protocol::{FieldTable, FieldValue};
use leveret_storage::encode;

use crate::encoded::{read, samples, tags};
use crate::{PATTERN_MEMORY, Target};

pub const CHANGE: Target =
    Target { name: "change", seeds: change_seeds, check: check_change, fixed_memory: PATTERN_MEMORY };
pub const TOPOLOGY: Target =
    Target { name: "topology", seeds: topology_seeds, check: check_topology, fixed_memory: PATTERN_MEMORY };

static FURNISHED: LazyLock<Topology> = LazyLock::new(|| stages().last().unwrap());

fn check_change(input: &[u8]) -> bool {
    let Some(change) = read::<Change>(input) else { return false };
    let mut topology = FURNISHED.clone();
    match topology.apply(change, &mut Touched::default()) {
        Ok(_) => assert_is_read_back(&topology),
        Err(_) => assert_eq!(topology.encode(), FURNISHED.encode(), "a refusal changes nothing"),
    }
    true
}

fn check_topology(input: &[u8]) -> bool {
    Topology::decode(input).inspect(assert_is_read_back).is_ok()
}

fn assert_is_read_back(topology: &Topology) {
    let written = topology.encode();
    assert_eq!(Topology::decode(&written).unwrap().encode(), written);
}

fn change_seeds() -> Vec<Vec<u8>> {
    let real = furnishing("a").into_iter().chain(furnishing("b")).map(|change| encode(&change).to_vec());
    // Most changes begin with the names of things that must exist.
    let names = [encode(&()), encode(&("/", "a")), encode(&("/", "a0")), encode(&("/", "guest")), encode(&"guest")];
    let starts = names.iter().flat_map(|names| tags(&[]).map(move |tag| [&tag[..], names].concat()));
    real.chain(samples::<Change>(starts)).collect()
}

fn topology_seeds() -> Vec<Vec<u8>> {
    stages().map(|topology| topology.encode().to_vec()).collect()
}

/// A cluster after each of the changes that furnish it.
fn stages() -> impl Iterator<Item = Topology> {
    let changes = first_changes("first", "host:1", Some(Defaults::default())).into_iter().chain(furnishing("a"));
    changes.scan(Topology::default(), |topology, change| {
        topology.apply(change, &mut Touched::default()).unwrap();
        Some(topology.clone())
    })
}

pub fn queue(name: &str, home: Origin) -> NewQueue {
    NewQueue {
        vhost: "/".into(),
        name: name.into(),
        kind: QueueKind::Classic,
        durable: true,
        auto_delete: false,
        owner: None,
        arguments: FieldTable::new(),
        home,
        reachable: vec![NodeId::FOUNDER],
    }
}

/// One of most things, with that name.
fn furnishing(name: &str) -> Vec<Change> {
    let (vhost, address) = (|| Name::from("/"), || format!("{name}:1"));
    let home = Origin { node: NodeId(2), boot: 1 };
    let nested = FieldValue::Array(vec![FieldTable::new().with("k", 1.5).into()]);
    let arguments = FieldTable::new().with("x-max-length", 5).with("other", nested);
    let queue = NewQueue { kind: QueueKind::Quorum, arguments: arguments.clone(), ..queue(name, home) };
    let definition = FieldTable::new().with("ha-mode", "exactly").with("ha-params", 2).with("message-ttl", 10);
    let policy = Policy { name: name.into(), pattern: "^a".into(), apply_to: ApplyTo::All, definition, priority: 1 };
    let permission = TopicPermission { exchange: name.into(), write: "{username}".into(), read: ".*".into() };
    let parameter = Parameter {
        component: "c".into(),
        name: name.into(),
        value: "{}".into(),
        set_by: Author::CookieHolder,
        edition: None,
    };
    let signature = Signature { by: "guest".into(), at: 1 };

    let mut changes = vec![
        Change::AddMember { name: name.into(), address: address(), join_token: 1 },
        Change::NodeStarted { runs: vec![0], origin: home, name: name.into(), address: address() },
        Change::Signed { signature, change: Box::new(Change::DeclareQueue(queue)) },
        Change::SetPolicy { vhost: vhost(), policy },
        Change::SetTopicPermission { vhost: vhost(), user: "guest".into(), permission },
        Change::SetParameter { vhost: Some(vhost()), parameter: parameter.into() },
    ];
    changes.extend(ExchangeKind::ALL.into_iter().enumerate().map(|(index, kind)| {
        let (source, destination) = (format!("{name}{index}"), Destination::Queue(name.into()));
        let (name, durable, auto_delete, internal) = (source[..].into(), true, true, false);
        let delayed = FieldTable::new().with("x-delayed-type", "topic");
        let exchange = ExchangeDef { name, kind, durable, auto_delete, internal, arguments: delayed };
        let binding = Binding { source, destination, key: "1".into(), arguments: arguments.clone() };
        let bind = Change::Bind { vhost: vhost(), binding, asker: None };
        Change::Together(vec![Change::DeclareExchange { vhost: vhost(), exchange }, bind])
    }));
    changes
}
