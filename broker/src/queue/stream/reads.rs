//! Answers the handles' reads from what this replica has applied, and keeps those for which it has nothing yet.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::engine::Context;
use crate::engine::api::Credit;
use crate::ids::{ConsumerId, NodeId, QueueId};
use crate::message::{Message, Run};
use crate::queue::contents::Contents;
use crate::queue::note::{Note, Read, Records};
use crate::queue::store::Fetched;
use crate::stream::{Filter, KeySource};

/// What a run is taken to cost besides its bytes, so that a stretch of gaps ends a step too.
const RUN_COST: usize = 64;

#[derive(Default)]
pub struct Reads {
    /// Each reader has one at most.
    waiting: BTreeMap<(NodeId, ConsumerId), Read>,
}

impl Reads {
    pub fn add(&mut self, from: NodeId, read: Read) {
        self.waiting.insert((from, read.reader), read);
    }

    pub fn remove(&mut self, from: NodeId, reader: ConsumerId) {
        self.waiting.remove(&(from, reader));
    }

    pub fn drop_node(&mut self, node: NodeId) {
        self.waiting.retain(|(from, _), _| *from != node);
    }

    pub fn turn_away(&mut self, queue: QueueId, context: &mut Context) {
        for ((node, _), read) in std::mem::take(&mut self.waiting) {
            context.post(node, queue, read.refusal());
        }
    }

    /// A follower that `is_behind` has its readers ask the leader for what it lacks.
    pub fn run(
        &mut self,
        queue: QueueId,
        keys: KeySource,
        (leads, is_behind): (bool, bool),
        contents: &mut Contents,
        context: &mut Context,
    ) {
        self.waiting.retain(|&(node, _), read| {
            let (records, is_damaged) = collect(queue, node, read, keys, contents, context);
            let is_lacking = is_damaged || (is_behind && read.from >= contents.machine.next_offset());
            let note = match records.next > read.from {
                true => Note::Records(Box::new(records)),
                false if is_lacking && !leads => read.refusal(),
                false => return true,
            };
            context.post(node, queue, note);
            false
        });
    }
}

/// What can be given at once, and whether damage is in the way of more.
fn collect(
    queue: QueueId,
    node: NodeId,
    read: &Read,
    keys: KeySource,
    Contents { machine, stores, .. }: &mut Contents,
    context: &mut Context,
) -> (Records, bool) {
    let mut records = Records { reader: read.reader, serial: read.serial, next: read.from, runs: Vec::new() };
    let (end, mut credit, mut room) = (read.until.min(machine.next_offset()), read.credit, context.budget.chunk);
    while records.next < end && credit.is_open() && room > 0 {
        let Some(ids) = machine.live.within(records.next..end).next() else {
            records.next = end;
            break;
        };
        let most = match read.filter {
            Some(_) => (u64::MAX, room),
            None => (credit.messages as u64, room.min(credit.bytes as usize)),
        };
        let run = match stores.of(0).read_for(Some((node, read.reader)), queue, ids, most, context) {
            Fetched::Run(run) => run,
            Fetched::Later => break,
            Fetched::Lost(_) => return (records, true),
        };
        room = room.saturating_sub(RUN_COST + run.bytes.len());
        records.next = match &read.filter {
            _ if run.is_gap() => run.end(),
            Some(filter) => sift(&run, filter, keys, &mut credit, &mut records.runs),
            None => {
                credit.spend(&run);
                records.runs.push_mut(run).end()
            }
        };
    }
    (records, false)
}

/// Returns the offset up to which it has looked. It copies, so that a few records do not keep many in memory.
fn sift(run: &Run, filter: &Filter, keys: KeySource, credit: &mut Credit, passed: &mut Vec<Run>) -> u64 {
    let (mut offset, mut rest) = (run.first, &run.bytes[..]);
    // The records in a row that have passed: the first one's offset, and the bytes from there.
    let (mut first, mut from) = (offset, rest);
    loop {
        let next = Message::split(rest).filter(|_| credit.is_open());
        let passes = next.is_some_and(|(message, _)| filter.passes(&message.head, keys));
        if !passes && first < offset {
            let bytes = Bytes::copy_from_slice(&from[..from.len() - rest.len()]);
            passed.push(Run { first, count: (offset - first) as u32, time: run.time, bytes });
        }
        let Some((_, following)) = next else { return offset };
        match passes {
            true => credit.add(Credit { messages: -1, bytes: -((rest.len() - following.len()) as i64) }),
            false => (first, from) = (offset + 1, following),
        }
        (offset, rest) = (offset + 1, following);
    }
}
