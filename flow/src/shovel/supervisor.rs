//! Decides which shovels this node runs. Every node works out the same answer from the members that are up.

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

use super::COMPONENT;
use super::board::Key;
use super::worker::{self, STOP_TIME};

/// A stream of declarations causes no more than one look at the shovels in this time.
const REST: Duration = Duration::from_millis(20);

struct Worker {
    parameter: Arc<Parameter>,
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
}

/// Returns once `stop` is true and every shovel has ended.
pub async fn supervise(broker: Broker, mut stop: watch::Receiver<bool>) {
    let (mut changes, mut conditions) = (broker.topology_changes(), broker.conditions());
    let mut supervisor = Supervisor { broker, running: BTreeMap::new(), stopping: BTreeMap::new(), joined: None };
    loop {
        let now = conditions.borrow_and_update().clone();
        supervisor.reconcile(&now);
        let change = async {
            sleep(REST).await;
            tokio::select! { changed = changes.changed() => changed, changed = conditions.changed() => changed }
        };
        tokio::select! {
            Ok(()) = change => {}
            _ = stop.wait_for(|stop| *stop) => break,
        }
    }
    supervisor.retain(&BTreeMap::new());
    for task in supervisor.stopping.into_values() {
        drop(task.await);
    }
}

impl Supervisor {
    fn reconcile(&mut self, conditions: &Conditions) {
        let (topology, me) = (self.broker.topology(), self.broker.origin().node);
        let up = Vec::from_iter(topology.members().filter(|it| it.id == me || conditions.peers_up.contains(&it.id)));
        // Neither sign will do alone: `has_majority` is also false for the moment of an election, and the count
        // includes a member that has joined and does not vote yet.
        let is_in_minority = !conditions.has_majority && up.len() * 2 <= topology.members().count();
        if is_in_minority || conditions.is_dismissed {
            self.joined = None;
            return self.retain(&BTreeMap::new());
        }
        let wanted = defined(&topology).filter(|((vhost, name), _)| choose(&up, vhost, name) == Some(me)).collect();
        self.retain(&wanted);
        if !conditions.has_majority {
            return;
        }
        // Another node has run this one's shovels so far, and is finishing what it has sent.
        let joined = *self.joined.get_or_insert_with(Instant::now);
        let handed_over = if up.len() > 1 { joined + STOP_TIME } else { joined };
        for (key, parameter) in wanted {
            if !self.running.contains_key(&key) {
                let (stop, stopped) = watch::channel(());
                let start = worker::Start { after: self.stopping.remove(&key), handed_over };
                let task =
                    tokio::spawn(worker::run(self.broker.clone(), key.clone(), parameter.clone(), start, stopped));
                self.running.insert(key, Worker { parameter, stop, task });
            }
        }
    }

    fn retain(&mut self, wanted: &BTreeMap<Key, Arc<Parameter>>) {
        self.stopping.retain(|_, task| !task.is_finished());
        // By identity, since a shovel that has deleted itself may have been defined again just as it was.
        let is_over = |key: &Key, it: &mut Worker| !wanted.get(key).is_some_and(|new| Arc::ptr_eq(new, &it.parameter));
        for (key, Worker { stop, task, .. }) in self.running.extract_if(.., is_over) {
            drop(stop);
            self.stopping.insert(key, task);
        }
    }
}

/// In order of vhost and name.
pub fn defined(topology: &Topology) -> impl Iterator<Item = (Key, Arc<Parameter>)> {
    topology.vhosts().flat_map(|vhost| {
        let shovels = vhost.parameters().filter(|parameter| &*parameter.component == COMPONENT);
        shovels.map(|parameter| ((vhost.name.clone(), parameter.name.clone()), parameter.clone()))
    })
}

/// Rendezvous hashing: when a node comes or goes, only its own shovels move. One that is being reset runs none.
fn choose(up: &[&Member], vhost: &str, name: &str) -> Option<NodeId> {
    let shovel = Sha256::new().chain_update(vhost).chain_update([0]).chain_update(name);
    let nodes = up.iter().filter(|member| !member.is_leaving).map(|member| member.id);
    nodes.max_by_key(|node| shovel.clone().chain_update(node.0.to_le_bytes()).finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_is_leaving_is_given_no_shovel() {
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
