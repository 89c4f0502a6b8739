//! The role of the replica that leads, or of the only one: it hears the handles, decides, and answers what is safe.

mod asks;
mod deliver;
mod propose;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use leveret_cluster::raft::Millis;

use self::propose::Agenda;
use super::contents::Contents;
use super::dispatcher::Dispatcher;
use super::log::Log;
use super::machine::{Command, Machine};
use super::mark::Mark;
use super::note::{Answer, Ask, Note};
use crate::engine::Context;
use crate::ids::{NodeId, QueueId};

/// One node's handle, attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Session {
    node: NodeId,
    number: u64,
    boot: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    /// The node is stopping, and another may take over.
    Retiring,
    /// The queue is being deleted.
    Sealing,
}

pub struct Leader {
    queue: QueueId,
    /// What handles know this leader by. It stays when a local queue is replicated in place, and so do their sessions.
    term: u64,
    phase: Phase,
    sessions: BTreeMap<NodeId, Session>,
    /// The nodes that have yet to say what they hold. Until all have, only publishes are served.
    awaited: BTreeSet<NodeId>,
    deferred: Vec<(Session, Ask)>,
    dispatcher: Dispatcher,
    mark: Mark,
    agenda: Agenda,
    /// Answers, each with the point of the log that must be safe first.
    promised: VecDeque<(u64, Session, Answer)>,
    has_had_consumer: bool,
    is_use_logged: bool,
    /// When to remove the sealed queue from the metadata, if whoever asked for the deletion has not.
    delete_at: Option<Millis>,
}

impl Leader {
    pub fn new(queue: QueueId, term: u64, machine: &Machine) -> Self {
        Self {
            queue,
            term,
            phase: if machine.is_sealed { Phase::Sealing } else { Phase::Serving },
            sessions: BTreeMap::new(),
            awaited: BTreeSet::new(),
            deferred: Vec::new(),
            dispatcher: Dispatcher::new(machine),
            mark: Mark::new(machine.mark),
            agenda: Agenda::default(),
            promised: VecDeque::new(),
            has_had_consumer: machine.is_used,
            is_use_logged: machine.is_used,
            delete_at: machine.is_sealed.then_some(0),
        }
    }

    /// Calls on every node that may have been using the queue under another leader.
    pub fn announce(&mut self, context: &mut Context) {
        self.awaited = context.liveness.not_down().chain([context.origin.node]).collect();
        self.awaited.iter().for_each(|&node| self.greet(node, context));
    }

    /// As on a local queue, consumers that went with a restart of the whole group do not trigger auto-delete.
    pub fn forget_use(&mut self) {
        if std::mem::take(&mut self.is_use_logged) {
            self.has_had_consumer = false;
            self.agenda.add(Command::Use(false));
        }
    }

    pub fn greet(&self, node: NodeId, context: &mut Context) {
        context.post(node, self.queue, Note::Leading { term: self.term });
    }

    pub fn on_up(&self, node: NodeId, context: &mut Context) {
        if self.awaited.contains(&node) {
            self.greet(node, context);
        }
    }

    /// The node's clients hold nothing any more, as far as this leader is concerned.
    pub fn drop_node(&mut self, node: NodeId) {
        self.awaited.remove(&node);
        if self.sessions.remove(&node).is_some() {
            self.dispatcher.remove_node(node);
            self.agenda.drop_node(node);
        }
    }

    pub fn resign(self, context: &mut Context) {
        self.sessions.values().for_each(|&session| self.answer(session, Answer::Resigned, context));
    }

    /// Stops delivering for good. Returns the id from which nothing has been shown to anybody.
    pub fn retire(&mut self) -> u64 {
        if self.phase == Phase::Serving {
            self.phase = Phase::Retiring;
        }
        // Before all nodes have reported, the dispatcher still counts all below the old mark as seen.
        let seen_below = self.dispatcher.seen_below();
        self.mark.settle_at(seen_below);
        seen_below
    }

    /// The queue's log has become a Raft group, whose first entry is at `point`. Returns the mark to begin with.
    pub fn on_replicated(&mut self, point: u64) -> u64 {
        self.promised.iter_mut().for_each(|promise| promise.0 = point);
        self.promised.extend(self.sessions.values().map(|&session| (point, session, Answer::Replicated)));
        self.mark = Mark::new(self.dispatcher.delivered_below());
        self.dispatcher.delivered_below()
    }

    /// Does all that can be done now. Returns when to run again, unless something happens before.
    pub fn run(
        &mut self,
        auto_delete: bool,
        is_full: bool,
        log: &mut Log,
        contents: &mut Contents,
        context: &mut Context,
    ) -> Option<Millis> {
        self.dispatcher.take_in(&contents.machine);
        if self.awaited.is_empty() {
            for (session, ask) in std::mem::take(&mut self.deferred) {
                self.on_ask(session.node, session.number, ask, log, context);
            }
            self.judge_auto_delete(auto_delete && !context.is_closing, context.host.now);
        }
        loop {
            // Confirms go first: a publisher's next message waits for them, and nothing waits for a delivery here.
            let safe = log.safe_through(&context.host);
            while let Some((_, session, answer)) = self.promised.pop_front_if(|promise| promise.0 <= safe) {
                self.answer(session, answer, context);
            }
            self.deliver(log, contents, context);
            if !self.propose(is_full, log, contents, context) {
                break;
            }
            self.dispatcher.take_in(&contents.machine);
        }
        let is_sealed = contents.machine.is_sealed;
        if self.delete_at.take_if(|due| is_sealed && *due <= context.host.now).is_some() {
            context.changes.push(crate::meta::Change::DeleteQueue { id: self.queue });
        }
        let deadlines = [self.delete_at.filter(|_| is_sealed), self.agenda.deadline().filter(|_| log.takes_commands())];
        deadlines.into_iter().flatten().min()
    }

    /// Whether publishes are waiting for the node to have room again.
    pub fn is_held_up(&self) -> bool {
        self.agenda.has_publishes()
    }

    fn answer(&self, to: Session, answer: Answer, context: &mut Context) {
        if self.sessions.get(&to.node) == Some(&to) {
            context.post(to.node, self.queue, Note::Answer { session: to.number, answer });
        }
    }
}
