//! Deletes the queues that no flow has any more. One that holds messages is left until they have been taken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use leveret_broker::meta::{QueueDef, Topology};
use leveret_broker::{Broker, Error};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::queues::Queues;
use super::worker::STOP_TIME;
use crate::document::names;
use crate::flow::Flow;

/// By then the jobs that used them have stopped, on every node.
const SETTLING: Duration = STOP_TIME.saturating_add(Duration::from_secs(1));
const RETRY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Sweeper {
    /// The flows for which it has been started.
    known: Option<Vec<Arc<Flow>>>,
    task: JoinSet<()>,
}

impl Sweeper {
    /// It looks at every queue, so only after the flows have changed. One node of the cluster is in charge.
    pub fn follow(&mut self, broker: &Broker, flows: &[Arc<Flow>], is_in_charge: bool) {
        let is_same = |known: &Vec<_>| known.iter().map(Arc::as_ptr).eq(flows.iter().map(Arc::as_ptr));
        if !is_in_charge {
            *self = Self::default();
        } else if !self.known.as_ref().is_some_and(is_same) {
            *self = Self { known: Some(flows.to_vec()), task: JoinSet::new() };
            self.task.spawn(sweep(broker.clone()));
        }
    }
}

async fn sweep(broker: Broker) {
    sleep(SETTLING).await;
    let mut reported = BTreeSet::new();
    loop {
        let (topology, mut is_clean) = (broker.topology(), true);
        let flows = Flow::all(&topology).await;
        for queue in tokio::task::spawn_blocking(move || orphans(&topology, &flows)).await.unwrap_or_default() {
            let Err(error) = delete_if_empty(&broker, &queue).await else { continue };
            is_clean = false;
            if reported.insert(queue.id) {
                tracing::warn!(vhost = ?queue.vhost, queue = ?queue.name, reason = ?error.text, "a queue that no flow has is kept");
            }
        }
        if is_clean {
            return;
        }
        sleep(RETRY).await;
    }
}

fn orphans(topology: &Topology, flows: &[Arc<Flow>]) -> Vec<Arc<QueueDef>> {
    let wanted = BTreeMap::from_iter(flows.iter().map(|flow| ((&*flow.vhost, &*flow.name), flow.queue_names())));
    let is_orphan = |queue: &&Arc<QueueDef>| {
        let Some(flow) = names::flow_of(&queue.name) else { return false };
        match wanted.get(&(&*queue.vhost, flow)) {
            Some(names) => !names.contains(&*queue.name),
            // One that this node cannot read keeps what it has.
            None => topology.vhost(&queue.vhost).is_none_or(|vhost| vhost.parameter(crate::COMPONENT, flow).is_none()),
        }
    };
    topology.queues().filter(is_orphan).cloned().collect()
}

async fn delete_if_empty(broker: &Broker, queue: &QueueDef) -> Result<(), Error> {
    let queues = Queues::of(broker, &queue.vhost)?;
    if !queue.is_stream() && queues.length(&queue.name).await? > 0 {
        return Err(Error::precondition_failed("it holds messages"));
    }
    queues.session.delete_queue(&queue.name, true, true).await.map(drop)
}
