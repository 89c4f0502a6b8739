//! Counting what clients do.
//!
//! A message costs an addition to a number that its connection owns. Once per wake-up the connection moves those numbers
//! behind a lock of its own, and whoever keeps the statistics takes them from there. So only what has happened since
//! then takes memory, and nothing is lost with a channel or a queue.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Registry, lock};
use crate::ids::{ClientId, QueueId};
use crate::meta::VhostId;

/// How many of the latest entries are searched for one to add to.
const LOOK_BACK: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Counter {
    Publish,
    /// Publishes whose sender waits for a confirm.
    PublishToConfirm,
    Confirm,
    Nack,
    ReturnUnroutable,
    DropUnroutable,
    Deliver,
    DeliverNoAck,
    Get,
    GetNoAck,
    GetEmpty,
    Redeliver,
    Ack,
    /// One for each queue that a message was routed to.
    Routed,
    /// Of an exchange: messages that reached no queue, whether dropped or returned.
    Unroutable,
    BytesReceived,
    BytesSent,
    ConnectionCreated,
    ConnectionClosed,
    ChannelCreated,
    ChannelClosed,
    QueueDeclared,
    QueueCreated,
    QueueDeleted,
}

/// What a count is about. A message is counted once for its client or channel, and again for its exchange and queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum About {
    Client,
    /// By [`super::ChannelInfo::serial`].
    Channel(u64),
    /// By [`crate::meta::Exchange::serial`].
    Exchange(u32),
    Queue(QueueId),
}

/// What one client has done since the last look.
pub struct Activity {
    pub vhost: VhostId,
    pub connection: Option<ClientId>,
    pub counts: HashMap<(About, Counter), u64>,
}

/// All that has happened on this node since the last look.
#[derive(Default)]
pub struct News {
    pub clients: Vec<Activity>,
    pub churn: HashMap<Counter, u64>,
}

#[derive(Default)]
pub(super) struct Unread {
    /// Those that hold any counts.
    clients: Vec<Arc<Mutex<Activity>>>,
    churn: HashMap<Counter, u64>,
}

/// A client's own counters.
pub struct Meter {
    registry: Registry,
    activity: Arc<Mutex<Activity>>,
    notes: Vec<((About, Counter), u64)>,
    pub routed: Routed,
}

/// Counts that have been taken out of a [`Meter`], and are not shown unless they are put back.
#[derive(Default)]
pub struct HeldCounts(Vec<((About, Counter), u64)>);

impl HeldCounts {
    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, count)| *entry(&mut self.0, key) += count);
    }
}

/// For each exchange, the messages published to it, the copies that it made, and the messages without any.
#[derive(Default)]
pub struct Routed(Vec<(u32, [u64; 3])>);

impl Routed {
    #[inline]
    pub fn add(&mut self, exchange: u32, queues: usize) {
        let [messages, copies, unroutable] = entry(&mut self.0, exchange);
        *messages += 1;
        *copies += queues as u64;
        *unroutable += u64::from(queues == 0);
    }

    fn drain(&mut self) -> impl Iterator<Item = ((About, Counter), u64)> {
        self.0.drain(..).flat_map(|(exchange, counts)| {
            let counters = [Counter::Publish, Counter::Routed, Counter::Unroutable];
            counters.map(|counter| (About::Exchange(exchange), counter)).into_iter().zip(counts)
        })
    }
}

impl Registry {
    pub fn meter(&self, vhost: VhostId, connection: Option<ClientId>) -> Meter {
        let activity = Arc::new(Mutex::new(Activity { vhost, connection, counts: HashMap::default() }));
        Meter { registry: self.clone(), activity, notes: Vec::new(), routed: Routed::default() }
    }

    /// For what is opened, closed, declared or deleted. It takes a lock that the whole node shares.
    pub fn count_churn(&self, counter: Counter, count: u64) {
        if count > 0 {
            *lock(&self.1).churn.entry(counter).or_default() += count;
        }
    }

    /// Each count is given out once, so there can be only one reader.
    pub fn take_news(&self) -> News {
        let Unread { clients, churn } = std::mem::take(&mut *lock(&self.1));
        let take = |activity: &Arc<Mutex<Activity>>| {
            let Activity { vhost, connection, counts } = &mut *lock(activity);
            Activity { vhost: vhost.clone(), connection: *connection, counts: std::mem::take(counts) }
        };
        News { clients: clients.iter().map(take).collect(), churn }
    }
}

impl Meter {
    #[inline]
    pub fn add(&mut self, about: About, counter: Counter, count: u64) {
        if count > 0 {
            *entry(&mut self.notes, (about, counter)) += count;
        }
    }

    /// Those since the last flush.
    pub fn take_publishes(&mut self) -> HeldCounts {
        let is_publish = |counter| matches!(counter, Counter::Publish | Counter::PublishToConfirm);
        let notes = self.notes.extract_if(.., |((_, counter), _)| is_publish(*counter));
        HeldCounts(notes.chain(self.routed.drain()).collect())
    }

    pub fn put_back(&mut self, counts: HeldCounts) {
        self.notes.extend(counts.0);
    }

    /// Shows what has been counted to the reader.
    pub fn flush(&mut self) {
        if self.notes.is_empty() && self.routed.0.is_empty() {
            return;
        }
        let mut activity = lock(&self.activity);
        let is_listed = !activity.counts.is_empty();
        for (key, count) in self.notes.drain(..).chain(self.routed.drain()) {
            *activity.counts.entry(key).or_default() += count;
        }
        drop(activity);
        if !is_listed {
            lock(&self.registry.1).clients.push(self.activity.clone());
        }
        self.notes.shrink_to(8 * LOOK_BACK);
        self.routed.0.shrink_to(LOOK_BACK);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.flush();
    }
}

/// A channel's counts within one wake-up.
#[derive(Default)]
pub struct ChannelCounts([u64; Self::COUNTERS.len()]);

impl ChannelCounts {
    /// Those that a channel counts. They must be the first of [`Counter`], whose numbers are the indexes here.
    const COUNTERS: [Counter; 13] = {
        use Counter::*;
        [
            Publish,
            PublishToConfirm,
            Confirm,
            Nack,
            ReturnUnroutable,
            DropUnroutable,
            Deliver,
            DeliverNoAck,
            Get,
            GetNoAck,
            GetEmpty,
            Redeliver,
            Ack,
        ]
    };

    #[inline]
    pub fn add(&mut self, counter: Counter, count: u64) {
        self.0[counter as usize] += count;
    }

    pub fn move_to(&mut self, meter: &mut Meter, serial: u64) {
        for counter in Self::COUNTERS {
            meter.add(About::Channel(serial), counter, std::mem::take(&mut self.0[counter as usize]));
        }
    }
}

#[inline]
fn entry<K: PartialEq, V: Default>(entries: &mut Vec<(K, V)>, key: K) -> &mut V {
    let back = entries.iter().rev().take(LOOK_BACK).position(|(other, _)| *other == key).unwrap_or_else(|| {
        entries.push((key, V::default()));
        0
    });
    let index = entries.len() - 1 - back;
    &mut entries[index].1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_count_is_read_once_even_after_its_client_has_gone() {
        let registry = Registry::default();
        let mut meter = registry.meter(VhostId { name: "/".into(), incarnation: 0 }, None);
        let read = |key| registry.take_news().clients.iter().map(|it| it.counts[&key]).collect::<Vec<_>>();
        for exchange in (0..20).cycle().take(100) {
            meter.routed.add(exchange, 3);
        }
        meter.flush();
        meter.routed.add(7, 1);
        meter.flush();
        assert_eq!(read((About::Exchange(7), Counter::Routed)), [16]);
        meter.add(About::Client, Counter::Ack, 2);
        drop(meter);
        assert_eq!(read((About::Client, Counter::Ack)), [2]);
        assert!(registry.take_news().clients.is_empty());
    }
}
