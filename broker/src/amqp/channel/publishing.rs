//! A channel's publishes, from their frames to a batch.

use leveret_protocol::hot::{Publish, Route};
use leveret_protocol::{ContentHeader, Frame, FrameKind, Method, MethodId, ReplyCode};

use super::Channel;
use crate::amqp::connection::Shared;
use crate::amqp::fault::Fault;
use crate::amqp::publish::{Assembly, Incoming, body_len, whole_content};
use crate::id_set::IdList;
use crate::ids::QueueId;
use crate::message::{Head, Message};
use crate::ops::{Admitted, Handling, Routes, malformed_header};
use crate::registry::Counter;

const PUBLISH: MethodId = MethodId { class: 60, method: 40 };

impl Channel {
    /// Takes the message's content out of `rest` too, if all of it follows.
    #[inline]
    pub fn publish(
        &mut self,
        shared: &mut Shared,
        routes: &mut Routes,
        publish: Publish,
        rest: &mut &[u8],
    ) -> Result<(), Fault> {
        if publish.immediate {
            return Err(Fault::new(ReplyCode::NotImplemented, "immediate=true").during(PUBLISH));
        }
        let content = whole_content(self.id.channel, rest, shared.max_payload.min(shared.max_body));
        let Some((properties, body, following)) = content else {
            self.assembly = Some(Assembly::new(publish));
            return Ok(());
        };
        *rest = following;
        let message = Message { head: Head { route: publish.route.0, envelope: &[], properties }, body };
        let incoming = Incoming { message, stored: None, mandatory: publish.mandatory, following: rest.len() };
        self.accept(shared, routes, &incoming).map_err(|fault| fault.during(PUBLISH))
    }

    #[inline]
    pub fn is_assembling(&self) -> bool {
        self.assembly.is_some()
    }

    /// Adds a frame to the message that is being assembled.
    pub fn assemble(&mut self, shared: &mut Shared, frame: Frame) -> Result<(), Fault> {
        let Some(assembly) = &mut self.assembly else { return Ok(()) };
        let unexpected = |text| Err(Fault::new(ReplyCode::UnexpectedFrame, text));
        let result = match (assembly.body_len(), frame.kind) {
            (None, FrameKind::Header) => ContentHeader::decode(frame.payload)
                .map_err(|error| malformed_header(error).into())
                .and_then(|header| {
                    let body_len = body_len(&header, shared.max_body, shared.partial_bodies)?;
                    shared.partial_bodies += body_len;
                    assembly.begin_body(header.properties, body_len);
                    Ok(())
                }),
            (Some(_), FrameKind::Body) => assembly
                .room_for(frame.payload.len())
                .map(|body| body.extend_from_slice(frame.payload))
                .ok_or_else(|| Fault::new(ReplyCode::FrameError, "the body is longer than its header announced")),
            (None, _) => unexpected("expected content header for class 60, got non content header frame instead"),
            (Some(_), _) => unexpected("expected content body, got non content body frame instead"),
        };
        result.map_err(|fault| fault.during(PUBLISH))
    }

    /// See [`Assembly::room_for`].
    pub fn room_in_body(&mut self, count: usize) -> Option<&mut Vec<u8>> {
        self.assembly.as_mut()?.room_for(count)
    }

    /// Publishes the message that is being assembled, if it is complete.
    pub fn finish_assembly(&mut self, shared: &mut Shared, routes: &mut Routes, following: usize) -> Result<(), Fault> {
        let complete = self.assembly.as_ref().is_some_and(Assembly::is_complete);
        let Some(assembly) = complete.then(|| self.take_assembly(shared)).flatten() else { return Ok(()) };
        let (mandatory, stored) = (assembly.mandatory, assembly.into_stored());
        let (message, _) = Message::split(&stored).expect("an assembled message is well formed");
        let incoming = Incoming { message, stored: Some(&stored), mandatory, following };
        self.accept(shared, routes, &incoming).map_err(|fault| fault.during(PUBLISH))
    }

    pub(super) fn take_assembly(&mut self, shared: &mut Shared) -> Option<Assembly> {
        self.assembly.take().inspect(|assembly| shared.partial_bodies -= assembly.body_len().unwrap_or(0))
    }

    #[inline]
    fn accept(&mut self, shared: &mut Shared, routes: &mut Routes, incoming: &Incoming) -> Result<(), Fault> {
        let reply_address = self.reply_consumer.as_ref().map(|consumer| &*consumer.address);
        let Admitted { queues, handling, amendment } =
            routes.admit(&shared.session, &incoming.message.head, reply_address)?;
        let incoming = match &amendment {
            Some(amendment) => &incoming.with_head(amendment.apply(incoming.message.head)),
            None => incoming,
        };
        match &mut self.transaction {
            Some(transaction) => transaction.stage(shared, queues, incoming, handling)?,
            None => self.enqueue(shared, queues, incoming, handling),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn enqueue(&mut self, shared: &mut Shared, queues: &[QueueId], incoming: &Incoming, handling: Handling) {
        let tag = self.confirms.as_mut().map(|confirms| confirms.next_tag());
        let batches = match handling.undelayed {
            0 => shared.batcher.add(self.id, queues, incoming, handling, tag),
            _ => shared.batcher.add_partly_delayed(self.id, queues, incoming, handling, tag),
        };
        self.counts.add(Counter::Publish, 1);
        shared.meter.routed.add(handling.exchange, queues.len());
        match (batches, incoming.mandatory) {
            (0, true) => self.send_back(shared, incoming),
            (0, false) => self.counts.add(Counter::DropUnroutable, 1),
            _ => {}
        }
        if let Some((confirms, tag)) = self.confirms.as_mut().zip(tag) {
            self.counts.add(Counter::PublishToConfirm, self.transaction.is_none().into());
            match batches {
                // If the topology is stale, the message may well have a queue.
                0 => confirms.decide(tag, shared.is_topology_current),
                1 => {}
                _ => confirms.copied(tag, batches),
            }
        }
    }

    fn send_back(&mut self, shared: &mut Shared, incoming: &Incoming) {
        self.counts.add(Counter::ReturnUnroutable, 1);
        let (exchange, routing_key) = Route(incoming.message.head.route).parts();
        let (reply_code, reply_text) = (ReplyCode::NoRoute.number(), ReplyCode::NoRoute.name());
        self.reply(shared, Method::BasicReturn { reply_code, reply_text, exchange, routing_key });
        shared.output.content(self.id.channel, &incoming.message, incoming.stored);
    }

    pub fn batch_sealed(&mut self, tags: &IdList) {
        if let Some(confirms) = &mut self.confirms {
            confirms.expect(tags);
        }
    }

    pub fn batch_answered(&mut self, stored: &IdList, refused: &IdList) {
        if let Some(confirms) = &mut self.confirms {
            confirms.answer(stored, true);
            confirms.answer(refused, false);
        }
    }
}
