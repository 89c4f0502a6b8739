//! A queue's consumers, and whose turn it is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use crate::engine::api::{ConsumerOptions, Credit};
use crate::ids::{ConsumerId, NodeId};
use crate::message::Run;

pub type ConsumerKey = (NodeId, ConsumerId);

struct Consumer {
    options: ConsumerOptions,
    credit: Credit,
    has_turn: bool,
    /// Its claim to be the single active consumer: whether it was under the last leader, then its priority and seniority.
    claim: (bool, i64, Reverse<u64>),
}

#[derive(Default)]
pub struct Consumers {
    all: BTreeMap<ConsumerKey, Consumer>,
    /// Those that may be sent messages now, by priority, in the order of their turns.
    turns: BTreeMap<Reverse<i64>, VecDeque<ConsumerKey>>,
    is_single: bool,
    active: Option<ConsumerKey>,
    arrivals: u64,
}

impl Consumers {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn active(&self) -> Option<ConsumerKey> {
        self.active
    }

    pub fn set_single(&mut self, is_single: bool) {
        if std::mem::replace(&mut self.is_single, is_single) != is_single {
            self.active = None;
            self.all.keys().copied().collect::<Vec<_>>().into_iter().for_each(|key| self.grant(key, Credit::default()));
        }
    }

    /// Makes one consumer the single active one, if none is.
    pub fn elect(&mut self) {
        if self.is_single && self.active.is_none() {
            self.active = self.all.iter().max_by_key(|(_, consumer)| consumer.claim).map(|(&key, _)| key);
            self.active.into_iter().for_each(|key| self.grant(key, Credit::default()));
        }
    }

    /// False if it would break somebody's exclusive use, or its own.
    #[must_use]
    pub fn add(&mut self, key: ConsumerKey, options: ConsumerOptions, credit: Credit, has_received: bool) -> bool {
        if self.all.values().next().is_some_and(|other| options.exclusive || other.options.exclusive) {
            return false;
        }
        self.arrivals += 1;
        let claim = (has_received, options.priority, Reverse(self.arrivals));
        self.all.insert(key, Consumer { options, credit: Credit::default(), has_turn: false, claim });
        self.grant(key, credit);
        true
    }

    pub fn grant(&mut self, key: ConsumerKey, credit: Credit) {
        let Some(consumer) = self.all.get_mut(&key) else { return };
        consumer.credit.add(credit);
        let has_turn = consumer.credit.is_open() && (!self.is_single || self.active == Some(key));
        match (std::mem::replace(&mut consumer.has_turn, has_turn), has_turn) {
            (false, true) => self.turns.entry(Reverse(consumer.options.priority)).or_default().push_back(key),
            (true, false) => self.prune_turns(|other| *other != key),
            _ => {}
        }
    }

    pub fn remove(&mut self, key: ConsumerKey) {
        if self.all.remove(&key).is_some() {
            self.active.take_if(|active| *active == key);
            self.prune_turns(|other| *other != key);
        }
    }

    pub fn remove_node(&mut self, node: NodeId) {
        self.all.retain(|key, _| key.0 != node);
        self.active.take_if(|active| active.0 == node);
        self.prune_turns(|key| key.0 != node);
    }

    fn prune_turns(&mut self, keep: impl Fn(&ConsumerKey) -> bool) {
        self.turns.retain(|_, turns| {
            turns.retain(&keep);
            !turns.is_empty()
        });
    }

    /// How many take turns at the highest priority at which any does.
    pub fn rivals(&self) -> usize {
        self.turns.values().map(VecDeque::len).find(|&count| count > 0).unwrap_or(0)
    }

    pub fn next(&self) -> Option<(ConsumerKey, Credit)> {
        let key = *self.turns.values().find_map(VecDeque::front)?;
        Some((key, self.all.get(&key)?.credit))
    }

    /// What all of them together could be sent at once.
    pub fn appetite(&self) -> Credit {
        let mut total = Credit::default();
        self.turns
            .values()
            .flatten()
            .filter_map(|key| self.all.get(key))
            .for_each(|consumer| total.add(consumer.credit));
        total
    }

    /// Ends the turn of the consumer that [`Self::next`] named.
    pub fn spend(&mut self, key: ConsumerKey, run: &Run) {
        if let Some(consumer) = self.all.get_mut(&key)
            && let Some(turns) = self.turns.get_mut(&Reverse(consumer.options.priority))
        {
            consumer.credit.spend(run);
            consumer.has_turn = consumer.credit.is_open();
            turns.pop_front();
            turns.extend(consumer.has_turn.then_some(key));
        }
    }
}
