//! The channels and consumers of a registered connection.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use leveret_protocol::FieldTable;

use super::{ConnectionEntry, Registration, Registry, lock};
use crate::meta::Name;

#[derive(Clone, Debug, Default)]
pub struct ChannelInfo {
    pub number: u16,
    pub confirm: bool,
    pub transactional: bool,
    /// For new consumers. 0 is no limit, here and below.
    pub prefetch: u16,
    pub global_prefetch: u16,
    pub unacknowledged: u64,
    /// The oldest first.
    pub consumers: Vec<ConsumerInfo>,
}

#[derive(Clone, Debug)]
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
    info: Mutex<ChannelInfo>,
    /// Outside the lock, since it changes with every wake-up.
    unacknowledged: AtomicU64,
}

impl ChannelEntry {
    pub fn info(&self) -> ChannelInfo {
        ChannelInfo { unacknowledged: self.unacknowledged.load(Ordering::Relaxed), ..lock(&self.info).clone() }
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
        let info = Mutex::new(ChannelInfo { number, ..ChannelInfo::default() });
        let entry = Arc::new(ChannelEntry { info, unacknowledged: AtomicU64::new(0) });
        lock(&self.entry.channels).insert(number, entry.clone());
        lock(&self.registry.0).count(&self.entry.info, |counts| counts.channels += 1);
        ChannelRegistration { registry: self.registry.clone(), connection: self.entry.clone(), entry }
    }
}

impl ChannelRegistration {
    pub fn update(&self, change: impl FnOnce(&mut ChannelInfo)) {
        change(&mut lock(&self.entry.info));
    }

    #[inline]
    pub fn set_unacknowledged(&self, count: u64) {
        self.entry.unacknowledged.store(count, Ordering::Relaxed);
    }
}

impl Drop for ChannelRegistration {
    fn drop(&mut self) {
        let number = lock(&self.entry.info).number;
        lock(&self.connection.channels).remove(&number);
        lock(&self.registry.0).count(&self.connection.info, |counts| counts.channels -= 1);
    }
}
