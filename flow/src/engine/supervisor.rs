//! Decides which jobs this node runs. Every node works out the same answer from the members that are up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Member, Parameter, Topology};
use leveret_broker::runtime::Conditions;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::board::{self, Entry, Key};
use super::job::ComponentJob;
use super::plan::Plan;
use super::sweep::Sweeper;
use super::worker::{self, STOP_TIME, Start};
use crate::flow::Flow;
use crate::shovel::{self, Shovel};

/// A stream of declarations causes no more than one look at the jobs in this time.
const REST: Duration = Duration::from_millis(20);

enum Order {
    Shovel(Arc<Parameter>),
    Component(Arc<Plan>),
}

struct Worker {
    order: Order,
    /// Dropping it stops the worker.
    stop: watch::Sender<()>,
    task: JoinHandle<()>,
}

struct Supervisor {
    broker: Broker,
    running: BTreeMap<Key, Worker>,
    stopping: BTreeMap<Key, JoinHandle<()>>,
    /// Since when this node has been in a majority, if it is.
    joined: Option<Instant>,
    sweeper: Sweeper,
}

/// Returns once `stop` is true and every job has ended.
pub async fn supervise(broker: Broker, mut stop: watch::Receiver<bool>) {
    let (mut changes, mut conditions) = (broker.topology_changes(), broker.conditions());
    let (running, stopping, sweeper) = Default::default();
    let mut supervisor = Supervisor { broker, running, stopping, joined: None, sweeper };
    loop {
        let topology = supervisor.broker.topology();
        let flows = Flow::all(&topology).await;
        let now = conditions.borrow_and_update().clone();
        supervisor.reconcile(&topology, &flows, &now);
        let change = async {
            sleep(REST).await;
            tokio::select! { changed = changes.changed() => changed, changed = conditions.changed() => changed }
        };
        tokio::select! {
            Ok(()) = change => {}
            _ = stop.wait_for(|stop| *stop) => break,
        }
    }
    supervisor.retain(&mut BTreeMap::new());
    for task in supervisor.stopping.into_values() {
        drop(task.await);
    }
}

impl Supervisor {
    fn reconcile(&mut self, topology: &Topology, flows: &[Arc<Flow>], conditions: &Conditions) {
        let me = self.broker.origin().node;
        let up = Vec::from_iter(topology.members().filter(|it| it.id == me || conditions.peers_up.contains(&it.id)));
        // Neither sign will do alone: `has_majority` is also false for the moment of an election, and the count
        // includes a member that has joined and does not vote yet.
        let is_in_minority = !conditions.has_majority && up.len() * 2 <= topology.members().count();
        if is_in_minority || conditions.is_dismissed {
            self.joined = None;
            return self.retain(&mut BTreeMap::new());
        }
        let mut wanted = share_of(me, &up, topology, flows);
        self.retain(&mut wanted);
        self.forget_the_removed(flows);
        if !conditions.has_majority {
            return;
        }
        self.sweeper.follow(&self.broker, flows, choose(&up, "", "") == Some(me));
        // Another node has run this one's jobs so far, and is finishing what it has sent.
        let joined = *self.joined.get_or_insert_with(Instant::now);
        let handed_over = if up.len() > 1 { joined + STOP_TIME } else { joined };
        wanted.into_iter().for_each(|(key, order)| self.start(key, order, handed_over));
    }

    /// Leaves in `wanted` what has to be started.
    fn retain(&mut self, wanted: &mut BTreeMap<Key, Order>) {
        self.stopping.retain(|_, task| !task.is_finished());
        let is_over = |key: &Key, worker: &mut Worker| {
            let same = wanted.extract_if(key..=key, |_, order| order.is_as(&worker.order)).next();
            // The next comparison then finds the very same.
            same.map(|(_, order)| worker.order = order).is_none()
        };
        for (key, Worker { stop, task, .. }) in self.running.extract_if(.., is_over) {
            drop(stop);
            self.stopping.insert(key, task);
        }
    }

    fn forget_the_removed(&self, flows: &[Arc<Flow>]) {
        let flows = BTreeMap::from_iter(flows.iter().map(|flow| ((&flow.vhost, &flow.name), flow)));
        board::retain(|key| match &key.component {
            Some(component) => flows.get(&(&key.vhost, &key.name)).is_some_and(|flow| flow.has_job(component)),
            None => self.running.contains_key(key),
        });
    }

    fn start(&mut self, key: Key, order: Order, handed_over: Instant) {
        let ((stop, stopped), broker) = (watch::channel(()), self.broker.clone());
        let start = Start { after: self.stopping.remove(&key), handed_over };
        let task = match &order {
            Order::Shovel(parameter) => {
                let entry = Entry::fresh(key.clone());
                tokio::spawn(worker::run(Shovel::new(broker, parameter.clone(), entry.clone()), entry, start, stopped))
            }
            Order::Component(plan) => {
                let entry = Entry::find(&key).unwrap_or_else(|| Entry::fresh(key.clone()));
                tokio::spawn(worker::run(ComponentJob::new(broker, plan.clone(), entry.clone()), entry, start, stopped))
            }
        };
        self.running.insert(key, Worker { order, stop, task });
    }
}

impl Order {
    fn is_as(&self, other: &Self) -> bool {
        match (self, other) {
            // By identity, since a shovel that has deleted itself may have been defined again just as it was.
            (Self::Shovel(one), Self::Shovel(other)) => Arc::ptr_eq(one, other),
            (Self::Component(one), Self::Component(other)) => Arc::ptr_eq(one, other) || one == other,
            _ => false,
        }
    }
}

fn share_of(me: NodeId, up: &[&Member], topology: &Topology, flows: &[Arc<Flow>]) -> BTreeMap<Key, Order> {
    let shovels = shovel::defined(topology).filter(|((vhost, name), _)| choose(up, vhost, name) == Some(me));
    let mut share = BTreeMap::from_iter(
        shovels.map(|((vhost, name), parameter)| (Key { vhost, name, component: None }, Order::Shovel(parameter))),
    );
    for flow in flows {
        let pins = Vec::from_iter(flow.plans().iter().map(|plan| flow.pin(&plan.name, topology)));
        // Beside its pinned components, a flow's messages cross the fewest links.
        let is_fit = |node: &NodeId| up.iter().any(|member| member.id == *node && !member.is_leaving);
        let home =
            pins.iter().flatten().flatten().copied().find(is_fit).or_else(|| choose(up, &flow.vhost, &flow.name));
        for (plan, pin) in flow.plans().iter().zip(pins) {
            if pin.is_ok_and(|pin| pin.or(home) == Some(me)) {
                let key =
                    Key { vhost: flow.vhost.clone(), name: flow.name.clone(), component: Some(plan.name.clone()) };
                share.insert(key, Order::Component(plan.clone()));
            }
        }
    }
    share
}

/// Rendezvous hashing: when a node comes or goes, only its own jobs move. One that is being reset runs none.
fn choose(up: &[&Member], vhost: &str, name: &str) -> Option<NodeId> {
    let job = Sha256::new().chain_update(vhost).chain_update([0]).chain_update(name);
    let nodes = up.iter().filter(|member| !member.is_leaving).map(|member| member.id);
    nodes.max_by_key(|node| job.clone().chain_update(node.0.to_le_bytes()).finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_is_leaving_is_given_no_job() {
        let member = |id, is_leaving| {
            let (name, address, boot, join_token) = Default::default();
            Member {
                id: NodeId(id),
                name,
                address,
                boot,
                run: 0,
                join_token,
                is_leaving,
                is_absent: false,
                predecessors: Vec::new(),
            }
        };
        for (is_leaving, expected) in [(false, true), (true, false)] {
            let up = [&member(1, false), &member(2, is_leaving)];
            assert_eq!((0..20).any(|name| choose(&up, "/", &name.to_string()) == Some(NodeId(2))), expected);
        }
    }
}
