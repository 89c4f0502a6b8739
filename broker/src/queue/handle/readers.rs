//! This node's readers of a stream.
//!
//! The leader tells a reader where to begin. From then on it asks for records itself, of the replica on this node if
//! that has them, and so needs nothing of the leader but to store its position.

use std::collections::BTreeMap;
use std::sync::Arc;

use leveret_cluster::raft::Millis;

use super::{PATIENCE, SEEK_EVERY, Session};
use crate::engine::Context;
use crate::engine::api::{Credit, Delivery, Event, QueueError, Settlement};
use crate::id_set::{IdList, IdSet};
use crate::ids::{ConsumerId, NodeId, QueueId};
use crate::queue::note::{Ask, Join, Note, Read, ReaderAnswer, ReaderAsk, Records};
use crate::stream::{Filter, Reading};
use crate::time::earliest;

/// How often a position is stored while it moves.
const REPORT_EVERY: Millis = 100;

struct Reader {
    join: Join,
    filter: Option<Arc<Filter>>,
    credit: Credit,
    /// Set until the first leader has accepted it.
    give_up_at: Option<Millis>,
    /// `None` while it is not this reader's turn.
    progress: Option<Progress>,
    /// It reads no more, and waits until then for its client to settle the rest.
    stop_at: Option<Millis>,
    is_cancelled: bool,
}

#[derive(Default)]
struct Progress {
    next: u64,
    until: u64,
    source: Source,
    /// The node that last gave it records, and has read ahead for it.
    served_by: Option<NodeId>,
    /// Only kept for a reader that has a name.
    unsettled: IdSet,
    /// The first offset that the client has given back.
    returned: Option<u64>,
    reported: Option<u64>,
    report_at: Millis,
}

#[derive(Clone, Copy, Default)]
enum Source {
    #[default]
    Here,
    Leader,
    /// Neither had the records.
    Later(Millis),
    Asked {
        node: NodeId,
        serial: u64,
    },
}

impl Progress {
    /// All below it has been dealt with.
    fn position(&self) -> u64 {
        self.unsettled.first().map(|ids| ids.start).into_iter().chain(self.returned).fold(self.next, u64::min)
    }

    fn withdraw(&mut self, queue: QueueId, reader: ConsumerId, context: &mut Context) {
        let asked = if let Source::Asked { node, .. } = std::mem::take(&mut self.source) { Some(node) } else { None };
        for node in asked.into_iter().chain(self.served_by.take().filter(|&node| Some(node) != asked)) {
            context.post(node, queue, Note::Unread(reader));
        }
    }
}

pub struct Readers {
    queue: QueueId,
    all: BTreeMap<ConsumerId, Reader>,
}

impl Readers {
    pub fn new(queue: QueueId) -> Self {
        Self { queue, all: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Returns what to ask the leader.
    pub fn add(&mut self, reader: ConsumerId, reading: Reading, credit: Credit, now: Millis) -> Ask {
        let Reading { start, filter, name, is_grouped, stops_at_end } = reading;
        let join = Join { start, name, is_grouped, is_consumer: !stops_at_end, is_reading: false };
        let ask = Ask::Reader { reader, ask: ReaderAsk::Join(Box::new(join.clone())) };
        let (filter, give_up_at) = (filter.map(Arc::new), Some(now + PATIENCE));
        self.all.insert(
            reader,
            Reader { join, filter, credit, give_up_at, progress: None, stop_at: None, is_cancelled: false },
        );
        ask
    }

    pub fn grant(&mut self, reader: ConsumerId, credit: Credit) {
        self.all.get_mut(&reader).into_iter().for_each(|reader| reader.credit.add(credit));
    }

    pub fn cancel(&mut self, id: ConsumerId, cause: Option<QueueError>, context: &mut Context) {
        if let Some(reader) = self.all.get_mut(&id) {
            reader.end(id, cause, context);
        }
    }

    pub fn settle(&mut self, id: ConsumerId, how: Settlement, ids: &IdList, context: &mut Context) {
        let Some(progress) = self.all.get_mut(&id).and_then(|reader| reader.progress.as_mut()) else { return };
        let first = ids.ranges().map(|ids| ids.start).min();
        match how {
            Settlement::Ack | Settlement::Discard => {}
            Settlement::Requeue | Settlement::Return => {
                let held = ids.ranges().flat_map(|ids| progress.unsettled.within(ids)).map(|ids| ids.start);
                progress.returned = held.chain(progress.returned).min();
            }
            Settlement::Unseen => {
                progress.next = first.map_or(progress.next, |first| first.min(progress.next));
                progress.withdraw(self.queue, id, context);
            }
        }
        progress.unsettled.remove_all(ids);
    }

    /// What a new leader must know.
    pub fn begin_again(&mut self, context: &mut Context) -> Vec<(ConsumerId, Join)> {
        let mut joins = Vec::new();
        for (&id, reader) in &mut self.all {
            if let Some(progress) = &mut reader.progress {
                progress.reported = None;
                progress.withdraw(self.queue, id, context);
            }
            joins.push((id, Join { is_reading: reader.progress.is_some(), ..reader.join.clone() }));
        }
        joins
    }

    pub fn on_liveness(&mut self, changed: NodeId) {
        for progress in self.all.values_mut().filter_map(|reader| reader.progress.as_mut()) {
            if matches!(progress.source, Source::Asked { node, .. } if node == changed) {
                progress.source = Source::Here;
            }
        }
    }

    pub fn on_answer(&mut self, id: ConsumerId, answer: ReaderAnswer, context: &mut Context) {
        let Some(reader) = self.all.get_mut(&id).filter(|reader| !reader.is_cancelled) else { return };
        match answer {
            ReaderAnswer::Refused(error) => return reader.end(id, Some(error), context),
            ReaderAnswer::Start { offset, end } => {
                let until = if reader.join.is_consumer { u64::MAX } else { end };
                reader.progress = Some(Progress { next: offset, until, ..Progress::default() });
            }
            ReaderAnswer::Standby => {}
            // It has crossed the word that the reader has stopped.
            ReaderAnswer::Yield if reader.progress.is_none() => {}
            ReaderAnswer::Yield => drop(reader.stop_at.get_or_insert(context.host.now + PATIENCE)),
        }
        if reader.give_up_at.take().is_some() {
            context.tell(id.client, Event::Consuming { consumer: id.number });
        }
    }

    /// `records` is `None` if that replica lacks them.
    pub fn on_records(&mut self, (id, answered): (ConsumerId, u64), records: Option<Records>, context: &mut Context) {
        let Some(Reader { progress: Some(progress), credit, join, stop_at: None, .. }) = self.all.get_mut(&id) else {
            return;
        };
        let node = match progress.source {
            Source::Asked { node, serial } if serial == answered => node,
            _ => return,
        };
        let Some(Records { next, runs, .. }) = records else {
            let is_here = node == context.origin.node;
            progress.source = if is_here { Source::Leader } else { Source::Later(context.host.now + SEEK_EVERY) };
            return;
        };
        (progress.next, progress.source, progress.served_by) = (next, Source::Here, Some(node));
        for run in runs {
            credit.spend(&run);
            if join.name.is_some() {
                progress.unsettled.insert(run.ids());
            }
            let delivery = Delivery { run, redelivered: false };
            context.tell(id.client, Event::Deliver { queue: self.queue, consumer: id.number, delivery });
        }
    }

    /// Sends what is due. Returns when to run again.
    pub fn run(&mut self, session: Option<Session>, context: &mut Context) -> Option<Millis> {
        let mut run_at = None;
        self.all.retain(|&id, reader| {
            let read_at = reader.read(self.queue, id, session, context);
            let (stays, report_at) = reader.report(id, session, context);
            run_at = earliest([run_at, read_at, report_at, reader.give_up_at]);
            stays
        });
        run_at
    }

    pub fn fail(&mut self, error: QueueError, context: &mut Context) {
        std::mem::take(&mut self.all).into_iter().for_each(|(id, mut reader)| reader.end(id, Some(error), context));
    }
}

impl Reader {
    fn end(&mut self, id: ConsumerId, cause: Option<QueueError>, context: &mut Context) {
        if !std::mem::replace(&mut self.is_cancelled, true) {
            context.tell(id.client, Event::ConsumerEnded { consumer: id.number, cause });
            (self.give_up_at, self.stop_at) = (None, self.stop_at.or(Some(context.host.now + PATIENCE)));
        }
    }

    fn read(
        &mut self,
        queue: QueueId,
        id: ConsumerId,
        session: Option<Session>,
        context: &mut Context,
    ) -> Option<Millis> {
        let (now, here) = (context.host.now, context.origin.node);
        if self.give_up_at.is_some_and(|due| due <= now) {
            self.end(id, Some(QueueError::NoLeader), context);
        }
        if self.progress.as_ref().is_some_and(|progress| progress.next >= progress.until) {
            self.end(id, None, context);
        }
        let progress = self.progress.as_mut()?;
        if self.stop_at.is_some() {
            progress.withdraw(queue, id, context);
            return None;
        }
        let node = match (progress.source, session.filter(|session| session.leader != here)) {
            _ if !self.credit.is_open() => return None,
            (Source::Asked { .. }, _) => return None,
            (Source::Later(due), _) if now < due => return Some(due),
            (Source::Here | Source::Later(_), _) => here,
            (Source::Leader, Some(session)) => session.leader,
            (Source::Leader, None) => {
                progress.source = Source::Later(now + SEEK_EVERY);
                return Some(now + SEEK_EVERY);
            }
        };
        let (serial, filter) = (context.new_session(), self.filter.clone());
        let read = Read { reader: id, serial, from: progress.next, until: progress.until, credit: self.credit, filter };
        context.post(node, queue, Note::Read(Box::new(read)));
        progress.source = Source::Asked { node, serial };
        None
    }

    /// Tells the leader its position, and when it has stopped. Returns whether it stays, and when to call again.
    fn report(&mut self, id: ConsumerId, session: Option<Session>, context: &mut Context) -> (bool, Option<Millis>) {
        let now = context.host.now;
        let is_settled = self.progress.as_ref().is_none_or(|progress| progress.unsettled.is_empty());
        let has_stopped = self.stop_at.is_some_and(|due| is_settled || due <= now);
        let Some(session) = session else {
            // Its last position is worth a wait for the next leader.
            let is_gone = self.is_cancelled && (self.join.name.is_none() || self.stop_at.is_some_and(|due| due <= now));
            return (!is_gone, self.stop_at.filter(|&due| due > now));
        };
        let mut report_at = None;
        if let Some(progress) = self.progress.as_mut().filter(|_| self.join.name.is_some())
            && progress.reported != Some(progress.position())
        {
            if has_stopped || progress.report_at <= now {
                (progress.reported, progress.report_at) = (Some(progress.position()), now + REPORT_EVERY);
                session.ask(Ask::Reader { reader: id, ask: ReaderAsk::Reached(progress.position()) }, context);
            } else {
                report_at = Some(progress.report_at);
            }
        }
        if has_stopped {
            (self.progress, self.stop_at) = (None, None);
            let ask = if self.is_cancelled { ReaderAsk::Leave } else { ReaderAsk::Yielded };
            session.ask(Ask::Reader { reader: id, ask }, context);
        }
        (!(has_stopped && self.is_cancelled), earliest([report_at, self.stop_at]))
    }
}
