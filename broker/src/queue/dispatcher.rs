//! Who gets which message. This lives on the leader alone, and is rebuilt from the handles' reports when that changes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::machine::Machine;
use crate::engine::api::{ConsumerOptions, Credit};
use crate::id_set::{IdList, IdSet};
use crate::ids::{ConsumerId, NodeId};
use crate::message::Run;

/// With up to this many messages ready per consumer, they take strict turns. Beyond it each gets a run.
const STRICT_TURNS: u64 = 16;

pub type ConsumerKey = (NodeId, ConsumerId);

struct Consumer {
    options: ConsumerOptions,
    credit: Credit,
    has_turn: bool,
}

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
    ready: IdSet,
    /// What each node holds for its clients.
    out: BTreeMap<NodeId, IdSet>,
    /// Ready or out, and perhaps delivered before.
    seen: IdSet,
    /// The machine's ids below this one have been taken in.
    known_below: u64,
    delivered_below: u64,
    consumers: BTreeMap<ConsumerKey, Consumer>,
    /// The consumers that have credit, by priority, in the order of their turns.
    turns: BTreeMap<Reverse<i64>, VecDeque<ConsumerKey>>,
    gets: VecDeque<(NodeId, u64)>,
}

impl Dispatcher {
    pub fn new(machine: &Machine) -> Self {
        Self {
            ready: machine.live.clone(),
            seen: machine.live.within(0..machine.mark).collect::<IdList>().into(),
            known_below: machine.next_id,
            delivered_below: machine.mark.min(machine.next_id),
            ..Self::default()
        }
    }

    pub fn take_in(&mut self, machine: &Machine) {
        self.ready.insert(self.known_below..machine.next_id);
        self.known_below = machine.next_id;
    }

    pub fn ready_count(&self) -> u64 {
        self.ready.count()
    }

    pub fn out_count(&self) -> u64 {
        self.out.values().map(IdSet::count).sum()
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    pub fn delivered_below(&self) -> u64 {
        self.delivered_below
    }

    /// No message from this id on has been shown to anybody.
    pub fn seen_below(&self) -> u64 {
        self.out.values().chain([&self.seen]).map(IdSet::end).max().unwrap_or(0)
    }

    /// False if it would break somebody's exclusive use, or its own.
    #[must_use]
    pub fn add_consumer(&mut self, key: ConsumerKey, options: ConsumerOptions, credit: Credit) -> bool {
        if self.consumers.values().next().is_some_and(|other| options.exclusive || other.options.exclusive) {
            return false;
        }
        self.consumers.insert(key, Consumer { options, credit: Credit::default(), has_turn: false });
        self.grant(key, credit);
        true
    }

    pub fn grant(&mut self, key: ConsumerKey, credit: Credit) {
        let Some(consumer) = self.consumers.get_mut(&key) else { return };
        consumer.credit.add(credit);
        match (consumer.credit.is_open(), consumer.has_turn) {
            (true, false) => self.turns.entry(Reverse(consumer.options.priority)).or_default().push_back(key),
            (false, true) => self.turns.values_mut().for_each(|turns| turns.retain(|other| *other != key)),
            _ => {}
        }
        consumer.has_turn = consumer.credit.is_open();
    }

    pub fn remove_consumer(&mut self, key: ConsumerKey) {
        if self.consumers.remove(&key).is_some() {
            self.prune_turns(|other| *other != key);
        }
    }

    fn prune_turns(&mut self, keep: impl Fn(&ConsumerKey) -> bool) {
        self.turns.retain(|_, turns| {
            turns.retain(&keep);
            !turns.is_empty()
        });
    }

    pub fn add_get(&mut self, node: NodeId, question: u64) {
        self.gets.push_back((node, question));
    }

    /// A `basic.get` that has nothing to wait for.
    pub fn take_hopeless_get(&mut self) -> Option<(NodeId, u64)> {
        self.gets.pop_front_if(|_| self.ready.is_empty())
    }

    /// Forgets a node's consumers, and takes back what it held.
    pub fn remove_node(&mut self, node: NodeId) {
        self.consumers.retain(|key, _| key.0 != node);
        self.prune_turns(|key| key.0 != node);
        self.gets.retain(|get| get.0 != node);
        for ids in self.out.remove(&node).unwrap_or_default().ranges() {
            self.ready.insert(ids.clone());
            self.seen.insert(ids);
        }
    }

    /// Believes a node that says it holds `ids`, unless they have gone to another meanwhile.
    pub fn adopt(&mut self, node: NodeId, ids: &IdList) {
        let out = self.out.entry(node).or_default();
        ids.ranges().for_each(|ids| self.ready.take(ids, |part| out.insert(part)));
    }

    pub fn put_back(&mut self, node: NodeId, ids: &IdList, were_seen: bool) {
        let Some(out) = self.out.get_mut(&node) else { return };
        for ids in ids.ranges() {
            out.take(ids, |part| {
                self.ready.insert(part.clone());
                if were_seen {
                    self.seen.insert(part);
                }
            });
        }
    }

    /// After a fault the node that acknowledges an id may not be the one that has it now, so all are asked.
    pub fn remove(&mut self, ids: &IdList) {
        self.out.values_mut().chain([&mut self.ready, &mut self.seen]).for_each(|set| set.remove_all(ids));
    }

    pub fn all_ready(&self) -> IdList {
        self.ready.to_list()
    }

    /// How many messages each consumer gets at its turn, in a round that begins now.
    pub fn share(&self) -> u64 {
        match self.turns.values().map(VecDeque::len).find(|&count| count > 0).unwrap_or(1) as u64 {
            1 => u64::MAX,
            open if self.ready.count() <= open * STRICT_TURNS => 1,
            open => self.ready.count().div_ceil(open),
        }
    }

    pub fn offer(&self, share: u64) -> Option<Offer> {
        let first = self.ready.first()?;
        let (taker, count, max_bytes) = match self.gets.front() {
            Some(&(node, question)) => (Taker::Get(node, question), 1, 1),
            None => {
                let key = *self.turns.values().find_map(VecDeque::front)?;
                let credit = self.consumers.get(&key)?.credit;
                (Taker::Consumer(key), share.min(credit.messages as u64), credit.bytes as usize)
            }
        };
        let mut ids = first.start..first.end.min(first.start.saturating_add(count));
        let seen = self.seen.within(ids.clone()).next();
        let redelivered = seen.as_ref().is_some_and(|seen| seen.start == ids.start);
        if let Some(seen) = seen {
            ids.end = if redelivered { seen.end } else { seen.start };
        }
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
                if let Some(consumer) = self.consumers.get_mut(&key)
                    && let Some(turns) = self.turns.get_mut(&Reverse(consumer.options.priority))
                {
                    consumer.credit.spend(run);
                    consumer.has_turn = consumer.credit.is_open();
                    turns.pop_front();
                    turns.extend(consumer.has_turn.then_some(key));
                }
                key.0
            }
        };
        self.ready.remove(run.ids());
        self.out.entry(node).or_default().insert(run.ids());
        self.delivered_below = self.delivered_below.max(run.end());
    }
}
