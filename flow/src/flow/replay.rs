//! Sends a message that provenance has kept through its step again.

use bytes::Bytes;
use leveret_broker::ops::{Consignment, Login, Role};
use leveret_broker::{Broker, Error};
use leveret_protocol::ReplyCode;

use super::{Flow, Refusal};
use crate::amqp::conveyor::Conveyor;
use crate::document::graph::Link;
use crate::engine::queues::{QueueSpec, Queues};
use crate::message::{Id, Message};
use crate::provenance::recorder::{Deed, Recorder};
use crate::provenance::{Event, EventKind, Snapshot};

impl Flow {
    /// Why the event of that component cannot be replayed, if it cannot.
    pub fn check_replay(&self, component: &str, event: &Event) -> Result<(), String> {
        self.replayed(component, event).map(drop)
    }

    /// Returns the id of the copy, which is a child of the event's message.
    pub async fn replay(
        &self,
        broker: &Broker,
        login: &Login,
        component: &str,
        event: &Event<'_>,
    ) -> Result<Id, Refusal> {
        login.require(Role::Flows).and(login.require(Role::FlowContent))?;
        broker.session(login, &self.vhost, None)?;
        let (snapshot, links) = self.replayed(component, event).map_err(Refusal::Invalid)?;
        let [exchange, key, properties, body] =
            [snapshot.exchange, snapshot.key, snapshot.properties, snapshot.body].map(Bytes::copy_from_slice);
        let id = event.id.child(Id::random(), 0);
        let message = Message { exchange, key, properties, body, ..Message::default() }.with_id(id);

        let (queues, topology) = (Queues::of(broker, &self.vhost)?, broker.topology());
        let stored = async {
            let mut consignments = Vec::new();
            for link in links {
                let mut consignment =
                    Consignment::new(&*queues.ensure(&QueueSpec::connection(&self.name, link)).await?, None);
                consignment.push(message.publication());
                consignments.push(consignment);
            }
            let (settings, node) =
                (self.document.provenance, topology.member(broker.origin().node).map_or("", |it| &it.name));
            let stream = queues.ensure(&QueueSpec::provenance(&self.name, &settings)).await?;
            let (mut recorder, by) =
                (Recorder::new(&stream, settings, node, component), format!("by {}", login.name()));
            recorder.record(Deed {
                parent: Some(event.id),
                detail: Some(&by),
                ..Deed::new(EventKind::Replay, &message)
            });
            consignments.push(recorder.finish());
            queues.store(&Conveyor::despite_alarms(&queues.session), consignments).await
        };
        if broker.conditions().borrow().blocks_publishers() {
            return Err(Error::new(ReplyCode::InternalError, "publishers are blocked by a memory or disk alarm").into());
        }
        stored.await.map_err(|error| Error::new(ReplyCode::InternalError, format!("{error:#}")))?;
        Ok(id)
    }

    /// A message goes back to the connection that it came by. One that was made in that step goes where it went.
    fn replayed<'e>(&self, component: &str, event: &Event<'e>) -> Result<(Snapshot<'e>, Vec<&Link>), String> {
        let links = self.graph.links.iter();
        let (snapshot, links) = match event.input {
            Some(queue) => {
                (event.before.unwrap_or(event.after), Vec::from_iter(links.filter(|link| *link.queue == *queue)))
            }
            None => (
                event.after,
                links.filter(|link| link.from == component && Some(&*link.output) == event.output).collect(),
            ),
        };
        if snapshot.is_cut() {
            return Err("only the start of its body was kept: see provenance.content_bytes".to_owned());
        }
        if links.is_empty() { Err("the flow has no connection to put it in".to_owned()) } else { Ok((snapshot, links)) }
    }
}
