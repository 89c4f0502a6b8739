//! This node's changes, from their submission until every reachable node has applied them.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use leveret_cluster::raft::Millis;

use super::state;
use crate::engine::api::{QueueError, QueueStatus};
use crate::engine::{Context, NoMajority, Reply, Token};
use crate::meta::{Change, Outcome};
use crate::queue::{LastStamps, Stamp};

const PATIENCE: Millis = 8000;
/// A leader drops proposals while it hands over, and tells nobody.
const REPEAT_EVERY: Millis = 250;
/// How long the answer waits for a node that is up but slow.
const SPREAD_PATIENCE: Millis = 2000;

pub enum Waiter {
    Nobody,
    Start,
    /// Submitted to end the doubt with this number.
    Barrier(u64),
    Change(Token),
    Deletion(Token, Box<QueueStatus>),
}

struct Request {
    /// `None` changes nothing, and shows that all that was committed before it has been applied here.
    change: Option<Change>,
    waiter: Waiter,
    give_up_at: Option<Millis>,
}

#[derive(Default)]
pub struct Requests {
    unapplied: BTreeMap<u64, Request>,
    last_number: u64,
    /// In which term they were sent, and up to which number.
    sent: (u64, u64),
    review_at: Option<Millis>,
    /// Applied here at that index.
    spreading: VecDeque<(u64, Millis, Waiter, Outcome)>,
    is_announced: bool,
    /// How often this node may have missed changes, and how many of those times it has caught up since.
    doubts: u64,
    doubts_ended: u64,
}

impl Requests {
    pub fn add(&mut self, change: Option<Change>, waiter: Waiter, is_patient: bool, now: Millis) {
        if let Some(Change::ReleaseOwner { owner }) = &change {
            // Were one of its declarations overtaken and repeated, the queue would outlive its owner.
            for request in self.unapplied.values_mut() {
                request.change.take_if(|it| matches!(it, Change::DeclareQueue(queue) if queue.owner == Some(*owner)));
            }
        }
        self.insert(Request { change, waiter, give_up_at: (!is_patient).then_some(now + PATIENCE) });
        self.review_at.get_or_insert(now + REPEAT_EVERY);
    }

    fn insert(&mut self, request: Request) {
        self.last_number += 1;
        self.unapplied.insert(self.last_number, request);
    }

    pub fn is_announced(&self) -> bool {
        self.is_announced
    }

    pub fn doubt(&mut self, now: Millis) {
        self.doubts += 1;
        self.unapplied.retain(|_, request| !matches!(request.waiter, Waiter::Barrier(_)));
        self.add(None, Waiter::Barrier(self.doubts), true, now);
    }

    pub fn is_current(&self) -> bool {
        self.is_announced && self.doubts_ended == self.doubts
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.review_at.into_iter().chain(self.spreading.front().map(|spreading| spreading.1)).min()
    }

    pub fn take_unsent(&mut self, term: u64, context: &Context) -> Vec<Bytes> {
        let after = if self.sent.0 == term { self.sent.1 } else { 0 };
        self.sent = (term, self.last_number);
        let entry = |(&number, request): (&u64, &Request)| {
            state::entry(Stamp { origin: context.origin, number }, request.change.as_ref())
        };
        self.unapplied.range(after + 1..).map(entry).collect()
    }

    /// Answers what can be answered. Returns whether there is something to send again.
    pub fn settle(
        &mut self,
        outcomes: Vec<(u64, Outcome)>,
        applied: u64,
        seen: &LastStamps,
        context: &mut Context,
    ) -> bool {
        let (now, origin) = (context.host.now, context.origin);
        for (number, outcome) in outcomes {
            if let Some(request) = self.unapplied.remove(&number) {
                self.spreading.push_back((applied, now + SPREAD_PATIENCE, request.waiter, outcome));
            }
        }
        while let Some((.., waiter, outcome)) =
            self.spreading.pop_front_if(|(index, due, ..)| *due <= now || context.liveness.all_have_applied(*index))
        {
            self.answer(waiter, Ok(outcome), context);
        }

        // A later request has overtaken it, or a snapshot hides its outcome. Changes are harmless when repeated.
        let mut must_send = false;
        let is_overtaken = |number: u64| !context.host.has_forgotten && seen.has_seen(Stamp { origin, number });
        while let Some(first) = self.unapplied.first_entry().filter(|first| is_overtaken(*first.key())) {
            let request = first.remove();
            self.insert(request);
            must_send = true;
        }
        if self.review_at.take_if(|due| *due <= now).is_some() {
            let is_overdue = |_: &u64, request: &mut Request| request.give_up_at.is_some_and(|due| due <= now);
            for (_, request) in self.unapplied.extract_if(.., is_overdue).collect::<Vec<_>>() {
                self.answer(request.waiter, Err(NoMajority), context);
            }
            (self.sent.1, must_send) = (0, true);
        }
        self.review_at = (!self.unapplied.is_empty()).then(|| self.review_at.unwrap_or(now + REPEAT_EVERY));
        must_send
    }

    fn answer(&mut self, waiter: Waiter, outcome: Result<Outcome, NoMajority>, context: &mut Context) {
        match waiter {
            Waiter::Nobody => {}
            Waiter::Start => self.is_announced = true,
            Waiter::Barrier(doubt) => self.doubts_ended = self.doubts_ended.max(doubt),
            Waiter::Change(token) => context.out.replies.push((token, Reply::Change(outcome))),
            Waiter::Deletion(token, status) => {
                let result = outcome.map(|_| status).map_err(|NoMajority| QueueError::NoLeader);
                context.out.replies.push((token, Reply::Query(result)));
            }
        }
    }
}
