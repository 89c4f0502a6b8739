//! The task that keeps the link to one node: it dials, takes calls, and runs whichever connection is chosen.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tracing::{info, warn};

use super::dial::Dialer;
use super::handshake::{Candidate, Hello, propose};
use super::pump::Pump;
use super::tls::{Purpose, is_wrong_cookie};
use super::{LinkEvent, LinkSender, Peer};
use crate::home::NodeName;

const FIRST_REDIAL: Duration = Duration::from_millis(10);
/// A node that starts dials the others itself, so this delays only the end of a partition.
const LAST_REDIAL: Duration = Duration::from_secs(1);
/// Shorter absences, such as a simultaneous dial or a quick restart, are not worth a line in the log.
const REPORT_AFTER: Duration = Duration::from_millis(500);

pub(super) struct Context {
    pub me: Hello,
    /// How others reach this node.
    pub place: Peer,
    pub dialer: Dialer,
    pub events: mpsc::UnboundedSender<LinkEvent>,
}

pub(super) struct KeeperHandle {
    pub places: watch::Sender<Vec<Peer>>,
    pub calls: mpsc::UnboundedSender<Candidate>,
    task: AbortHandle,
}

impl Drop for KeeperHandle {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The only source of one peer's events, which is what keeps them in order.
pub(super) struct Keeper {
    context: Arc<Context>,
    calls: mpsc::UnboundedReceiver<Candidate>,
    redial: Redial,
}

impl Keeper {
    pub fn spawn(context: Arc<Context>) -> KeeperHandle {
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
    pub(super) async fn places_to_try(&self, listed: Vec<Peer>) -> Vec<Peer> {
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
