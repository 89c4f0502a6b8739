//! Streams as wholes: a plain one, or a super stream, which is an exchange with a stream bound for each partition.

use std::collections::BTreeSet;
use std::sync::Arc;

use leveret_protocol::FieldValue;

use crate::meta::{ExchangeDef, Name, OWN_POLICY_PREFIX, QueueDef, Target, Topology, Vhost};
use crate::routing::partition_of;

pub(super) const SUPER_STREAM: &str = "x-super-stream";
pub(super) const ORDER: &str = "x-stream-partition-order";

#[derive(Clone)]
pub struct Stream {
    pub vhost: Name,
    pub name: Name,
    pub is_super: bool,
    /// In their order. It is empty only if all the partitions of a super stream were deleted or unbound.
    pub partitions: Vec<Partition>,
}

#[derive(Clone)]
pub struct Partition {
    pub queue: Arc<QueueDef>,
    /// Only in a super stream.
    pub binding_key: Option<Name>,
}

impl Stream {
    fn plain(queue: &Arc<QueueDef>) -> Self {
        let partitions = vec![Partition { queue: queue.clone(), binding_key: None }];
        Self { vhost: queue.vhost.clone(), name: queue.name.clone(), is_super: false, partitions }
    }

    pub fn partition_of(&self, key: &[u8]) -> Option<&Partition> {
        self.partitions.get(partition_of(key, self.partitions.len().max(1)))
    }

    /// The exchange and the routing key that lead to one of its partitions.
    pub fn route_to<'a>(&'a self, partition: &'a Partition) -> (&'a str, &'a str) {
        partition.binding_key.as_ref().map_or(("", &partition.queue.name), |key| (&self.name, key))
    }

    /// The name of the policy that holds what was altered, and goes when the stream does.
    pub fn own_policy(&self) -> Name {
        format!("{OWN_POLICY_PREFIX}{}", self.name).into()
    }
}

impl ExchangeDef {
    pub fn is_super_stream(&self) -> bool {
        self.arguments.get(SUPER_STREAM).and_then(FieldValue::as_bool) == Some(true)
    }
}

impl Topology {
    /// A super stream, or else a plain one. That may be a partition.
    pub fn stream(&self, vhost: &str, name: &str) -> Option<Stream> {
        let within = self.vhost(vhost)?;
        let whole = within.exchange(name.as_bytes()).and_then(|exchange| self.super_stream(within, &exchange.def));
        whole.or_else(|| self.queue(vhost, name).filter(|queue| queue.is_stream()).map(Stream::plain))
    }

    /// In order of vhost and name. A partition appears only within its super stream.
    pub fn streams(&self) -> Vec<Stream> {
        let exchanges = self.vhosts().flat_map(|vhost| vhost.exchanges().map(move |exchange| (vhost, &exchange.def)));
        let mut all: Vec<_> = exchanges.filter_map(|(vhost, exchange)| self.super_stream(vhost, exchange)).collect();
        let bound: BTreeSet<_> = all.iter().flat_map(|it| &it.partitions).map(|it| it.queue.id).collect();
        let plain = self.queues().filter(|queue| queue.is_stream() && !bound.contains(&queue.id));
        all.extend(plain.map(Stream::plain));
        all.sort_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
        all
    }

    /// The name of the super stream of which this plain stream is a partition.
    pub fn super_stream_around(&self, stream: &Stream) -> Option<Name> {
        let (vhost, part) = (self.vhost(&stream.vhost)?, stream.partitions.first().filter(|_| !stream.is_super)?);
        let bindings = vhost.bindings_to(Target::Queue(part.queue.id)).into_iter();
        let mut sources = bindings.filter(|it| it.arguments.get(ORDER).is_some()).map(|it| it.source.clone());
        sources.find(|name| vhost.exchange(name.as_bytes()).is_some_and(|exchange| exchange.def.is_super_stream()))
    }

    fn super_stream(&self, vhost: &Vhost, exchange: &ExchangeDef) -> Option<Stream> {
        exchange.is_super_stream().then_some(())?;
        let ordered = vhost.bindings_from(&exchange.name).filter_map(|binding| {
            let Target::Queue(id) = binding.target else { return None };
            let queue = self.queue_by_id(id).filter(|queue| queue.is_stream())?.clone();
            let partition = Partition { queue, binding_key: Some((*binding.key).into()) };
            Some((binding.arguments.get(ORDER)?.as_integer()?, partition))
        });
        let mut ordered: Vec<_> = ordered.collect();
        ordered.sort_by_key(|(order, _)| *order);
        let partitions = ordered.into_iter().map(|(_, partition)| partition).collect();
        Some(Stream { vhost: vhost.name.clone(), name: exchange.name.clone(), is_super: true, partitions })
    }
}
