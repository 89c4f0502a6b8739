//! Works out which publishes have come back. A return has no number, but it always arrives before its confirm.

use std::collections::HashMap;
use std::sync::Mutex;

use bytes::Bytes;

use super::head::Head;
use crate::engine::lock;

#[derive(Default)]
pub struct Returns(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    count: u64,
    /// By packed head, which is all that routing reads.
    unconfirmed: HashMap<Bytes, Alike>,
    /// A broker may change the properties before it returns a message, and then any with its route may be the one.
    /// By route, the count at the latest such return.
    altered: HashMap<Bytes, u64>,
}

#[derive(Default)]
struct Alike {
    publishes: usize,
    /// The count at the latest return of one.
    latest: u64,
}

pub struct Ticket {
    pub head: Bytes,
    count: u64,
}

impl Returns {
    /// Before the message is published.
    pub fn watch(&self, head: Head) -> Ticket {
        let (head, mut ledger) = (head.pack(), lock(&self.0));
        ledger.unconfirmed.entry(head.clone()).or_default().publishes += 1;
        Ticket { head, count: ledger.count }
    }

    pub fn add(&self, head: Head) {
        let Ledger { count, unconfirmed, altered } = &mut *lock(&self.0);
        *count += 1;
        match unconfirmed.get_mut(&head.pack()) {
            Some(alike) => alike.latest = *count,
            None => drop(altered.insert(route(head), *count)),
        }
    }

    /// Once it is confirmed. True if it may have come back.
    pub fn settle(&self, ticket: Ticket) -> bool {
        let Ledger { count, unconfirmed, altered } = &mut *lock(&self.0);
        let Some(alike) = unconfirmed.get_mut(&ticket.head) else { return true };
        let latest = alike.latest;
        alike.publishes -= 1;
        if alike.publishes == 0 {
            unconfirmed.remove(&ticket.head);
        }
        let latest_altered = || altered.get(&route(Head::unpack(&ticket.head)?.0)).copied();
        *count > ticket.count && latest.max(latest_altered().unwrap_or(0)) > ticket.count
    }
}

fn route(head: Head) -> Bytes {
    Head { properties: &[], ..head }.pack()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_return_with_altered_properties_counts_for_all_of_its_route() {
        let head = |key, properties| Head { exchange: b"x", key, properties };
        for (returned, expected) in [(b"1", [true, false, false]), (b"?", [true, true, false])] {
            let returns = Returns::default();
            let tickets = [head(b"a", b"1"), head(b"a", b"2"), head(b"b", b"1")].map(|head| returns.watch(head));
            returns.add(head(b"a", returned));
            let later = returns.watch(head(b"a", b"1"));
            assert_eq!(tickets.map(|ticket| returns.settle(ticket)), expected);
            assert!(!returns.settle(later) && lock(&returns.0).unconfirmed.is_empty());
        }
    }
}
