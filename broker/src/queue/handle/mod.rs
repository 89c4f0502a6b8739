//! A node's end of its conversation with one queue, wherever the leader is.
//!
//! The handle keeps all that the leader has not yet made safe, and all that its clients hold. So it can begin again with
//! any leader at any moment, and to the clients a failover is only a pause.

mod publishes;
mod questions;
mod readers;

use std::collections::BTreeMap;

use leveret_cluster::raft::Millis;

use self::publishes::Publishes;
use self::questions::{Asker, Questions};
use self::readers::Readers;
use super::note::{Answer, Ask, Attach, LOCAL_TERM, Note, Records, Subscription};
use crate::engine::api::{Event, Query, QueueError, Request, Settlement};
use crate::engine::{Context, Token};
use crate::id_set::{IdList, IdSet};
use crate::ids::{ClientId, ConsumerId, NodeId, QueueId};
use crate::message::Batch;
use crate::meta::Placement;
use crate::time::earliest;

/// How long a request that is not a publish waits for a leader.
const PATIENCE: Millis = 10_000;
/// A new leader calls on every node, so asking again only covers a call that a broken link has lost.
const SEEK_EVERY: Millis = 250;

struct Consumer {
    /// With a copy of the leader's figure for its credit, to pass to the next leader.
    subscription: Subscription,
    /// Set until the first leader has accepted it.
    give_up_at: Option<Millis>,
}

#[derive(Clone, Copy)]
struct Session {
    queue: QueueId,
    leader: NodeId,
    number: u64,
    /// The leader delivers before it has synced.
    is_local: bool,
}

impl Session {
    fn ask(self, ask: Ask, context: &mut Context) {
        context.post(self.leader, self.queue, Note::Ask { session: self.number, ask });
    }
}

pub struct Handle {
    queue: QueueId,
    /// The highest that any leader has announced.
    term: u64,
    session: Option<Session>,
    seek_at: Millis,
    publishes: Publishes,
    questions: Questions,
    consumers: BTreeMap<ConsumerId, Consumer>,
    /// With this node's clients.
    held: IdSet,
    /// Acknowledged or rejected by them, and not yet known to be so in the queue's log.
    acked: IdSet,
    discarded: IdSet,
    /// Of a stream, in the place of `consumers` and these sets.
    readers: Option<Box<Readers>>,
}

impl Handle {
    pub fn new(queue: QueueId) -> Self {
        Self {
            queue,
            term: 0,
            session: None,
            seek_at: 0,
            publishes: Publishes::default(),
            questions: Questions::default(),
            consumers: BTreeMap::new(),
            held: IdSet::default(),
            acked: IdSet::default(),
            discarded: IdSet::default(),
            readers: None,
        }
    }

    fn ask(&self, ask: Ask, context: &mut Context) {
        if let Some(session) = self.session {
            session.ask(ask, context);
        }
    }

    pub fn on_request(&mut self, client: ClientId, request: Request, context: &mut Context) {
        let give_up_at = context.host.now + PATIENCE;
        match (request, &mut self.readers) {
            (Request::Read { consumer, reading, credit, .. }, readers) => {
                let readers = readers.get_or_insert_with(|| Box::new(Readers::new(self.queue)));
                let ask = readers.add(client.consumer(consumer), *reading, credit, context.host.now);
                self.ask(ask, context);
            }
            (Request::Grant { consumer, credit, .. }, Some(readers)) => {
                readers.grant(client.consumer(consumer), credit)
            }
            (Request::Cancel { consumer, .. }, Some(readers)) => {
                readers.cancel(client.consumer(consumer), None, context)
            }
            (Request::Settle { consumer: Some(consumer), how, ids, .. }, Some(readers)) => {
                readers.settle(client.consumer(consumer), how, &ids, context);
            }
            (Request::Publish { ticket, batch, .. }, _) => self.publish(client, ticket, batch, false, context),
            (Request::Consume { consumer, options, credit, .. }, _) => {
                let consumer = client.consumer(consumer);
                let subscription = Subscription { consumer, options, credit, has_received: false };
                self.consumers.insert(consumer, Consumer { subscription, give_up_at: Some(give_up_at) });
                self.ask(Ask::Consume(subscription), context);
            }
            (Request::Grant { consumer, credit, .. }, None) => {
                let consumer = client.consumer(consumer);
                if let Some(known) = self.consumers.get_mut(&consumer) {
                    known.subscription.credit.add(credit);
                    self.ask(Ask::Grant { consumer, credit }, context);
                }
            }
            (Request::Cancel { consumer, .. }, None) => {
                let consumer = client.consumer(consumer);
                if self.end_consumer(consumer, None, context) {
                    self.ask(Ask::Cancel { consumer }, context);
                }
            }
            (Request::Get { ticket, .. }, _) => {
                self.questions.add(Asker::Get(client, ticket), self.publishes.last_of(client), give_up_at);
            }
            (Request::Browse { ticket, browse, .. }, _) => {
                self.questions.add(Asker::Browse(client, ticket, browse), self.publishes.last_of(client), give_up_at);
            }
            (Request::Settle { how, ids, .. }, _) => self.settle(how, ids, context),
        }
    }

    pub fn on_query(&mut self, token: Token, query: Query, context: &Context) {
        let after = query.client.and_then(|client| self.publishes.last_of(client));
        self.questions.add(Asker::Query(token, query), after, context.host.now + PATIENCE);
    }

    pub fn publish(&mut self, client: ClientId, ticket: u64, batch: Batch, is_repeat: bool, context: &Context) {
        self.publishes.add(client, ticket, batch, is_repeat, context);
    }

    fn settle(&mut self, how: Settlement, ids: IdList, context: &mut Context) {
        self.held.remove_all(&ids);
        match how {
            Settlement::Ack => self.acked.insert_all(&ids),
            Settlement::Discard => self.discarded.insert_all(&ids),
            Settlement::Requeue | Settlement::Return | Settlement::Unseen => {}
        }
        self.ask(Ask::Settle { how, ids }, context);
    }

    fn end_consumer(&mut self, consumer: ConsumerId, cause: Option<QueueError>, context: &mut Context) -> bool {
        let existed = self.consumers.remove(&consumer).is_some();
        if existed {
            context.tell(consumer.client, Event::ConsumerEnded { consumer: consumer.number, cause });
        }
        existed
    }

    pub fn on_leading(&mut self, leader: NodeId, term: u64, context: &mut Context) {
        if term < self.term || (term == self.term && self.session.is_some()) {
            return;
        }
        let session =
            Session { queue: self.queue, leader, number: context.new_session(), is_local: term == LOCAL_TERM };
        (self.term, self.session) = (term, Some(session));
        let (accepted, new): (Vec<_>, Vec<_>) = self.consumers.values().partition(|it| it.give_up_at.is_none());
        let consumers = accepted.iter().map(|consumer| consumer.subscription).collect();
        let held = [&self.held, &self.acked, &self.discarded].into_iter().flat_map(IdSet::ranges).collect();
        let readers = self.readers.as_mut().map(|readers| readers.begin_again(context)).unwrap_or_default();
        let attach = Attach { term, session: session.number, boot: context.origin.boot, consumers, readers, held };
        context.post(leader, self.queue, Note::Attach(Box::new(attach)));
        for (how, ids) in [(Settlement::Ack, &self.acked), (Settlement::Discard, &self.discarded)] {
            if !ids.is_empty() {
                session.ask(Ask::Settle { how, ids: ids.to_list() }, context);
            }
        }
        // These wait until every node has attached, so that they cannot displace an exclusive consumer.
        new.iter().for_each(|consumer| session.ask(Ask::Consume(consumer.subscription), context));
        self.publishes.begin_again();
        self.questions.begin_again();
    }

    pub fn on_answer(&mut self, session: u64, mut answer: Answer, context: &mut Context) {
        if self.session.is_none_or(|current| current.number != session) {
            return;
        }
        if let Answer::Deliver { delivery, .. } | Answer::Got { message: Some((delivery, _)), .. } = &mut answer {
            delivery.redelivered |= context.may_have_been_replaced();
        }
        let queue = self.queue;
        match answer {
            Answer::Stored { through, refusals, .. } => self.publishes.on_stored(through, &refusals, context),
            Answer::Removed(ids) => {
                [&mut self.acked, &mut self.discarded].into_iter().for_each(|set| set.remove_all(&ids))
            }
            Answer::Consuming { consumer, accepted: false } => {
                self.end_consumer(consumer, Some(QueueError::ExclusiveUse), context);
            }
            Answer::Consuming { consumer, accepted: true } => {
                if self.consumers.get_mut(&consumer).and_then(|known| known.give_up_at.take()).is_some() {
                    context.tell(consumer.client, Event::Consuming { consumer: consumer.number });
                }
            }
            Answer::Deliver { consumer, delivery } => match self.consumers.get_mut(&consumer) {
                Some(known) => {
                    known.subscription.credit.spend(&delivery.run);
                    known.subscription.has_received = true;
                    self.held.insert(delivery.run.ids());
                    context.tell(consumer.client, Event::Deliver { queue, consumer: consumer.number, delivery });
                }
                None => self.settle(Settlement::Unseen, delivery.run.ids().into(), context),
            },
            Answer::Got { question, message } => {
                let ids = message.as_ref().map_or(0..0, |(delivery, _)| delivery.run.ids());
                if let Some(Asker::Get(client, ticket)) = self.questions.take(question) {
                    self.held.insert(ids);
                    context.tell(client, Event::Got { queue, ticket, result: Ok(message) });
                } else {
                    self.settle(Settlement::Unseen, ids.into(), context);
                }
            }
            Answer::Browsed { question, result } => {
                if let Some(Asker::Browse(client, ticket, _)) = self.questions.take(question) {
                    self.held.insert_all(&result.taken);
                    context.tell(client, Event::Browsed { queue, ticket, result: Ok(result) });
                } else {
                    self.settle(Settlement::Unseen, result.taken, context);
                }
            }
            Answer::Status { question, result } => {
                if let Some(Asker::Query(token, query)) = self.questions.take(question) {
                    context.answer_query(token, query, result.map(|status| *status));
                }
            }
            Answer::Reader { reader, answer } => {
                self.readers.iter_mut().for_each(|readers| readers.on_answer(reader, answer, context))
            }
            Answer::Replicated => self.session.iter_mut().for_each(|session| session.is_local = false),
            Answer::Resigned => (self.session, self.seek_at) = (None, 0),
        }
    }

    /// The answer to a reader's read with that serial. `None` if the replica that it asked lacks the records.
    pub fn on_records(&mut self, read: (ConsumerId, u64), records: Option<Records>, context: &mut Context) {
        if let Some(readers) = &mut self.readers {
            readers.on_records(read, records, context);
        }
    }

    pub fn on_liveness(&mut self, node: NodeId, context: &mut Context) {
        self.readers.iter_mut().for_each(|readers| readers.on_liveness(node));
        let lost = self.session.take_if(|session| session.leader == node && !context.host.reaches(node));
        if lost.is_some_and(|session| session.is_local) {
            // It may have delivered a publish and then lost it in a crash, and would deliver a repeat as new.
            self.publishes.fail(context);
        }
        self.seek_at = 0;
    }

    /// Sends what is due. Returns when to run again, unless something happens before.
    pub fn run(&mut self, placement: &Placement, context: &mut Context) -> Option<Millis> {
        let read_at = self.readers.as_mut().and_then(|readers| readers.run(self.session, context));
        earliest([read_at, self.keep_in_touch(placement, context)])
    }

    fn keep_in_touch(&mut self, placement: &Placement, context: &mut Context) -> Option<Millis> {
        let now = context.host.now;
        self.publishes.answer_refused(context);
        self.questions.fail(self.queue, now, QueueError::NoLeader, context);
        if let Some(session) = self.session {
            self.publishes.send(session, context);
            self.questions.send(session, self.publishes.first_unanswered(), context);
            return self.questions.deadline();
        }

        let mut nodes = placement.nodes();
        if let (Some(only), None) = (nodes.next(), nodes.next())
            && context.liveness.is_down(only)
        {
            self.fail(QueueError::HomeDown(only), context);
            return None;
        }
        let overdue = self.consumers.iter().filter(|(_, consumer)| consumer.give_up_at.is_some_and(|due| due <= now));
        for consumer in overdue.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.end_consumer(consumer, Some(QueueError::NoLeader), context);
        }
        let has_messages =
            !(self.held.is_empty() && self.acked.is_empty() && self.discarded.is_empty() && self.publishes.is_empty());
        let has_readers = self.readers.as_ref().is_some_and(|readers| !readers.is_empty());
        if !has_messages && !has_readers && self.consumers.is_empty() && self.questions.deadline().is_none() {
            return None;
        }
        if self.seek_at <= now {
            self.seek_at = now + SEEK_EVERY;
            placement.nodes().for_each(|node| context.post(node, self.queue, Note::WhoLeads));
        }
        Some(self.seek_at)
    }

    /// For a queue that goes because its nodes are lost, which nobody may take for a confirm.
    pub fn refuse_publishes(&mut self, context: &mut Context) {
        self.publishes.fail(context);
    }

    /// Answers all that is waiting. As in RabbitMQ, a publish to a queue that has been deleted counts as routed.
    pub fn fail(&mut self, error: QueueError, context: &mut Context) {
        match error {
            QueueError::Gone => self.publishes.on_stored(u64::MAX, &[], context),
            _ => self.publishes.fail(context),
        }
        self.questions.fail(self.queue, Millis::MAX, error, context);
        self.readers.iter_mut().for_each(|readers| readers.fail(error, context));
        while let Some((&consumer, _)) = self.consumers.first_key_value() {
            self.end_consumer(consumer, Some(error), context);
        }
    }
}
