//! One link to every other node of the cluster, each with a keeper of its own.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::select_ok;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tracing::debug;

use super::LinkEvent;
use super::dial::Dialer;
use super::handshake::{ClusterId, Hello, Refusal, Summons, consider};
use super::keeper::{Context, Keeper, KeeperHandle};
use super::note::{in_handshake_time, read_note};
use super::tls::{Purpose, Stream};
use crate::NodeId;
use crate::home::NodeName;

/// A place to look for a node. There may be several for one `id`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    pub id: NodeId,
    pub name: String,
    pub address: String,
}

impl Peer {
    /// For [`Dialer::call`]: by its name alone, which is never out of date in a shared home, and by its address.
    pub fn ways(&self) -> Vec<NodeName> {
        let Ok(name) = self.name.parse::<NodeName>() else { return Vec::new() };
        let at_address = format!("{}@{}", name.short(), self.address).parse().ok();
        [name].into_iter().chain(at_address).collect()
    }
}

/// The links of one run of one node.
#[derive(Clone)]
pub struct Links {
    context: Arc<Context>,
    /// `None` once closed.
    keepers: Arc<Mutex<Option<BTreeMap<NodeId, KeeperHandle>>>>,
}

impl Links {
    pub fn new(me: Hello, place: Peer, dialer: Dialer) -> (Self, mpsc::UnboundedReceiver<LinkEvent>) {
        let (events, receiver) = mpsc::unbounded_channel();
        let context = Arc::new(Context { me, place, dialer, events });
        (Self { context, keepers: Arc::new(Mutex::new(Some(BTreeMap::new()))) }, receiver)
    }

    /// Says where to dial these nodes from now on. Nodes that are not listed keep their links and addresses.
    pub fn set_peers(&self, peers: &[Peer]) {
        for peer in peers.iter().filter(|peer| peer.id != self.context.me.node) {
            let places: Vec<_> = peers.iter().filter(|place| place.id == peer.id).cloned().collect();
            self.with_keeper(peer.id, |keeper| {
                if *keeper.places.borrow() != places {
                    keeper.places.send_replace(places);
                }
            });
        }
    }

    /// Takes a call for [`Purpose::Link`]. Any node of this cluster is welcome, listed or not: it may have joined
    /// while this one was away. A node that is stopped has no `links`, and tells the caller so.
    pub async fn answer(links: Option<Self>, stream: Stream, refused: impl FnOnce(Summons)) {
        match (consider(links.as_ref().map(|links| links.context.me), stream, refused).await, links) {
            (Ok(call), Some(links)) => links.with_keeper(call.peer.node, |keeper| drop(keeper.calls.send(call))),
            (outcome, _) => debug!(error = ?outcome.err(), "a call did not become a link"),
        }
    }

    /// Stops dialling a node that has left the cluster. It may still call, which is how it learns that it has.
    pub fn forget(&self, node: NodeId) {
        if let Some(keeper) = self.lock().as_ref().and_then(|keepers| keepers.get(&node)) {
            keeper.places.send_replace(Vec::new());
        }
    }

    /// Opens a connection for [`Purpose::MemberControl`] to a member, and makes sure that it is no namesake.
    pub async fn call(&self, node: NodeId) -> io::Result<Stream> {
        let listed = self.lock().as_ref().and_then(|keepers| Some(keepers.get(&node)?.places.borrow().clone()));
        let Context { me, dialer, .. } = &*self.context;
        let attempts = dialer.places_to_try(listed.unwrap_or_default()).await.into_iter().map(|place| {
            Box::pin(async move {
                let (_, mut stream) = dialer.open(&place.address, Purpose::MemberControl).await?;
                let found: (ClusterId, NodeId) = in_handshake_time(read_note(&mut stream)).await?;
                if found == (me.cluster, node) { Ok(stream) } else { Err(io::Error::other(Refusal::OtherMember)) }
            })
        });
        let attempts: Vec<_> = attempts.collect();
        if attempts.is_empty() {
            return Err(io::Error::other("its address is not known"));
        }
        select_ok(attempts).await.map(|(stream, _)| stream)
    }

    /// Ends every link, for good.
    pub fn close(&self) {
        self.lock().take();
    }

    fn with_keeper(&self, node: NodeId, act: impl FnOnce(&KeeperHandle)) {
        if let Some(keepers) = self.lock().as_mut() {
            act(keepers.entry(node).or_insert_with(|| Keeper::spawn(self.context.clone())));
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<BTreeMap<NodeId, KeeperHandle>>> {
        self.keepers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
