//! Who gets which message. This lives on the leader alone, and is rebuilt from the handles' reports when that changes.
//!
//! Each message that is not on its way out of the queue is in one of three places: ready, delayed, or out with a node.

mod consumers;
mod ready;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use leveret_cluster::raft::Millis;

pub use self::consumers::ConsumerKey;
use self::consumers::Consumers;
use self::ready::Ready;
use super::lane::{ids_of, lane_of};
use super::machine::Machine;
use crate::engine::api::Place;
use crate::id_set::{IdList, IdSet, cut};
use crate::ids::NodeId;
use crate::message::Run;

/// With up to this many messages ready per consumer, they take strict turns. Beyond it each gets a run.
const STRICT_TURNS: u64 = 16;
/// How long the next single active consumer waits for what the last one still holds or was being sent.
const HAND_OVER: Millis = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taker {
    Consumer(ConsumerKey),
    /// A `basic.get`, by its node and the number of its question.
    Get(NodeId, u64),
}

/// The next delivery to make: any leading part of `ids` will do.
pub struct Offer {
    pub taker: Taker,
    pub ids: Range<u64>,
    pub max_bytes: usize,
    pub redelivered: bool,
}

#[derive(Default)]
pub struct Dispatcher {
    pub ready: Ready,
    pub consumers: Consumers,
    delayed: IdSet,
    /// What each node holds for its clients.
    out: BTreeMap<NodeId, IdSet>,
    /// In any of the three places, and perhaps delivered before.
    seen: IdSet,
    /// Past their time, but out: they expire if they come back.
    overdue: IdSet,
    /// Ready and past their time.
    expired: IdSet,
    gets: VecDeque<(NodeId, u64)>,
    next_election: Option<Millis>,
}

impl Dispatcher {
    pub fn new(machine: &Machine, now: Millis) -> Self {
        let mut present = machine.live.clone();
        machine.outbox.values().flat_map(IdSet::ranges).for_each(|ids| present.remove(ids));
        let marked = machine.lanes.iter().enumerate().map(|(index, lane)| ids_of(index).start..lane.mark);
        let seen =
            marked.chain(machine.repeats.ranges()).flat_map(|ids| present.within(ids)).collect::<IdList>().into();
        let mut dispatcher = Self { seen, ..Self::default() };
        for ids in machine.dues.between(now, Millis::MAX) {
            present.take(ids, |part| dispatcher.delayed.insert(part));
        }
        present.ranges().for_each(|ids| dispatcher.ready.insert(ids));
        dispatcher
    }

    pub fn out_count(&self) -> u64 {
        self.out.values().map(IdSet::count).sum()
    }

    pub fn delayed(&self) -> &IdSet {
        &self.delayed
    }

    pub fn expired(&self) -> &IdSet {
        &self.expired
    }

    /// No message of the lane from this id on has been shown to anybody.
    pub fn seen_below(&self, lane: usize) -> u64 {
        let ids = ids_of(lane);
        let ends = self.out.values().chain([&self.seen]).filter_map(|set| set.last_end_through(ids.end));
        ends.filter(|&end| lane_of(end) == lane).max().unwrap_or(ids.start)
    }

    pub fn flag(&mut self, ids: Range<u64>) {
        self.seen.insert(ids);
    }

    pub fn make_ready(&mut self, ids: Range<u64>) {
        self.overdue.take(ids.clone(), |part| self.expired.insert(part));
        self.ready.insert(ids);
    }

    pub fn delay(&mut self, ids: Range<u64>) {
        self.delayed.insert(ids.clone());
        // One that is past its time waits for no retry.
        self.overdue.within(ids).collect::<IdList>().ranges().for_each(|ids| self.on_due(ids));
    }

    pub fn on_due(&mut self, ids: Range<u64>) {
        let mut due = IdList::default();
        self.delayed.take(ids, |part| due.push(part));
        due.ranges().for_each(|ids| self.make_ready(ids));
    }

    pub fn on_expiry(&mut self, ids: Range<u64>) {
        self.on_due(ids.clone());
        self.ready.ids().within(ids.clone()).for_each(|part| self.expired.insert(part));
        for set in self.out.values() {
            set.within(ids.clone()).for_each(|part| self.overdue.insert(part));
        }
    }

    pub fn cancel(&mut self, key: ConsumerKey, now: Millis) {
        if self.consumers.active() == Some(key) {
            self.next_election = Some(now + HAND_OVER);
        }
        self.consumers.remove(key);
    }

    pub fn elect(&mut self, now: Millis) {
        if self.next_election.is_none_or(|at| at <= now || self.out_count() == 0) {
            self.next_election = None;
            self.consumers.elect();
        }
    }

    pub fn next_election(&self) -> Option<Millis> {
        self.next_election
    }

    pub fn add_get(&mut self, node: NodeId, question: u64) {
        self.gets.push_back((node, question));
    }

    /// A `basic.get` that has nothing to wait for.
    pub fn take_hopeless_get(&mut self) -> Option<(NodeId, u64)> {
        self.gets.pop_front_if(|_| self.ready.ids().is_empty())
    }

    /// Forgets a node's consumers, and takes back what it held.
    pub fn remove_node(&mut self, node: NodeId) {
        self.consumers.remove_node(node);
        self.gets.retain(|get| get.0 != node);
        for ids in self.out.remove(&node).unwrap_or_default().ranges() {
            self.flag(ids.clone());
            self.make_ready(ids);
        }
    }

    /// Believes a node that says it holds `ids`, unless they have gone to another meanwhile.
    pub fn adopt(&mut self, node: NodeId, ids: &IdList) {
        let out = self.out.entry(node).or_default();
        for ids in ids.ranges() {
            self.ready.take(ids.clone(), |part| out.insert(part));
            self.expired.take(ids, |part| self.overdue.insert(part));
        }
    }

    /// Those of `ids` that the node did hold. The caller must give them a place, or remove them.
    pub fn take_back(&mut self, node: NodeId, ids: &IdList) -> IdList {
        let mut held = IdList::default();
        if let Some(out) = self.out.get_mut(&node) {
            ids.ranges().for_each(|ids| out.take(ids, |part| held.push(part)));
        }
        held
    }

    /// After a fault the node that acknowledges an id may not be the one that has it now, so all places are searched.
    pub fn remove(&mut self, ids: &IdList) {
        let others = [&mut self.delayed, &mut self.seen, &mut self.overdue, &mut self.expired];
        self.out.values_mut().chain(others).filter(|set| !set.is_empty()).for_each(|set| set.remove_all(ids));
        ids.ranges().for_each(|ids| self.ready.take(ids, |_| {}));
    }

    /// How many messages each consumer gets at its turn, in a round that begins now.
    pub fn share(&self) -> u64 {
        match (self.consumers.rivals() as u64, self.ready.ids().count()) {
            (0 | 1, _) => u64::MAX,
            (rivals, ready) if ready <= rivals * STRICT_TURNS => 1,
            (rivals, ready) => ready.div_ceil(rivals),
        }
    }

    pub fn offer(&self, share: u64) -> Option<Offer> {
        let first = self.ready.ids().first()?;
        let (taker, count, max_bytes) = match self.gets.front() {
            Some(&(node, question)) => (Taker::Get(node, question), 1, 1),
            None => {
                let (key, credit) = self.consumers.next()?;
                (Taker::Consumer(key), share.min(credit.messages as u64), credit.bytes as usize)
            }
        };
        let mut ids = first.start..first.end.min(first.start.saturating_add(count));
        let redelivered = begins_in(&self.seen, &mut ids);
        Some(Offer { taker, ids, max_bytes, redelivered })
    }

    /// Records that the last offer was taken up with `run`.
    pub fn hand_out(&mut self, taker: Taker, run: &Run) {
        let node = match taker {
            Taker::Get(node, _) => {
                self.gets.pop_front();
                node
            }
            Taker::Consumer(key) => {
                self.consumers.spend(key, run);
                key.0
            }
        };
        self.lend(node, run);
    }

    /// All of the run must be ready.
    pub fn lend(&mut self, node: NodeId, run: &Run) {
        self.ready.take_run(run);
        self.expired.take(run.ids(), |part| self.overdue.insert(part));
        self.out.entry(node).or_default().insert(run.ids());
    }

    /// Those of `ids` that are in one of the places: the first `most` for sure.
    pub fn find(&self, ids: &IdList, places: &[Place], most: u64) -> IdSet {
        let out = self.out.values().map(|set| (Place::Unacknowledged, set));
        let sets = [(Place::Ready, self.ready.ids()), (Place::Delayed, &self.delayed)].into_iter().chain(out);
        let sets = sets.filter(|(place, _)| places.contains(place));
        sets.flat_map(|(_, set)| cut(ids.ranges().flat_map(|ids| set.within(ids)), 0, most)).collect::<IdList>().into()
    }

    /// Of ids that are all in the queue: the leading ones that are alike, their place, and whether they count as seen.
    pub fn locate(&self, mut ids: Range<u64>) -> (Range<u64>, Place, bool) {
        let (is_ready, is_delayed) = (begins_in(self.ready.ids(), &mut ids), begins_in(&self.delayed, &mut ids));
        let place = match (is_ready, is_delayed) {
            (true, _) => Place::Ready,
            (_, true) => Place::Delayed,
            _ => Place::Unacknowledged,
        };
        let is_seen = begins_in(&self.seen, &mut ids);
        (ids, place, is_seen)
    }
}

/// Whether the first of `ids` is in the set. They are cut to those of which the same is true.
fn begins_in(set: &IdSet, ids: &mut Range<u64>) -> bool {
    let Some(part) = set.within(ids.clone()).next() else { return false };
    let is_in = part.start == ids.start;
    ids.end = if is_in { part.end } else { part.start };
    is_in
}
