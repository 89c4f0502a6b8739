//! The channels and consumers of a registered connection.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use leveret_protocol::FieldTable;
use serde::{Deserialize, Serialize};

use super::{ConnectionEntry, Counter, Registration, Registry, lock};
use crate::meta::Name;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChannelInfo {
    pub number: u16,
    /// Tells it from every other channel of this run of the node.
    pub serial: u64,
    pub confirm: bool,
    pub transactional: bool,
    /// For new consumers. 0 is no limit, here and below.
    pub prefetch: u16,
    pub global_prefetch: u16,
    pub unacknowledged: u64,
    pub unconfirmed: u64,
    /// The oldest first.
    pub consumers: Vec<ConsumerInfo>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConsumerInfo {
    /// With its connection's `client`, what the engine knows it by.
    pub number: u64,
    pub tag: String,
    pub queue: Name,
    pub ack_required: bool,
    pub exclusive: bool,
    pub prefetch: u16,
    pub arguments: FieldTable,
}

pub(super) struct ChannelEntry {
    pub serial: u64,
    info: Mutex<ChannelInfo>,
    /// Outside the lock, since they change with every wake-up.
    unacknowledged: AtomicU64,
    unconfirmed: AtomicU64,
}

impl ChannelEntry {
    pub fn info(&self) -> ChannelInfo {
        let [unacknowledged, unconfirmed] =
            [&self.unacknowledged, &self.unconfirmed].map(|it| it.load(Ordering::Relaxed));
        ChannelInfo { unacknowledged, unconfirmed, ..lock(&self.info).clone() }
    }
}

/// A channel's own hold on its entry.
pub struct ChannelRegistration {
    registry: Registry,
    connection: Arc<ConnectionEntry>,
    entry: Arc<ChannelEntry>,
}

impl Registration {
    /// Lists a channel until the result is dropped.
    pub fn open_channel(&self, number: u16) -> ChannelRegistration {
        self.registry.count_churn(Counter::ChannelCreated, 1);
        let serial = {
            let mut index = lock(&self.registry.0);
            index.count(&self.entry.info, |counts| counts.channels += 1);
            index.last_channel += 1;
            index.last_channel
        };
        let info = Mutex::new(ChannelInfo { number, serial, ..ChannelInfo::default() });
        let (unacknowledged, unconfirmed) = Default::default();
        let entry = Arc::new(ChannelEntry { serial, info, unacknowledged, unconfirmed });
        lock(&self.entry.channels).insert(number, entry.clone());
        ChannelRegistration { registry: self.registry.clone(), connection: self.entry.clone(), entry }
    }
}

impl ChannelRegistration {
    pub fn update(&self, change: impl FnOnce(&mut ChannelInfo)) {
        change(&mut lock(&self.entry.info));
    }

    pub fn serial(&self) -> u64 {
        self.entry.serial
    }

    #[inline]
    pub fn set_outstanding(&self, unacknowledged: u64, unconfirmed: u64) {
        self.entry.unacknowledged.store(unacknowledged, Ordering::Relaxed);
        self.entry.unconfirmed.store(unconfirmed, Ordering::Relaxed);
    }
}

impl Drop for ChannelRegistration {
    fn drop(&mut self) {
        let number = lock(&self.entry.info).number;
        lock(&self.connection.channels).remove(&number);
        lock(&self.registry.0).count(&self.connection.info, |counts| counts.channels -= 1);
        self.registry.count_churn(Counter::ChannelClosed, 1);
    }
}
