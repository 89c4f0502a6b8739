//! Finds the queues for a message in one snapshot of the topology.

mod bag;
pub(crate) mod copies;
mod default;
mod delayed;
mod direct;
mod fanout;
pub(crate) mod hash;
mod headers;
mod partition;
mod seen;
mod table;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::BTreeSet;

use leveret_protocol::Properties;
use smallvec::SmallVec;

pub use self::delayed::Delay;
pub use self::partition::partition_of;
use self::seen::Seen;
pub(crate) use self::table::{Address, Table, check_binding};
use crate::ids::QueueId;
use crate::meta::{Exchange, ExchangeKind, Target, Vhost};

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

    pub fn serial(&self) -> u32 {
        self.exchange.map_or(0, |exchange| exchange.serial)
    }

    pub fn is_internal(&self) -> bool {
        self.exchange.is_some_and(|exchange| exchange.def.internal)
    }

    /// When false, the result depends on the keys alone, so a caller may remember it for this snapshot.
    pub fn reads_headers(&self) -> bool {
        self.exchange.is_some_and(|exchange| {
            exchange.table.may_read_properties()
                || exchange.alternate.is_some()
                || exchange.def.kind == ExchangeKind::Delayed
        })
    }

    /// Appends each destination of the key, and of those in `CC` and `BCC`, once. They are in ascending order, on each
    /// side of [`Delay::from`].
    pub fn route(&self, key: &[u8], properties: &[u8], out: &mut Vec<QueueId>) -> Option<Delay> {
        let more_keys: Vec<_> = copies::keys(Properties::headers_in(properties)).collect();
        self.route_address(Address { key, more_keys: &more_keys, properties }, out)
    }

    /// Each step that [`Self::route`] takes, once: the name of an exchange, and where the message goes from there.
    pub fn steps(&self, key: &[u8], properties: &[u8]) -> Vec<(&'t str, Target)> {
        let more_keys: Vec<_> = copies::keys(Properties::headers_in(properties)).collect();
        let address = Address { key, more_keys: &more_keys, properties };
        let (mut steps, mut seen, mut waiting) = (BTreeSet::new(), BTreeSet::new(), vec![*self]);
        while let Some(Self { exchange, .. }) = waiting.pop() {
            let (name, mut onward, mut queues) = (exchange.map_or("", |it| &it.def.name), Onward::new(), Vec::new());
            match exchange {
                _ if !seen.insert(name) => continue,
                Some(exchange) => visit(exchange, address, &mut onward, &mut queues),
                None => default::find(self.vhost, address, &mut queues),
            }
            steps.extend(queues.into_iter().map(|queue| (name, Target::Queue(queue))));
            for (next, router) in onward.iter().filter_map(|it| Some((*it, Self::new(self.vhost, it.as_bytes())?))) {
                steps.insert((name, Target::Exchange(next.into())));
                waiting.push(router);
            }
        }
        steps.into_iter().collect()
    }

    /// As [`Self::route`], for a caller that has looked at the headers already.
    pub(crate) fn route_address(&self, address: Address, out: &mut Vec<QueueId>) -> Option<Delay> {
        let (start, mut delay) = (out.len(), None);
        if let Some(first) = self.exchange {
            let mut onward = SmallVec::new();
            delay = delay_at(first, address).map(|millis| Delay { millis, from: start });
            visit(first, address, &mut onward, out);
            if !onward.is_empty() {
                self.follow(first, onward, address, &mut delay, out);
            }
        } else {
            default::find(self.vhost, address, out);
        }
        if let Some(delay) = &mut delay {
            delay.from = tidy_both_sides(start, delay.from, out);
        } else {
            sort_and_dedup_from(start, out);
        }
        delay
    }

    /// Visits each exchange once, so that cycles end. Those that delay the message come last, with all behind them.
    fn follow(
        &self,
        first: &'t Exchange,
        mut onward: Onward<'t>,
        address: Address,
        delay: &mut Option<Delay>,
        out: &mut Vec<QueueId>,
    ) {
        let (mut seen, mut postponed) = (Seen::default(), Vec::new());
        seen.insert(first);
        loop {
            while let Some(name) = onward.pop() {
                match Self::new(self.vhost, name.as_bytes()).map(|router| router.exchange) {
                    Some(Some(exchange)) if seen.insert(exchange) => match delay_at(exchange, address) {
                        Some(millis) => postponed.push((exchange, millis)),
                        None => visit(exchange, address, &mut onward, out),
                    },
                    Some(None) => default::find(self.vhost, address, out),
                    // Seen before, or an alternate exchange that nobody has declared.
                    _ => {}
                }
            }
            let Some((exchange, millis)) = postponed.pop() else { return };
            delay.get_or_insert(Delay { millis, from: out.len() });
            visit(exchange, address, &mut onward, out);
        }
    }
}

/// The names of the exchanges that a message has yet to pass.
type Onward<'t> = SmallVec<[&'t str; 8]>;

#[inline]
fn delay_at(exchange: &Exchange, address: Address) -> Option<u64> {
    if exchange.def.kind == ExchangeKind::Delayed {
        delayed::millis(Properties::headers_in(address.properties))
    } else {
        None
    }
}

fn visit<'t>(exchange: &'t Exchange, address: Address, onward: &mut Onward<'t>, out: &mut Vec<QueueId>) {
    let before = out.len() + onward.len();
    exchange.table.find(address, &mut |target| match target {
        Target::Queue(queue) => out.push(*queue),
        Target::Exchange(name) => onward.push(name),
    });
    if out.len() + onward.len() == before {
        onward.extend(exchange.alternate.as_deref());
    }
}

/// A queue that is on both sides of `middle` stays on the first. Returns where the second begins now.
fn tidy_both_sides(start: usize, middle: usize, queues: &mut Vec<QueueId>) -> usize {
    let mut second = queues.split_off(middle);
    sort_and_dedup_from(start, queues);
    sort_and_dedup_from(0, &mut second);
    second.retain(|queue| queues[start..].binary_search(queue).is_err());
    let middle = queues.len();
    queues.append(&mut second);
    middle
}

#[inline]
fn sort_and_dedup_from(start: usize, queues: &mut Vec<QueueId>) {
    if queues.len() <= start + 1 {
        return;
    }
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
