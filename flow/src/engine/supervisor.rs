//! Starts and stops workers, so that this node runs just its share of the jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::Topology;
use leveret_broker::runtime::Conditions;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::board::{self, Entry, Key};
use super::job::ComponentJob;
use super::placement::{Order, choose, place};
use super::sweep::Sweeper;
use super::worker::{self, STOP_TIME, Start};
use crate::flow::Flow;
use crate::shovel::Shovel;

/// A stream of declarations causes no more than one look at the jobs in this time.
const REST: Duration = Duration::from_millis(20);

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
    /// Where each job that was not this node's was at the last look.
    elsewhere: BTreeMap<Key, NodeId>,
    sweeper: Sweeper,
}

/// Returns once `stop` is true and every job has ended.
pub async fn supervise(broker: Broker, mut stop: watch::Receiver<bool>, runs_flows: &watch::Sender<bool>) {
    let (mut changes, mut conditions) = (broker.topology_changes(), broker.conditions());
    let (running, stopping, elsewhere, sweeper) = Default::default();
    let mut supervisor = Supervisor { broker, running, stopping, joined: None, elsewhere, sweeper };
    loop {
        let topology = supervisor.broker.topology();
        let flows = Flow::all(&topology).await;
        let now = conditions.borrow_and_update().clone();
        supervisor.reconcile(&topology, &flows, &now);
        runs_flows.send_replace(supervisor.running.keys().any(|key| key.component.is_some()));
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
        let (own, others): (Vec<_>, Vec<_>) =
            place(&up, topology, flows).into_iter().partition(|(.., node)| *node == me);
        let mut wanted = own.into_iter().map(|(key, order, _)| (key, order)).collect();
        self.retain(&mut wanted);
        self.forget_the_removed(flows);
        if !conditions.has_majority {
            return;
        }
        self.sweeper.follow(&self.broker, flows, choose(&up, "", "") == Some(me));
        let (now, joined) = (Instant::now(), *self.joined.get_or_insert_with(Instant::now));
        let before =
            std::mem::replace(&mut self.elsewhere, others.into_iter().map(|(key, _, node)| (key, node)).collect());
        for (key, order) in wanted {
            // Another node has run it so far, or while this one was away, and is finishing what it has sent.
            let handed_over = match &order {
                _ if before.get(&key).is_some_and(|node| conditions.peers_up.contains(node)) => now + STOP_TIME,
                Order::Component(plan, _) if plan.is_pinned => now,
                _ if up.len() > 1 => joined + STOP_TIME,
                _ => now,
            };
            self.start(key, order, handed_over);
        }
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
            Order::Component(plan, _) => {
                let entry = Entry::find(&key).unwrap_or_else(|| Entry::fresh(key.clone()));
                tokio::spawn(worker::run(ComponentJob::new(broker, plan.clone(), entry.clone()), entry, start, stopped))
            }
        };
        self.running.insert(key, Worker { order, stop, task });
    }
}
