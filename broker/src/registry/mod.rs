//! This node's connections with their channels and consumers, for listings, for limits, and for closing one by name.
//!
//! A connection takes the shared lock when something opens or closes, and never for a message.

mod activity;
mod channels;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use leveret_protocol::{FieldTable, FieldValue};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use self::activity::Unread;
pub use self::activity::{About, Activity, ChannelCounts, Counter, HeldCounts, Meter, News, Routed};
use self::channels::ChannelEntry;
pub use self::channels::{ChannelInfo, ChannelRegistration, ConsumerInfo};
use crate::ids::ClientId;
use crate::meta::Name;

/// What is settled by the end of the handshake.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionInfo {
    pub client: ClientId,
    pub user: Name,
    pub vhost: Name,
    /// Behind a proxy, the real client.
    pub peer: SocketAddr,
    pub local: SocketAddr,
    pub tls: Option<TlsInfo>,
    pub mechanism: String,
    pub client_properties: FieldTable,
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat: u16,
    pub connected_at: SystemTime,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TlsInfo {
    pub protocol: String,
    pub cipher: String,
    pub peer_subject: Option<String>,
}

impl ConnectionInfo {
    /// As RabbitMQ names connections.
    pub fn name(&self) -> String {
        format!("{} -> {}", self.peer, self.local)
    }

    pub fn user_provided_name(&self) -> Option<&str> {
        self.client_properties.get("connection_name").and_then(FieldValue::as_str)
    }
}

/// An open connection, as others see it.
pub struct ConnectionEntry {
    pub info: ConnectionInfo,
    is_blocked: AtomicBool,
    channels: Mutex<BTreeMap<u16, Arc<ChannelEntry>>>,
    close_reason: watch::Sender<Option<String>>,
    doubt: Notify,
}

impl ConnectionEntry {
    /// It has published during an alarm, and waits for the end of it.
    pub fn is_blocked(&self) -> bool {
        self.is_blocked.load(Ordering::Relaxed)
    }

    pub fn channel_count(&self) -> usize {
        lock(&self.channels).len()
    }

    pub fn channel_serials(&self) -> Vec<u64> {
        lock(&self.channels).values().map(|entry| entry.serial).collect()
    }

    /// In order of their numbers.
    pub fn channels(&self) -> Vec<ChannelInfo> {
        let entries: Vec<_> = lock(&self.channels).values().cloned().collect();
        entries.iter().map(|entry| entry.info()).collect()
    }

    /// Asks it to close with 320 and this reason. It stays listed until it has.
    pub fn close(&self, reason: &str) {
        self.close_reason.send_replace(Some(reason.to_owned()));
    }

    /// Asks it to check that it still has its user and its vhost.
    pub(crate) fn doubt(&self) {
        self.doubt.notify_one();
    }

    /// At once, if that was asked since the last time.
    pub(crate) async fn doubted(&self) {
        self.doubt.notified().await;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub connections: usize,
    pub channels: usize,
}

#[derive(Clone, Default)]
pub struct Registry(Arc<Mutex<Index>>, Arc<Mutex<Unread>>);

#[derive(Default)]
struct Index {
    connections: BTreeMap<ClientId, Arc<ConnectionEntry>>,
    users: HashMap<Name, Counts>,
    vhosts: HashMap<Name, Counts>,
    last_channel: u64,
}

impl Registry {
    /// Lists a connection until the result is dropped.
    pub fn enter(&self, info: ConnectionInfo) -> Registration {
        let (is_blocked, channels, close_reason, doubt) = Default::default();
        let entry = Arc::new(ConnectionEntry { info, is_blocked, channels, close_reason, doubt });
        self.count_churn(Counter::ConnectionCreated, 1);
        let mut index = lock(&self.0);
        index.count(&entry.info, |counts| counts.connections += 1);
        index.connections.insert(entry.info.client, entry.clone());
        Registration { registry: self.clone(), entry }
    }

    /// The oldest first.
    pub fn connections(&self) -> Vec<Arc<ConnectionEntry>> {
        lock(&self.0).connections.values().cloned().collect()
    }

    pub fn connection(&self, name: &str) -> Option<Arc<ConnectionEntry>> {
        let (peer, local) = name.split_once(" -> ")?;
        let ends: (SocketAddr, SocketAddr) = (peer.parse().ok()?, local.parse().ok()?);
        lock(&self.0).connections.values().find(|entry| (entry.info.peer, entry.info.local) == ends).cloned()
    }

    pub fn of_user(&self, user: &str) -> Counts {
        lock(&self.0).users.get(user).copied().unwrap_or_default()
    }

    pub fn of_vhost(&self, vhost: &str) -> Counts {
        lock(&self.0).vhosts.get(vhost).copied().unwrap_or_default()
    }
}

impl Index {
    fn count(&mut self, info: &ConnectionInfo, change: impl Fn(&mut Counts)) {
        for (all, name) in [(&mut self.users, &info.user), (&mut self.vhosts, &info.vhost)] {
            let counts = all.entry(name.clone()).or_default();
            change(counts);
            if *counts == Counts::default() {
                all.remove(name);
            }
        }
    }
}

/// A connection's own hold on its entry.
pub struct Registration {
    registry: Registry,
    entry: Arc<ConnectionEntry>,
}

impl Registration {
    pub(crate) fn entry(&self) -> Arc<ConnectionEntry> {
        self.entry.clone()
    }

    /// Gives the reason once somebody has asked for the connection to be closed.
    pub fn close_requested(&self) -> impl Future<Output = String> + Send + use<> {
        let mut reasons = self.entry.close_reason.subscribe();
        async move {
            let reason = reasons.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
            reason.unwrap_or_default()
        }
    }

    pub fn set_blocked(&self, is_blocked: bool) {
        self.entry.is_blocked.store(is_blocked, Ordering::Relaxed);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.registry.count_churn(Counter::ConnectionClosed, 1);
        let mut index = lock(&self.registry.0);
        index.connections.remove(&self.entry.info.client);
        index.count(&self.entry.info, |counts| counts.connections -= 1);
    }
}

/// Nothing here panics while it holds a lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn info(port: u16, user: &str) -> ConnectionInfo {
        ConnectionInfo {
            client: ClientId(port.into()),
            user: user.into(),
            vhost: "/".into(),
            peer: ([127, 0, 0, 1], port).into(),
            local: ([127, 0, 0, 1], 5672).into(),
            tls: None,
            mechanism: "PLAIN".into(),
            client_properties: FieldTable::new(),
            channel_max: 1,
            frame_max: 4096,
            heartbeat: 0,
            connected_at: SystemTime::UNIX_EPOCH,
        }
    }

    #[test]
    fn counts_follow_what_is_open_and_leave_nothing_behind() {
        let registry = Registry::default();
        let (ann, bob) = (registry.enter(info(1, "ann")), registry.enter(info(2, "bob")));
        let channels = [ann.open_channel(1), ann.open_channel(2), bob.open_channel(1)];
        assert_eq!(registry.of_user("ann"), Counts { connections: 1, channels: 2 });
        assert_eq!(registry.of_vhost("/"), Counts { connections: 2, channels: 3 });
        drop((ann, channels, bob));
        let index = lock(&registry.0);
        assert!(index.connections.is_empty() && index.users.is_empty() && index.vhosts.is_empty());
    }

    #[test]
    fn only_the_named_connection_is_asked_to_close() {
        let registry = Registry::default();
        let (ann, bob) = (registry.enter(info(1, "ann")), registry.enter(info(2, "bob")));
        registry.connection("127.0.0.1:1 -> 127.0.0.1:5672").unwrap().close("maintenance");
        assert!(registry.connection("nobody").is_none());
        assert_eq!(ann.close_requested().now_or_never().as_deref(), Some("maintenance"));
        assert_eq!(bob.close_requested().now_or_never(), None);
    }
}
