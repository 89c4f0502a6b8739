//! Turns a component's outcomes into what is to be stored: messages for its connections, and events. It does no I/O.

use std::mem::{replace, take};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use leveret_broker::meta::QueueDef;
use leveret_broker::ops::Consignment;

use super::board::Counts;
use super::plan::{Exit, Plan};
use crate::component::{Batch, Context, Outcome, Output};
use crate::message::{FAILURE_COMPONENT, FAILURE_COUNT, FAILURE_REASON, Headers, ID, Id, Message};
use crate::provenance::EventKind;
use crate::provenance::recorder::{Deed, Recorder};

/// What has been made is stored before more is, once it is this large.
const SHIPMENT_BYTES: usize = 6 << 20;
const MOST_REASON_BYTES: usize = 1024;
/// A frame's own bytes, and those that a queue may add on delivery.
const FRAME_RESERVE: usize = 128;
/// Of a stored message, beside its four parts.
const STORED_OVERHEAD: usize = 14;

pub struct Dispatcher {
    plan: Arc<Plan>,
    node: Arc<str>,
    /// For each output, its queues with their delays.
    ways: Vec<Vec<(Arc<QueueDef>, Option<Duration>)>>,
    record: Option<Arc<QueueDef>>,
    /// By a message's `input`.
    source_names: Vec<Option<Id>>,

    /// Children's ids derive from it.
    maker: Id,
    most_body: usize,
    most_properties: usize,
}

pub struct Work {
    batch: Batch,
    next: usize,
    outcomes: Vec<Outcome>,
    /// The children that are left of the message before `next`.
    fork: Option<Fork>,
    /// The messages are the component's own, and came by no connection.
    is_birth: bool,
}

struct Fork {
    children: Box<dyn Iterator<Item = (Output, Message)> + Send>,
    parent: Id,
    made: u64,
}

pub struct Shipment {
    pub consignments: Vec<Consignment>,
    pub events: Option<Consignment>,
    /// Failures that have nowhere to go.
    pub kept: Vec<Message>,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    counts: Counts,
    by_output: Vec<u64>,
    pub last_failure: Option<String>,
}

struct Packing<'a> {
    dispatcher: &'a Dispatcher,
    consignments: Vec<Vec<Consignment>>,
    recorder: Option<Recorder>,
    kept: Vec<Message>,
    bytes: usize,
    tally: Tally,
}

impl Work {
    pub fn new(batch: Batch, outcomes: Vec<Outcome>, is_birth: bool) -> Self {
        Self { batch, next: 0, outcomes, fork: None, is_birth }
    }

    pub fn is_done(&self) -> bool {
        self.fork.is_none() && self.next == self.outcomes.len()
    }
}

impl Dispatcher {
    pub fn new(context: &Context, source_names: Vec<Option<Id>>) -> Result<Self> {
        let Context { plan, queues, node, .. } = context;
        let find = |name: &str| queues.find(name).with_context(|| format!("the queue {name:?} was deleted"));
        let way = |exit: &Exit| exit.queues.iter().map(|(name, delay)| Ok((find(name)?, *delay))).collect();
        Ok(Self {
            ways: plan.exits.iter().map(way).collect::<Result<_>>()?,
            record: plan.provenance.as_ref().map(|(_, stream)| find(&stream.name)).transpose()?,
            maker: Id::at(format!("{}:{}", plan.flow, plan.name).as_bytes(), 0),
            most_body: context.max_message_bytes(),
            most_properties: queues.broker.house_rules().frame_max as usize - FRAME_RESERVE,
            plan: plan.clone(),
            node: node.clone(),
            source_names,
        })
    }

    /// Does as much of the work as makes one shipment.
    pub fn dispatch(&self, work: &mut Work) -> Shipment {
        let mut packing = Packing::new(self, &work.batch[work.next..work.outcomes.len()]);
        while !work.is_done() && packing.bytes + packing.recorder.as_ref().map_or(0, Recorder::bytes) < SHIPMENT_BYTES {
            if let Some(fork) = &mut work.fork {
                if !packing.add_child(fork, &work.batch[work.next - 1]) {
                    work.fork = None;
                }
            } else {
                let (message, outcome) = (&work.batch[work.next], &mut work.outcomes[work.next]);
                work.next += 1;
                match outcome {
                    Outcome::Route(output) if work.is_birth => packing.add_birth(*output, message),
                    Outcome::Again => {}
                    outcome => work.fork = packing.add(message, outcome),
                }
            }
        }
        let Packing { consignments, recorder, kept, tally, .. } = packing;
        Shipment {
            consignments: consignments.into_iter().flatten().collect(),
            events: recorder.map(Recorder::finish),
            kept,
            tally,
        }
    }

    /// Why no queue would take it.
    fn misfit(&self, message: &Message) -> Option<String> {
        let parts = [("body", &message.body, self.most_body), ("headers", &message.properties, self.most_properties)];
        let (part, bytes, most) = parts.into_iter().find(|(_, bytes, most)| bytes.len() > *most)?;
        Some(format!("its {part} would take {} bytes, and the limit is {most}", bytes.len()))
    }

    fn failure_output(&self) -> Output {
        self.ways.len() - 1
    }

    /// The queue that the message was taken from.
    fn input_of<'m>(&'m self, message: &'m Message) -> Option<&'m str> {
        if self.plan.component.is_some() {
            return self.plan.inputs.get(usize::from(message.input)).map(|input| &*input.queue);
        }
        str::from_utf8(message.header("x-last-death-queue")?.as_string()?).ok()
    }
}

impl<'a> Packing<'a> {
    fn new(dispatcher: &'a Dispatcher, inputs: &[Message]) -> Self {
        let Dispatcher { plan, node, ways, record, .. } = dispatcher;
        let consign = |way: &Vec<(Arc<QueueDef>, _)>| {
            Vec::from_iter(way.iter().map(|(queue, delay)| Consignment::new(queue, *delay)))
        };
        let mut consignments = Vec::from_iter(ways.iter().map(consign));
        // With one output beside `failure`, about all goes there.
        if let [only, _] = &mut consignments[..] {
            let bytes: usize =
                inputs.iter().map(|it| STORED_OVERHEAD + it.exchange.len() + it.key.len() + it.size()).sum();
            only.iter_mut().for_each(|consignment| consignment.reserve(bytes.min(SHIPMENT_BYTES)));
        }
        let recording = record.as_ref().zip(plan.provenance.as_ref());
        let recorder = recording.map(|(stream, (settings, _))| Recorder::new(stream, *settings, node, &plan.name));
        let tally = Tally { by_output: vec![0; ways.len()], ..Tally::default() };
        Self { dispatcher, consignments, recorder, kept: Vec::new(), bytes: 0, tally }
    }

    fn add_birth(&mut self, output: Output, message: &Message) {
        let named = (!message.has_id()).then(|| {
            let source = self.dispatcher.source_names.get(usize::from(message.input)).copied().flatten();
            message.with_id(source.map_or_else(Id::random, |source| Id::at(&source.0.to_le_bytes(), message.tag)))
        });
        let message = named.as_ref().unwrap_or(message);
        let kind = if message.origin.is_some() { EventKind::Receive } else { EventKind::Create };
        let deed = Deed { detail: message.origin.as_deref(), ..Deed::new(kind, message) };
        let given = || message.header(FAILURE_REASON).map(|it| String::from_utf8_lossy(it.content()).into_owned());

        match message.is_failed.then(given).flatten().or_else(|| self.dispatcher.misfit(message)) {
            Some(reason) => {
                self.record(deed);
                self.fail(message, None, reason);
            }
            None => self.pass(output, deed),
        }
    }

    fn add(&mut self, input: &Message, outcome: &mut Outcome) -> Option<Fork> {
        self.tally.counts.messages_in += 1;
        self.tally.counts.bytes_in += input.body.len() as u64;
        let from = self.recorder.as_ref().and_then(|_| self.dispatcher.input_of(input));
        let deed = |kind| Deed { input: from, ..Deed::new(kind, input) };
        match outcome {
            Outcome::Route(_) if self.dispatcher.plan.component.is_none() => {
                self.record(Deed { detail: from, ..deed(EventKind::Expire) });
            }
            Outcome::Route(output) => self.pass(*output, deed(EventKind::Route)),
            Outcome::Change(output, changed) => self.change(*output, changed, deed(EventKind::Route)),
            Outcome::Fetch(output, changed, address) => {
                self.change(*output, changed, Deed { detail: Some(address), ..deed(EventKind::Fetch) });
            }
            Outcome::Sent(address, reply) => {
                self.record(Deed { detail: Some(address), ..deed(EventKind::Send) });
                match reply {
                    Some((output, reply)) => self.change(*output, reply, deed(EventKind::Route)),
                    None => self.tally.count_out(input),
                }
            }
            Outcome::Failure(reason, changed) => self.fail(input, changed.take(), take(reason)),
            Outcome::Again => {}
            Outcome::Fork(children) => {
                self.record(deed(EventKind::Fork));
                let children = replace(children, Box::new(std::iter::empty()));
                return Some(Fork { children, parent: input.id().unwrap_or_else(Id::random), made: 0 });
            }
        }
        None
    }

    /// False if there are no more.
    fn add_child(&mut self, fork: &mut Fork, input: &Message) -> bool {
        let Some((output, child)) = fork.children.next() else { return false };
        let kind = if (&child.body, &child.properties) == (&input.body, &input.properties) {
            EventKind::Clone
        } else {
            EventKind::Fork
        };
        let child = child.with_id(fork.parent.child(self.dispatcher.maker, fork.made));
        fork.made += 1;
        if let Some(reason) = self.dispatcher.misfit(&child) {
            self.fail(input, None, format!("part {}: {reason}", fork.made));
            return false;
        }
        self.pass(output, Deed { parent: Some(fork.parent), ..Deed::new(kind, &child) });
        true
    }

    /// `deed` is of the input. If it is a routing, it becomes what kind of change this is.
    fn change(&mut self, output: Output, changed: &mut Message, deed: Deed) {
        let input = deed.after;
        give_id_of(input, changed);
        let changed = &*changed;
        if let Some(reason) = self.dispatcher.misfit(changed) {
            return self.fail(input, None, reason);
        }
        let kind = match deed.kind {
            kind if kind != EventKind::Route || self.recorder.is_none() => kind,
            _ if changed.body != input.body => EventKind::ContentModified,
            _ if (&changed.properties, &changed.key) != (&input.properties, &input.key) => {
                EventKind::AttributesModified
            }
            unchanged => unchanged,
        };
        self.pass(output, Deed { kind, before: (kind != EventKind::Route).then_some(input), after: changed, ..deed });
    }

    fn fail(&mut self, input: &Message, mut changed: Option<Message>, mut reason: String) {
        reason.truncate(reason.floor_char_boundary(MOST_REASON_BYTES));
        let dispatcher = self.dispatcher;
        let earlier = input.header(FAILURE_COUNT).and_then(|it| it.decode().ok()?.as_integer()).unwrap_or(0);
        let mut headers = Headers::default();
        headers.text(FAILURE_REASON, &reason).text(FAILURE_COMPONENT, &*dispatcher.plan.name);
        headers.integer(FAILURE_COUNT, earlier.saturating_add(1));
        changed.iter_mut().for_each(|changed| give_id_of(input, changed));
        let choices = changed.into_iter().chain([input.clone()]);
        let marked = choices.map(|it| it.with_headers(&headers)).find(|it| dispatcher.misfit(it).is_none());
        let deed = Deed::new(EventKind::Route, marked.as_ref().unwrap_or(input));
        let (from, before) = (dispatcher.input_of(input), Some(input));
        self.pass(dispatcher.failure_output(), Deed { input: from, before, detail: Some(&reason), ..deed });
        self.tally.last_failure = Some(reason);
    }

    /// Sends the deed's message to the output.
    fn pass(&mut self, output: Output, deed: Deed) {
        let (dispatcher, message) = (self.dispatcher, deed.after);
        let is_failure = output == dispatcher.failure_output();
        let deed = Deed { output: Some(&dispatcher.plan.exits[output].name), ..deed };
        self.tally.by_output[output] += 1;
        if !is_failure {
            self.tally.count_out(message);
        }
        let copies = self.consignments[output].len();
        self.bytes += (STORED_OVERHEAD + message.size()) * copies.max(1);
        if is_failure && dispatcher.plan.failures.is_some() {
            self.kept.push(message.clone());
            return self.record(deed);
        }
        if copies == 0 {
            return self.drop_message(deed);
        }
        self.consignments[output][0].push(message.publication());
        self.record(deed);
        for copy in 1..copies {
            let parent = message.id().unwrap_or_else(Id::random);
            let clone = message.with_id(parent.child(dispatcher.maker, u64::MAX - copy as u64));
            self.consignments[output][copy].push(clone.publication());
            // It is replayed into its own connection alone.
            let input = Some(&*dispatcher.ways[output][copy].0.name);
            self.record(Deed {
                parent: Some(parent),
                input,
                output: deed.output,
                ..Deed::new(EventKind::Clone, &clone)
            });
        }
    }

    fn drop_message(&mut self, deed: Deed) {
        if deed.kind == EventKind::Route {
            return self.record(Deed { kind: EventKind::Drop, ..deed });
        }
        self.record(deed);
        self.record(Deed { output: deed.output, ..Deed::new(EventKind::Drop, deed.after) });
    }

    fn record(&mut self, deed: Deed) {
        if let Some(recorder) = &mut self.recorder {
            recorder.record(deed);
        }
    }
}

/// A component cannot give a message another identity, or none.
fn give_id_of(input: &Message, changed: &mut Message) {
    let is_kept = changed.properties.as_ptr() == input.properties.as_ptr() || changed.header(ID) == input.header(ID);
    if !is_kept {
        *changed = changed.with_id(input.id().unwrap_or_else(Id::random));
    }
}

impl Tally {
    fn count_out(&mut self, message: &Message) {
        self.counts.messages_out += 1;
        self.counts.bytes_out += message.body.len() as u64;
    }

    pub fn add_to(self, total: &mut Counts, exits: &[Exit]) {
        total.messages_in += self.counts.messages_in;
        total.bytes_in += self.counts.bytes_in;
        total.messages_out += self.counts.messages_out;
        total.bytes_out += self.counts.bytes_out;
        for (exit, count) in exits.iter().zip(self.by_output).filter(|(_, count)| *count > 0) {
            *total.sent.entry(exit.name.clone()).or_default() += count;
        }
    }
}
