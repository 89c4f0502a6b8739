//! Rewrites a run of messages as dead letters, and routes them into one batch for each target.

use std::collections::BTreeMap;

use leveret_cluster::raft::Millis;
use leveret_protocol::hot::Route;

use crate::id_set::IdList;
use crate::ids::QueueId;
use crate::message::{Batch, Head, Message, Run};
use crate::meta::{QueueDef, Topology};
use crate::queue::{DeadLetters, Death, Undertaker};
use crate::routing::Router;

/// A run of dead letters, rewritten and sorted by target.
#[derive(Default)]
pub struct Sorted {
    pub batches: Vec<(QueueId, Batch, Vec<u8>)>,
    pub ids: IdList,
    pub bytes: usize,
    pub unroutable: u64,
    /// Unroutable ones that the queue's strategy keeps.
    pub kept: Vec<Run>,
}

pub fn must_arrive(source: &QueueDef) -> bool {
    source.text_setting("dead-letter-strategy") == Some("at-least-once")
}

pub fn sort(letters: &DeadLetters, source: &QueueDef, topology: &Topology, now: Millis) -> Sorted {
    let exchange = source.text_setting("dead-letter-exchange");
    let router =
        exchange.zip(topology.vhost(&source.vhost)).and_then(|(name, vhost)| Router::new(vhost, name.as_bytes()));
    let must_arrive = exchange.is_some() && must_arrive(source);
    let mut undertaker = Undertaker::new(Death {
        queue: (source.id, &source.name),
        reason: letters.reason,
        time: now / 1000,
        exchange: exchange.unwrap_or_default(),
        routing_key: source.text_setting("dead-letter-routing-key"),
    });
    let (mut sorted, mut targets, mut open) = (Sorted::default(), Vec::new(), BTreeMap::new());
    let (run, mut rest) = (&letters.run, &letters.run.bytes[..]);
    for id in run.ids() {
        let Some((Message { head, body }, following)) = Message::split(rest) else { break };
        let stored = &std::mem::replace(&mut rest, following)[..head.stored_len(body.len())];
        undertaker.prepare(&head);
        targets.clear();
        let key = Route(&undertaker.route).parts().1;
        let delay = router.as_ref().and_then(|router| router.route(key, &undertaker.properties, &mut targets));
        // No exchange leads to the queue for a flow's expired messages, so that nobody can forge one.
        if source.belongs_to_flow() {
            targets.extend(topology.vhost(&source.vhost).and_then(|vhost| vhost.queue_id(key)));
        }
        let delayed = delay.map_or(Vec::new(), |delay| targets[delay.from..].to_vec());
        if targets.is_empty() && must_arrive {
            sorted.kept.push(Run { first: id, count: 1, time: run.time, bytes: run.bytes.slice_ref(stored) });
            continue;
        }
        targets.retain(|target| !undertaker.envelope.died_in.contains(target));
        sorted.ids.push(id..id + 1);
        sorted.bytes += stored.len();
        sorted.unroutable += u64::from(targets.is_empty());

        // A replicated queue has kept every message as persistent, and its dead letters stay so.
        let persistent = undertaker.is_persistent || source.placement.replicas.is_some();
        for &target in &targets {
            undertaker.envelope.delay = delay.filter(|_| delayed.contains(&target)).map(|delay| delay.millis);
            let envelope = undertaker.envelope.encode();
            let head = Head { route: &undertaker.route, envelope: &envelope, properties: &undertaker.properties };
            let is_open = |&index: &usize| sorted.batches[index].1.persistent == persistent;
            let index = open.get(&target).copied().filter(is_open).unwrap_or_else(|| {
                let batch = Batch { persistent, is_forwarded: true, ..Batch::default() };
                sorted.batches.push((target, batch, Vec::new()));
                open.insert(target, sorted.batches.len() - 1);
                sorted.batches.len() - 1
            });
            let (_, batch, bytes) = &mut sorted.batches[index];
            batch.count += 1;
            batch.has_deadlines |= undertaker.envelope.delay.is_some();
            Message { head, body }.write(bytes);
        }
    }
    sorted
}
