//! Joined nodes with their clients, and what an operator would do to them.

use leveret_broker::engine::api::{Query, QueryKind, QueueStatus};
use leveret_broker::engine::{Input, Reply, Token};
use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::{Applied, ApplyTo, Change, NewQueue, Policy, QueueKind};
use leveret_protocol::{FieldTable, FieldValue};

use crate::clients::{Clients, Mode};
use crate::stream_users::Users;
use crate::world::{DISK, MILLI, Micros, NODES, SECOND, World, name};

/// How often clients act.
const PACE: Micros = 3 * MILLI;

pub struct Cluster {
    pub world: World,
    pub queues: Vec<Clients>,
    pub stream: Option<Users>,
    /// By the ids that they had at first.
    pub client_nodes: Vec<NodeId>,
}

impl Cluster {
    pub fn new(seed: u64, slowest_sync: Micros) -> Self {
        Self::of(3, seed, slowest_sync)
    }

    pub fn of(size: u32, seed: u64, slowest_sync: Micros) -> Self {
        let world = World::new(seed, slowest_sync, size);
        let mut cluster = Self { client_nodes: world.members.clone(), world, queues: Vec::new(), stream: None };
        for node in cluster.members() {
            if node != NodeId::FOUNDER {
                let add = Change::AddMember { name: name(node), address: String::new(), join_token: 1 };
                assert_eq!(cluster.change(NodeId::FOUNDER, add), Applied::Member(node));
            }
            cluster.world.start(node);
            cluster.wait("a node to join", |cluster| cluster.world.is_ready(node));
        }
        cluster
    }

    pub fn members(&self) -> Vec<NodeId> {
        self.world.members.clone()
    }

    pub fn set_clients(&mut self, publish: bool, consume: bool) {
        self.queues.iter_mut().for_each(|clients| (clients.publish, clients.consume) = (publish, consume));
    }

    pub fn run_for(&mut self, duration: Micros) {
        let end = self.world.now + duration;
        while self.world.now < end {
            let machines = self.client_nodes.iter().filter_map(|first| self.world.members.get(first.0 as usize - 1));
            let nodes: Vec<NodeId> = machines.copied().collect();
            self.queues.iter_mut().for_each(|clients| clients.act(&nodes, &mut self.world));
            self.stream.iter_mut().for_each(|users| users.act(&nodes, &mut self.world));
            let until = end.min(self.world.now + PACE);
            loop {
                self.world.run_until(until);
                if self.world.events.is_empty() {
                    break;
                }
                for (node, client, event) in std::mem::take(&mut self.world.events) {
                    // A real node has closed its connections before it leaves.
                    if self.world.is_leaving(node) {
                        continue;
                    }
                    let left = self
                        .queues
                        .iter_mut()
                        .try_fold(event, |event, clients| clients.hear(client, event, &mut self.world));
                    left.zip(self.stream.as_mut())
                        .and_then(|(event, users)| users.hear(client, event, &mut self.world));
                }
            }
        }
    }

    pub fn wait(&mut self, what: &str, mut is_done: impl FnMut(&mut Self) -> bool) {
        let give_up_at = self.world.now + 30 * SECOND;
        while !is_done(self) {
            assert!(self.world.now < give_up_at, "waited in vain for {what}");
            self.run_for(5 * PACE);
        }
    }

    fn ask(&mut self, node: NodeId, input: impl FnOnce(Token) -> Input) -> Reply {
        let token = Token(self.world.unique());
        self.world.input(node, input(token));
        self.wait("a reply", |cluster| cluster.world.replies.contains_key(&token));
        self.world.replies.remove(&token).unwrap()
    }

    pub fn change(&mut self, node: NodeId, change: Change) -> Applied {
        match self.ask(node, |token| Input::Change { token, change, is_patient: false }) {
            Reply::Change(Ok(Ok(applied))) => applied,
            other => panic!("{other:?}"),
        }
    }

    pub fn query(&mut self, node: NodeId, queue: QueueId, kind: QueryKind) -> QueueStatus {
        match self.ask(node, |token| Input::Query(token, Query { queue, client: None, kind })) {
            Reply::Query(Ok(status)) => *status,
            other => panic!("{other:?}"),
        }
    }

    pub fn status(&mut self, node: NodeId, index: usize) -> QueueStatus {
        self.query(node, self.queues[index].queue, QueryKind::Status)
    }

    /// Declares a durable queue and sets clients to work on it.
    pub fn declare(&mut self, node: NodeId, name: &str, kind: QueueKind) {
        self.declare_with(node, name, kind, false, FieldTable::default());
    }

    pub fn declare_with(
        &mut self,
        node: NodeId,
        name: &str,
        kind: QueueKind,
        auto_delete: bool,
        arguments: FieldTable,
    ) {
        let (vhost, name, home) = ("/".into(), name.into(), self.world.origin(node));
        let (durable, reachable) = (true, Vec::new());
        let queue = NewQueue { vhost, name, kind, durable, auto_delete, owner: None, arguments, home, reachable };
        let Applied::Queue(def) = self.change(node, Change::DeclareQueue(queue)) else { panic!("no queue") };
        self.query(node, def.id, QueryKind::Status);
        self.queues.push(Clients::new(def.id, kind == QueueKind::Quorum));
    }

    /// A queue with every feature in use at once, and after it the queue for its dead letters.
    pub fn declare_eventful(&mut self, name: &str, kind: QueueKind, overflow: &str) {
        let arguments = FieldTable::new()
            .with("x-max-priority", 3)
            .with("x-message-ttl", 400)
            .with("x-max-length", 900)
            .with("x-max-length-bytes", 60_000)
            .with("x-overflow", overflow)
            .with("x-delivery-limit", 1)
            .with("x-delayed-retry-type", "all")
            .with("x-delayed-retry-min", 4)
            .with("x-dead-letter-exchange", "")
            .with("x-dead-letter-routing-key", "graveyard");
        self.declare(NODES[0], "graveyard", QueueKind::Quorum);
        self.queues.last_mut().unwrap().mode = Mode::Graveyard;
        self.declare_with(NODES[1], name, kind, false, arguments);
        self.queues.last_mut().unwrap().mode = Mode::Eventful;
        self.queues.rotate_right(1);
    }

    /// Mirrors the queues named `ha.*` on these nodes, or on none.
    pub fn mirror_on(nodes: &[NodeId]) -> Change {
        if nodes.is_empty() {
            return Change::ClearPolicy { vhost: "/".into(), name: "ha".into() };
        }
        let names = FieldValue::Array(nodes.iter().map(|&node| name(node).as_str().into()).collect());
        let definition = FieldTable::from_iter([("ha-mode", "nodes".into()), ("ha-params", names)]);
        let policy =
            Policy { name: "ha".into(), pattern: r"^ha\.".into(), apply_to: ApplyTo::All, definition, priority: 0 };
        Change::SetPolicy { vhost: "/".into(), policy }
    }

    pub fn revive_all(&mut self) {
        self.world.heal();
        self.members().into_iter().for_each(|node| self.world.disk(node).set_capacity(DISK));
        self.wait("all nodes", |Self { world, .. }| {
            // One may still be stopping.
            for node in world.members.clone() {
                if world.engine(node).is_none() {
                    world.start(node);
                }
            }
            world.members.iter().all(|&node| world.is_ready(node))
        });
    }

    pub fn stop(&mut self, node: NodeId) -> u64 {
        self.world.input(node, Input::Stop);
        self.wait("a clean stop", |cluster| cluster.world.engine(node).is_none());
        self.world.stopped_with(node).unwrap()
    }
}
