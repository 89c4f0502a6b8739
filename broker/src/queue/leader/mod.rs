//! The role of the replica that leads, or of the only one: it hears the handles, decides, and answers what is safe.

mod agenda;
mod asks;
mod browse;
mod clock;
mod deliver;
mod ending;
mod intake;
mod limits;
mod outbox;
mod propose;
mod queries;
mod readers;
mod retention;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use leveret_cluster::raft::Millis;

use self::agenda::Agenda;
use self::browse::Browser;
use self::clock::Clock;
use self::ending::Deletion;
use self::intake::Intake;
use self::outbox::Outbox;
pub use self::outbox::{Arrived, DeadLetters};
use self::readers::Readers;
use self::retention::Retention;
use super::contents::Contents;
use super::dispatcher::Dispatcher;
use super::log::Log;
use super::machine::{Command, Machine, News};
use super::mark::Marks;
use super::note::{Answer, Ask, Note};
use super::rules::Rules;
use crate::engine::Context;
use crate::ids::{NodeId, Origin, QueueId};
use crate::meta::Change;
use crate::time::earliest;

/// The rest of the leader's replica, and its node.
pub struct Queue<'a> {
    pub log: &'a mut Log,
    pub contents: &'a mut Contents,
    pub context: &'a mut Context,
}

/// One node's handle, attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Session {
    node: NodeId,
    number: u64,
    boot: u32,
}

impl Session {
    fn origin(self) -> Origin {
        Origin { node: self.node, boot: self.boot }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    /// The node is stopping, and another may take over.
    Retiring,
    /// The queue is being deleted.
    Sealing,
}

struct Stream {
    readers: Readers,
    retention: Retention,
}

pub struct Leader {
    queue: QueueId,
    /// What handles know this leader by. It stays when a local queue is replicated in place, and so do their sessions.
    term: u64,
    rules: Rules,
    phase: Phase,
    sessions: BTreeMap<NodeId, Session>,
    /// The nodes that have yet to say what they hold. Until all have, only publishes are served.
    awaited: BTreeSet<NodeId>,
    deferred: Vec<(Session, Ask)>,
    browsers: Vec<Browser>,
    dispatcher: Dispatcher,
    /// The machine's counts, with the returns that are not yet in the log.
    returns: BTreeMap<u64, u32>,
    clock: Clock,
    intake: Intake,
    outbox: Outbox,
    marks: Marks,
    agenda: Agenda,
    /// Answers, each with the point of the log that must be safe first.
    promised: VecDeque<(u64, Session, Answer)>,
    has_had_consumer: bool,
    is_use_logged: bool,
    /// When it was last used as `x-expires` counts that, and whether it had consumers at its last run.
    used_at: Millis,
    had_consumers: bool,
    deletions: VecDeque<Deletion>,
    /// When to remove the sealed queue from the metadata, if whoever asked for the deletion has not.
    delete_at: Option<Millis>,
    stream: Option<Box<Stream>>,
}

impl Leader {
    pub fn new(queue: QueueId, term: u64, rules: Rules, contents: &mut Contents, now: Millis) -> Self {
        contents.news = Vec::new();
        let machine = &contents.machine;
        let mut dispatcher = Dispatcher::new(machine, now);
        let mut leader = Self {
            queue,
            term,
            rules,
            phase: if machine.is_sealed { Phase::Sealing } else { Phase::Serving },
            sessions: BTreeMap::new(),
            awaited: BTreeSet::new(),
            deferred: Vec::new(),
            browsers: Vec::new(),
            clock: Clock::new(machine, &mut dispatcher, now),
            dispatcher,
            returns: machine.returns.clone(),
            intake: Intake::default(),
            outbox: Outbox::new(machine),
            marks: Marks::default(),
            agenda: Agenda::default(),
            promised: VecDeque::new(),
            has_had_consumer: machine.is_used,
            is_use_logged: machine.is_used,
            used_at: now,
            had_consumers: false,
            deletions: VecDeque::new(),
            delete_at: machine.is_sealed.then_some(0),
            stream: rules
                .stream
                .map(|_| Box::new(Stream { readers: Readers::new(machine), retention: Retention::new(machine) })),
        };
        leader.set_rules(rules, now);
        leader
    }

    pub fn set_rules(&mut self, rules: Rules, now: Millis) {
        if rules.expires != self.rules.expires {
            self.used_at = now;
        }
        self.rules = rules;
        self.dispatcher.ready.set_weighing(rules.max_bytes.is_some());
        self.dispatcher.consumers.set_single(rules.single_active_consumer);
        if let Some((stream, rules)) = self.stream.as_mut().zip(rules.stream) {
            stream.retention.set_rules(&rules, &mut self.agenda);
        }
    }

    pub fn on_cleaned_everywhere(&mut self, below: u64) {
        self.stream.iter_mut().for_each(|stream| stream.retention.cleaned_everywhere = below);
    }

    /// Calls on every node that may have been using the queue under another leader.
    pub fn announce(&mut self, context: &mut Context) {
        // One that is stopping has no clients left, and would not answer while it finishes its journal.
        let others = context.liveness.not_down().filter(|&node| !context.liveness.report_of(node).is_stopping);
        self.awaited = others.chain([context.origin.node]).collect();
        self.awaited.iter().for_each(|&node| self.greet(node, context));
    }

    /// As on a local queue, consumers that went with a restart of the whole group do not trigger auto-delete.
    pub fn forget_use(&mut self) {
        if std::mem::take(&mut self.is_use_logged) {
            self.has_had_consumer = false;
            self.agenda.add(Command::Use(false), 0);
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
            self.stream.iter_mut().for_each(|stream| stream.readers.drop_node(node));
            self.browsers.retain(|browser| browser.session.node != node);
        }
    }

    pub fn resign(self, context: &mut Context) {
        self.sessions.values().for_each(|&session| self.answer(session, Answer::Resigned, context));
    }

    /// For each lane, the id from which nothing that is still here has been shown to anybody. Before all nodes have
    /// reported, that is no lower than the old mark.
    fn exact_marks(&self, machine: &Machine) -> Vec<u64> {
        (0..machine.lanes.len()).map(|lane| self.dispatcher.seen_below(lane)).collect()
    }

    /// Stops delivering for good. Returns the marks that say exactly what has been.
    pub fn retire(&mut self, machine: &Machine) -> Vec<u64> {
        if self.phase == Phase::Serving {
            self.phase = Phase::Retiring;
        }
        let marks = self.exact_marks(machine);
        marks.iter().for_each(|&below| self.marks.settle_at(below, machine));
        marks
    }

    /// The queue's log is becoming a Raft group, whose first entry will be at `point`.
    pub fn on_replicated(&mut self, point: u64, machine: &mut Machine) {
        self.promised.iter_mut().for_each(|promise| promise.0 = point);
        self.outbox.proposed_at = 0;
        machine.count_marked_as_repeats();
        self.promised.extend(self.sessions.values().map(|&session| (point, session, Answer::Replicated)));
        // Acknowledgements that are still on the agenda could be lost, so all that was ever given out is marked.
        machine.mark_all();
        self.marks = Marks::default();
        if self.agenda.commands.is_empty() {
            self.exact_marks(machine).into_iter().enumerate().for_each(|(lane, mark)| machine.lanes[lane].mark = mark);
        }
    }

    /// Does all that can be done now. Returns when to run again, unless something happens before.
    pub fn run(&mut self, is_full: bool, queue: &mut Queue) -> Option<Millis> {
        let now = queue.context.host.now;
        self.clock.advance(&queue.contents.machine, &mut self.dispatcher, now);
        self.take_in(queue);
        self.write_off_holes(queue);
        if self.awaited.is_empty() {
            for (session, ask) in std::mem::take(&mut self.deferred) {
                self.on_ask(session.node, session.number, ask, queue);
            }
        }
        let (mut unused_at, mut judge_at);
        loop {
            // Confirms go first: a publisher's next message waits for them, and nothing waits for a delivery here.
            self.keep_promises(queue);
            (unused_at, judge_at) = (None, None);
            if self.phase == Phase::Serving && self.awaited.is_empty() {
                self.serve(queue);
                judge_at = self.serve_stream(queue);
                if !queue.context.is_closing && (self.rules.auto_delete || self.rules.expires.is_some()) {
                    unused_at = self.judge_disuse(self.has_dead_letters(queue), now);
                }
                self.go_on_deleting(queue);
            }
            if !self.propose(is_full, queue) {
                break;
            }
            self.take_in(queue);
        }
        let is_sealed = queue.contents.machine.is_sealed;
        if self.delete_at.take_if(|due| is_sealed && *due <= now).is_some() {
            queue.context.changes.push(Change::DeleteQueue { id: self.queue });
        }
        let timer = self.clock.look_ahead(self.queue, &self.dispatcher, queue.contents, queue.context);
        let agenda = self.agenda.due.filter(|_| queue.log.takes_commands());
        let waits = [self.deletions.front().map(|deletion| deletion.latest), self.dispatcher.next_election()];
        let wait = waits.into_iter().flatten().filter(|&end| end > now).min();
        earliest([self.delete_at.filter(|_| is_sealed), agenda, unused_at, judge_at, timer, wait])
    }

    fn take_in(&mut self, Queue { log, contents, .. }: &mut Queue) {
        self.intake.on_applied(log.applied_through());
        for news in contents.news.drain(..) {
            match news {
                News::Arrived { ids, span, is_repeat } => {
                    if is_repeat {
                        self.dispatcher.flag(ids.clone());
                    }
                    self.clock.on_arrival(ids, span, &mut self.dispatcher);
                }
                News::Retried { ids, due } => self.clock.on_retry(ids, due, &mut self.dispatcher),
                News::DeadLetters(reason, ids) => self.outbox.add(reason, ids),
            }
        }
    }

    fn serve(&mut self, queue: &mut Queue) {
        self.dispatcher.elect(queue.context.host.now);
        self.weigh(queue);
        // What a waiting consumer is about to get is neither too late nor too much.
        if self.drop_expired(queue) && self.deliver(queue) {
            self.clock.end_last_chance(&mut self.dispatcher);
            self.drop_expired(queue);
            self.drop_head(queue);
        }
        self.send_dead_letters(queue);
        self.serve_browsers(queue);
    }

    /// Returns when to call again.
    fn serve_stream(&mut self, queue: &mut Queue) -> Option<Millis> {
        let (stream, rules) = self.stream.as_mut().zip(self.rules.stream)?;
        let judge_at = stream.retention.run(&rules, queue.contents, &mut self.agenda, queue.context.host.now);
        for (session, reader, answer) in stream.readers.run(self.queue, &mut self.agenda, queue) {
            self.answer(session, Answer::Reader { reader, answer }, queue.context);
        }
        judge_at
    }

    /// Whether publishes are waiting for the node to have room again.
    pub fn is_held_up(&self) -> bool {
        !self.agenda.publishes.is_empty()
    }

    fn answer(&self, to: Session, answer: Answer, context: &mut Context) {
        if self.sessions.get(&to.node) == Some(&to) {
            context.post(to.node, self.queue, Note::Answer { session: to.number, answer });
        }
    }
}
