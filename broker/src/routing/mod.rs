//! Finds the queues for a message in one snapshot of the topology.
//!
//! Each exchange has a [`Table`] of its bindings. Tables are persistent: a copy shares all with its original, and a
//! change costs the same however many bindings there are.

mod bag;
mod default;
mod direct;
mod fanout;
mod headers;
mod seen;
#[cfg(test)]
mod tests;
mod topic;

use smallvec::SmallVec;

pub(crate) use self::headers::check_arguments as check_headers_binding;
use self::seen::Seen;
use crate::ids::QueueId;
use crate::meta::{BindingDef, Exchange, ExchangeKind, Target, Vhost};

#[derive(Clone)]
pub(crate) struct Table {
    index: Index,
    bindings_to_exchanges: usize,
}

#[derive(Clone)]
enum Index {
    Direct(direct::Direct),
    Fanout(fanout::Fanout),
    Topic(topic::Topic),
    Headers(headers::Headers),
}

impl Table {
    pub fn new(kind: ExchangeKind) -> Self {
        let index = match kind {
            ExchangeKind::Direct => Index::Direct(Default::default()),
            ExchangeKind::Fanout => Index::Fanout(Default::default()),
            ExchangeKind::Topic => Index::Topic(Default::default()),
            ExchangeKind::Headers => Index::Headers(Default::default()),
        };
        Self { index, bindings_to_exchanges: 0 }
    }

    /// The binding must not be there yet.
    pub fn add(&mut self, binding: &BindingDef) {
        self.bindings_to_exchanges += usize::from(matches!(binding.target, Target::Exchange(_)));
        let (key, target) = (binding.key.as_bytes(), binding.target.clone());
        match &mut self.index {
            Index::Direct(direct) => direct.add(key, target),
            Index::Fanout(fanout) => fanout.add(target),
            Index::Topic(topic) => topic.add(key, target),
            Index::Headers(headers) => headers.add(&binding.arguments, target),
        }
    }

    /// The binding must be there.
    pub fn remove(&mut self, binding: &BindingDef) {
        self.bindings_to_exchanges -= usize::from(matches!(binding.target, Target::Exchange(_)));
        let (key, target) = (binding.key.as_bytes(), &binding.target);
        match &mut self.index {
            Index::Direct(direct) => direct.remove(key, target),
            Index::Fanout(fanout) => fanout.remove(target),
            Index::Topic(topic) => topic.remove(key, target),
            Index::Headers(headers) => headers.remove(&binding.arguments, target),
        }
    }

    /// A target may be found more than once.
    fn find<'t>(&'t self, key: &[u8], properties: &[u8], found: &mut impl FnMut(&'t Target)) {
        match &self.index {
            Index::Direct(direct) => direct.find(key, found),
            Index::Fanout(fanout) => fanout.find(found),
            Index::Topic(topic) => topic.find(key, found),
            Index::Headers(headers) => headers.find(properties, found),
        }
    }
}

/// Routes the messages published to one exchange.
#[derive(Clone, Copy)]
pub struct Router<'t> {
    vhost: &'t Vhost,
    /// `None` for the default exchange.
    exchange: Option<&'t Exchange>,
}

impl<'t> Router<'t> {
    /// `None` if there is no such exchange.
    pub fn new(vhost: &'t Vhost, exchange: &[u8]) -> Option<Self> {
        let exchange = if exchange.is_empty() { None } else { Some(vhost.exchange(exchange)?) };
        Some(Self { vhost, exchange })
    }

    pub fn is_internal(&self) -> bool {
        self.exchange.is_some_and(|exchange| exchange.def.internal)
    }

    /// When false, the result depends on the key alone, so a caller may remember it for this snapshot.
    pub fn reads_headers(&self) -> bool {
        self.exchange.is_some_and(|exchange| {
            let leads_on = exchange.table.bindings_to_exchanges > 0 || exchange.alternate.is_some();
            leads_on || exchange.def.kind == ExchangeKind::Headers
        })
    }

    /// Appends each destination once, in ascending order.
    pub fn route(&self, key: &[u8], properties: &[u8], out: &mut Vec<QueueId>) {
        let Some(first) = self.exchange else { return out.extend(default::find(self.vhost, key)) };
        let start = out.len();
        let mut onward = SmallVec::new();
        visit(first, key, properties, &mut onward, out);
        if !onward.is_empty() {
            self.follow(first, onward, key, properties, out);
        }
        if out.len() > start + 1 {
            sort_and_dedup_from(start, out);
        }
    }

    /// Visits each exchange once, so that cycles end.
    fn follow(
        &self,
        first: &'t Exchange,
        mut onward: Onward<'t>,
        key: &[u8],
        properties: &[u8],
        out: &mut Vec<QueueId>,
    ) {
        let mut seen = Seen::default();
        seen.insert(first);
        while let Some(name) = onward.pop() {
            match Self::new(self.vhost, name.as_bytes()).map(|router| router.exchange) {
                Some(Some(exchange)) if seen.insert(exchange) => visit(exchange, key, properties, &mut onward, out),
                Some(None) => out.extend(default::find(self.vhost, key)),
                // Seen before, or an alternate exchange that nobody has declared.
                _ => {}
            }
        }
    }
}

/// The names of the exchanges that a message has yet to pass.
type Onward<'t> = SmallVec<[&'t str; 8]>;

fn visit<'t>(exchange: &'t Exchange, key: &[u8], properties: &[u8], onward: &mut Onward<'t>, out: &mut Vec<QueueId>) {
    let before = out.len() + onward.len();
    exchange.table.find(key, properties, &mut |target| match target {
        Target::Queue(queue) => out.push(*queue),
        Target::Exchange(name) => onward.push(name),
    });
    if out.len() + onward.len() == before {
        onward.extend(exchange.alternate.as_deref());
    }
}

fn sort_and_dedup_from(start: usize, queues: &mut Vec<QueueId>) {
    queues[start..].sort_unstable();
    let mut last = start;
    for next in start + 1..queues.len() {
        if queues[next] != queues[last] {
            last += 1;
            queues[last] = queues[next];
        }
    }
    queues.truncate(last + 1);
}
