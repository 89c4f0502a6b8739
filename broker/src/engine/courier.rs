//! Takes dead letters to the queues that their exchange routes them to, and tells their source when all have confirmed.

use std::collections::{BTreeMap, VecDeque};

use leveret_cluster::raft::Millis;
use leveret_protocol::hot::Route;

use super::Engine;
use crate::id_set::IdList;
use crate::ids::{ClientId, QueueId};
use crate::message::{self, Batch, Head, Message, Run};
use crate::meta::{QueueDef, Topology};
use crate::queue::{Arrived, DeadLetters, Death, Overflow, Rules, Undertaker};
use crate::routing::Router;

/// The courier's name as a publisher. Real clients count from 1.
pub const COURIER: ClientId = ClientId(0);
const RETRY_AFTER: Millis = 250;

/// The answer to one of the courier's publishes.
pub struct Receipt {
    pub ticket: u64,
    pub stored: u32,
    /// The target was reached, so the rest was refused by its length limit.
    pub is_judged: bool,
}

/// One batch for one target.
struct Letter {
    errand: u64,
    target: QueueId,
    batch: Batch,
    is_repeat: bool,
}

struct Errand {
    source: QueueId,
    arrived: Arrived,
    unconfirmed: usize,
}

enum Retry {
    Route(DeadLetters),
    Send(Letter),
}

#[derive(Default)]
pub struct Courier {
    errands: BTreeMap<u64, Errand>,
    /// By ticket.
    sent: BTreeMap<u64, Letter>,
    retries: VecDeque<(Millis, Retry)>,
    last_number: u64,
}

impl Courier {
    pub fn deadline(&self) -> Option<Millis> {
        self.retries.front().map(|&(due, _)| due)
    }

    fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

/// A run of dead letters, rewritten and sorted by target.
#[derive(Default)]
struct Sorted {
    batches: Vec<(QueueId, Batch, Vec<u8>)>,
    ids: IdList,
    bytes: usize,
    unroutable: u64,
    /// Unroutable ones that the queue's strategy keeps.
    kept: Vec<Run>,
}

fn sort(letters: &DeadLetters, source: &QueueDef, topology: &Topology, now: Millis) -> Sorted {
    let exchange = source.text_setting("dead-letter-exchange");
    let router =
        exchange.zip(topology.vhost(&source.vhost)).and_then(|(name, vhost)| Router::new(vhost, name.as_bytes()));
    let must_arrive = exchange.is_some() && source.text_setting("dead-letter-strategy") == Some("at-least-once");
    let mut undertaker = Undertaker::new(Death {
        queue: (source.id, &source.name),
        reason: letters.reason,
        time: now / 1000,
        exchange: exchange.unwrap_or_default(),
        routing_key: source.text_setting("dead-letter-routing-key"),
    });
    let (mut sorted, mut targets, mut open) = (Sorted::default(), Vec::new(), BTreeMap::new());
    let (run, mut rest) = (&letters.run, &letters.run.bytes[..]);
    for id in run.ids() {
        let Some((Message { head, body }, following)) = Message::split(rest) else { break };
        let stored = &std::mem::replace(&mut rest, following)[..head.stored_len(body.len())];
        undertaker.prepare(&head);
        targets.clear();
        if let Some(router) = &router {
            router.route(Route(&undertaker.route).parts().1, &undertaker.properties, &mut targets);
        }
        if targets.is_empty() && must_arrive {
            sorted.kept.push(Run { first: id, count: 1, time: run.time, bytes: run.bytes.slice_ref(stored) });
            continue;
        }
        targets.retain(|target| !undertaker.envelope.died_in.contains(target));
        sorted.ids.push(id..id + 1);
        sorted.bytes += stored.len();
        sorted.unroutable += u64::from(targets.is_empty());

        // A replicated queue has kept every message as persistent, and its dead letters stay so.
        let persistent = undertaker.is_persistent || source.placement.replicas.is_some();
        let envelope = undertaker.envelope.encode();
        let head = Head { route: &undertaker.route, envelope: &envelope, properties: &undertaker.properties };
        for &target in &targets {
            let is_open = |&index: &usize| sorted.batches[index].1.persistent == persistent;
            let index = open.get(&target).copied().filter(is_open).unwrap_or_else(|| {
                let batch = Batch { count: 0, persistent, has_deadlines: false, bytes: Default::default() };
                sorted.batches.push((target, batch, Vec::new()));
                open.insert(target, sorted.batches.len() - 1);
                sorted.batches.len() - 1
            });
            let (_, batch, bytes) = &mut sorted.batches[index];
            batch.count += 1;
            head.write(body.len(), bytes);
            bytes.extend_from_slice(body);
        }
    }
    sorted
}

impl Engine {
    pub(super) fn run_courier(&mut self) {
        let now = self.context.host.now;
        while let Some((_, retry)) = self.courier.retries.pop_front_if(|(due, _)| *due <= now) {
            match retry {
                Retry::Route(letters) => self.route_dead_letters(letters),
                Retry::Send(letter) => self.send_letter(letter),
            }
        }
        std::mem::take(&mut self.context.dead_letters).into_iter().for_each(|letters| self.route_dead_letters(letters));
        std::mem::take(&mut self.context.receipts).into_iter().for_each(|receipt| self.on_receipt(receipt));
    }

    fn retry_later(&mut self, retry: Retry) {
        self.courier.retries.push_back((self.context.host.now + RETRY_AFTER, retry));
    }

    /// Another leader sends them again, so this node may as well stop trying.
    fn still_leads(&mut self, source: QueueId, term: u64) -> bool {
        self.queues.replica(source).is_some_and(|replica| replica.leads_in(term))
    }

    fn route_dead_letters(&mut self, letters: DeadLetters) {
        if !self.still_leads(letters.source, letters.term) {
            return;
        }
        let topology = self.metadata.topology();
        let Some(source) = topology.queue_by_id(letters.source) else { return };
        let sorted = sort(&letters, source, topology, self.context.host.now);
        if sorted.unroutable > 0 && !self.metadata.is_current() {
            return self.retry_later(Retry::Route(letters));
        }
        sorted.kept.into_iter().for_each(|run| self.retry_later(Retry::Route(DeadLetters { run, ..letters })));
        let (errand, is_repeat) = (self.courier.new_number(), letters.is_repeat);
        let arrived =
            Arrived { term: letters.term, ids: sorted.ids, bytes: sorted.bytes, unroutable: sorted.unroutable };
        self.courier
            .errands
            .insert(errand, Errand { source: letters.source, arrived, unconfirmed: 1 + sorted.batches.len() });
        for (target, batch, bytes) in sorted.batches {
            let batch = Batch { bytes: bytes.into_boxed_slice().into(), ..batch };
            self.send_letter(Letter { errand, target, batch, is_repeat });
        }
        self.count_down(errand);
    }

    fn send_letter(&mut self, letter: Letter) {
        let Some(errand) = self.courier.errands.get(&letter.errand) else { return };
        if !self.still_leads(errand.source, errand.arrived.term) {
            self.courier.errands.remove(&letter.errand);
            return;
        }
        let (ticket, batch, is_repeat) = (self.courier.new_number(), letter.batch.clone(), letter.is_repeat);
        self.with_handle(letter.target, |handle, context| handle.publish(COURIER, ticket, batch, is_repeat, context));
        self.courier.sent.insert(ticket, letter);
    }

    fn on_receipt(&mut self, Receipt { ticket, stored, is_judged }: Receipt) {
        let Some(mut letter) = self.courier.sent.remove(&ticket) else { return };
        let target = self.metadata.topology().queue_by_id(letter.target);
        let passes_on = |target: &std::sync::Arc<QueueDef>| Rules::of(target).overflow == Overflow::RefuseAndDeadLetter;
        if stored == letter.batch.count || (is_judged && target.is_some_and(passes_on)) {
            return self.count_down(letter.errand);
        }
        let (_, offset) = message::skip(&letter.batch.bytes, 0, stored.into(), usize::MAX);
        (letter.batch.count, letter.batch.bytes) = (letter.batch.count - stored, letter.batch.bytes.slice(offset..));
        // A target that could not be reached may have stored them all the same.
        letter.is_repeat |= !is_judged;
        self.retry_later(Retry::Send(letter));
    }

    fn count_down(&mut self, number: u64) {
        let Some(errand) = self.courier.errands.get_mut(&number) else { return };
        errand.unconfirmed -= 1;
        if errand.unconfirmed == 0
            && let Some(Errand { source, arrived, .. }) = self.courier.errands.remove(&number)
            && !arrived.ids.is_empty()
            && let Some(replica) = self.queues.replica(source)
        {
            replica.on_arrived(arrived);
        }
    }
}
