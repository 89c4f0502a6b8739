//! Keeps one link to every other node of the cluster, with a task for each.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::select_ok;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tracing::{debug, info, warn};

use super::dial::Dialer;
use super::handshake::{Candidate, ClusterId, Hello, Refusal, Summons, consider, propose};
use super::note::{in_handshake_time, read_note};
use super::pump::Pump;
use super::tls::{Purpose, Stream, is_wrong_cookie};
use super::{LinkEvent, LinkSender};
use crate::NodeId;
use crate::home::NodeName;

const FIRST_REDIAL: Duration = Duration::from_millis(10);
/// A node that starts dials the others itself, so this delays only the end of a partition.
const LAST_REDIAL: Duration = Duration::from_secs(1);
/// Shorter absences, such as a simultaneous dial or a quick restart, are not worth a line in the log.
const REPORT_AFTER: Duration = Duration::from_millis(500);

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

struct Context {
    me: Hello,
    /// How others reach this node.
    place: Peer,
    dialer: Dialer,
    events: mpsc::UnboundedSender<LinkEvent>,
}

struct KeeperHandle {
    places: watch::Sender<Vec<Peer>>,
    calls: mpsc::UnboundedSender<Candidate>,
    task: AbortHandle,
}

impl Drop for KeeperHandle {
    fn drop(&mut self) {
        self.task.abort();
    }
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

/// The only source of one peer's events, which is what keeps them in order.
struct Keeper {
    context: Arc<Context>,
    calls: mpsc::UnboundedReceiver<Candidate>,
    redial: Redial,
}

impl Keeper {
    fn spawn(context: Arc<Context>) -> KeeperHandle {
        let (places_sender, places) = watch::channel(Vec::new());
        let (calls_sender, calls) = mpsc::unbounded_channel();
        let redial = Redial { context: context.clone(), places, pause: Duration::ZERO };
        let task = tokio::spawn(Self { context, calls, redial }.run()).abort_handle();
        KeeperHandle { places: places_sender, calls: calls_sender, task }
    }

    async fn run(mut self) {
        loop {
            let mut next = tokio::select! {
                Some(call) = self.calls.recv() => Some(call),
                dialled = self.redial.until_connected() => Some(dialled),
            };
            let since = Instant::now();
            while let Some(link) = next {
                next = self.carry(link).await;
            }
            if since.elapsed() > LAST_REDIAL {
                self.redial.pause = Duration::ZERO;
            }
        }
    }

    /// Runs a link until it fails, or until a connection arrives that replaces it.
    async fn carry(&mut self, Candidate { peer, name, stream }: Candidate) -> Option<Candidate> {
        let (me, calls) = (self.context.me, &mut self.calls);
        let emit = |event| drop(self.context.events.send(event));
        let replacement = async {
            loop {
                match calls.recv().await {
                    Some(call) if !me.prefers(call.peer, peer) => {}
                    call => return call,
                }
            }
        };
        let ((sender, outbox), backlog) = (mpsc::unbounded_channel(), Arc::default());
        emit(LinkEvent::Up(peer.node, LinkSender { outbox: sender, backlog: Arc::clone(&backlog) }));
        info!("node {name} is up");
        let pump = Pump::new(stream).run(outbox, &backlog, |parcels| emit(LinkEvent::Parcels(peer.node, parcels)));
        let (next, reason) = tokio::select! {
            Err(error) = pump => (None, error.to_string()),
            next = replacement => (next, "it connected anew".to_owned()),
        };
        emit(LinkEvent::Down(peer.node));
        warn!("node {name} is down: {reason}");
        next
    }
}

struct Redial {
    context: Arc<Context>,
    places: watch::Receiver<Vec<Peer>>,
    /// Before the next attempt. It outlasts a short-lived link, so that a faulty one does not spin.
    pause: Duration,
}

impl Redial {
    async fn until_connected(&mut self) -> Candidate {
        let (since, mut reported) = (Instant::now(), Vec::new());
        loop {
            tokio::select! {
                () = tokio::time::sleep(self.pause) => {}
                Ok(()) = self.places.changed() => {}
            }
            self.pause = (self.pause * 2).clamp(FIRST_REDIAL, LAST_REDIAL);
            let listed = self.places.borrow_and_update().clone();
            for place in self.context.dialer.places_to_try(listed).await {
                let Peer { name, address, .. } = &place;
                let reason = match self.dial(&place).await {
                    Ok(link) => return link,
                    Err(error) if is_wrong_cookie(&error) => "its cookie differs from this node's".to_owned(),
                    Err(error) => error.to_string(),
                };
                let line = format!("cannot reach node {name} at {address}: {reason}");
                if since.elapsed() > REPORT_AFTER && !reported.contains(&line) {
                    warn!("{line}; still trying");
                    reported.push(line);
                }
            }
        }
    }

    async fn dial(&self, place: &Peer) -> io::Result<Candidate> {
        let (name, stream) = self.context.dialer.open(&place.address, Purpose::Link).await?;
        propose((self.context.me, self.context.place.clone()), place.clone(), name, stream).await
    }
}

impl Dialer {
    /// The address in this machine's home comes first, as it is never out of date; the handshake unmasks a namesake.
    async fn places_to_try(&self, listed: Vec<Peer>) -> Vec<Peer> {
        let Some(first) = listed.first().cloned() else { return listed };
        let registered = self.in_home(move |home| {
            let name: NodeName = first.name.parse().ok()?;
            Some(Peer { address: home.find(&name)?.to_string(), ..first })
        });
        let mut places: Vec<Peer> = Vec::new();
        for place in registered.await.into_iter().chain(listed) {
            if places.iter().all(|known| known.address != place.address) {
                places.push(place);
            }
        }
        places
    }
}
