//! The mailbox through which a connection uses queues.

use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::mpsc;

use super::Shared;
use super::driver::Inbound;
use crate::engine::api::{Event, Request, Settlement};
use crate::ids::ClientId;

/// Its size is bounded by the credit that its owner grants and the publishes that it lets out.
///
/// Before dropping it, the owner must cancel its consumers and settle what it has received.
pub struct Client {
    id: ClientId,
    shared: Arc<Shared>,
    /// Boxed, because even an empty channel has room for 32.
    events: mpsc::UnboundedReceiver<Box<Event>>,
}

impl Client {
    pub(super) fn new(id: ClientId, shared: Arc<Shared>) -> Self {
        let (mailbox, events) = mpsc::unbounded_channel();
        shared.send(Inbound::Arrive(id, mailbox));
        Self { id, shared, events }
    }

    pub fn id(&self) -> ClientId {
        self.id
    }

    /// Wakes the engine once. The requests take effect before any later query or change.
    pub fn send(&self, requests: Vec<Request>) {
        if !requests.is_empty() {
            self.shared.send(Inbound::Requests(self.id, requests));
        }
    }

    /// `None` once the engine has stopped.
    pub fn poll_recv(&mut self, context: &mut Context) -> Poll<Option<Event>> {
        self.events.poll_recv(context).map(|event| event.map(|event| *event))
    }

    pub async fn recv(&mut self) -> Option<Event> {
        self.events.recv().await.map(|event| *event)
    }

    pub fn try_recv(&mut self) -> Option<Event> {
        self.events.try_recv().ok().map(|event| *event)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // The engine empties the mailbox, as only it can know that nothing more is being put in.
        let (_, empty) = mpsc::unbounded_channel();
        self.shared.send(Inbound::Leave(self.id, std::mem::replace(&mut self.events, empty)));
    }
}

/// What puts back the messages of an event that nobody will receive.
pub(crate) fn give_back(event: Event) -> Option<Request> {
    let (queue, consumer, ids) = match event {
        Event::Deliver { queue, consumer, delivery } => (queue, Some(consumer), delivery.run.ids().into()),
        Event::Got { queue, result: Ok(Some((delivery, _))), .. } => (queue, None, delivery.run.ids().into()),
        Event::Browsed { queue, result: Ok(browsed), .. } => (queue, None, browsed.taken),
        _ => return None,
    };
    Some(Request::Settle { queue, consumer, how: Settlement::Unseen, ids })
}
