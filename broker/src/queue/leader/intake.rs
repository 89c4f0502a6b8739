//! Turns a published batch into an entry of the log: which messages are taken, into which lanes, with which deadlines.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashSet;
use leveret_cluster::raft::Millis;
use leveret_protocol::{FieldTable, Properties};
use sha2::{Digest, Sha256};
use smallvec::{SmallVec, smallvec};

use crate::engine::api::Credit;
use crate::message::{self, Envelope, Message};
use crate::queue::dispatcher::Dispatcher;
use crate::queue::machine::{Append, Key, Machine, Part, Span, Stamp, Verdicts, deadline};
use crate::queue::note::Publish;
use crate::queue::rules::{Overflow, Rules};
use crate::stream::KeySource;

/// How far a deadline may be rounded up, however distant it is.
pub const COARSEST_DUE: Millis = 32;
const COARSEST_EXPIRY: Millis = 1024;

/// What has been proposed and not yet applied, which limits and deduplication must count too.
#[derive(Default)]
pub struct Intake {
    /// With the point of the log at which each is applied.
    proposals: VecDeque<(u64, Taken)>,
    drafted: Taken,
    count: u64,
    bytes: u64,
    keys: HashSet<Key>,
}

#[derive(Default)]
struct Taken {
    count: u64,
    bytes: u64,
    keys: Vec<Key>,
}

/// A message that is kept.
struct Item {
    /// Whether it overflows, and its lane.
    place: (bool, u8),
    bytes: Range<usize>,
    due: Option<Millis>,
    expires: Option<Millis>,
}

/// What a queue that refuses publishes when full can still take.
struct Room {
    count: u64,
    bytes: u64,
    /// Messages that consumers will take at once never wait in the queue.
    appetite: Credit,
}

impl Room {
    fn take(&mut self, stored_len: usize, body_len: u64) -> bool {
        if self.appetite.is_open() {
            self.appetite.add(Credit { messages: -1, bytes: -(stored_len as i64) });
        } else if self.count > 0 && body_len <= self.bytes {
            (self.count, self.bytes) = (self.count - 1, self.bytes - body_len);
        } else {
            return false;
        }
        true
    }
}

impl Intake {
    pub fn on_submitted(&mut self, point: u64) {
        if self.drafted.count > 0 || !self.drafted.keys.is_empty() {
            self.proposals.push_back((point, std::mem::take(&mut self.drafted)));
        }
    }

    pub fn on_applied(&mut self, point: u64) {
        while let Some((_, taken)) = self.proposals.pop_front_if(|proposal| proposal.0 <= point) {
            (self.count, self.bytes) = (self.count - taken.count, self.bytes - taken.bytes);
            for key in &taken.keys {
                self.keys.remove(key);
            }
        }
    }

    fn room(&self, rules: &Rules, dispatcher: &Dispatcher) -> Room {
        let (ready, mut appetite) = (&dispatcher.ready, dispatcher.consumers.appetite());
        let (waiting, waiting_bytes) = (ready.ids().count() + self.count, ready.bytes().unwrap_or(0) + self.bytes);
        let eaten = waiting.min(appetite.messages as u64);
        appetite.add(Credit { messages: -(eaten as i64), bytes: -(waiting_bytes as i64) });
        let (count, bytes) = if appetite.is_open() { (0, 0) } else { (waiting - eaten, waiting_bytes) };
        Room {
            count: rules.max_length.unwrap_or(u64::MAX).saturating_sub(count + dispatcher.delayed().count()),
            bytes: rules.max_bytes.unwrap_or(u64::MAX).saturating_sub(bytes),
            appetite,
        }
    }

    pub fn shape(
        &mut self,
        stamp: Stamp,
        Publish { batch, answered_below, is_repeat, .. }: Publish,
        rules: &Rules,
        dispatcher: &Dispatcher,
        machine: &Machine,
        time: Millis,
    ) -> Append {
        let expiry = |ttl: Option<Millis>, from| ttl.map(|ttl| deadline(from, ttl, COARSEST_EXPIRY));
        let (parts, verdicts) =
            (SmallVec::new(), is_repeat.then(|| Box::new(Verdicts { is_repeat, ..Verdicts::default() })));
        let mut append =
            Append { stamp, answered_below, time, persistent: batch.persistent, parts, verdicts, bytes: batch.bytes };
        let count = match rules.stream {
            // A dead letter or a moved message may be the only copy, so it is kept even without a key.
            Some(stream) if stream.compacts && !batch.is_forwarded => {
                refuse_keyless(stream.key_source, batch.count, &mut append)
            }
            _ => batch.count,
        };
        if count == 0 {
            return append;
        }
        let has_deadlines = batch.has_deadlines && rules.stream.is_none();
        let reads_properties = has_deadlines || rules.max_priority > 0 || rules.deduplication.is_some();
        if !reads_properties && !rules.refuses_when_full() {
            let spans = smallvec![Span { count, due: None, expires: expiry(rules.message_ttl, time) }];
            append.parts.push(Part { lane: 0, len: append.bytes.len() as u32, is_overflow: false, spans });
            return append;
        }

        let mut room = rules.refuses_when_full().then(|| self.room(rules, dispatcher));
        let mut verdicts = Verdicts { is_repeat, ..Verdicts::default() };
        let (mut items, mut rest) = (Vec::with_capacity(batch.count as usize), &append.bytes[..]);
        for index in 0.. {
            let Some((message, following)) = Message::split(rest) else { break };
            let bytes = append.bytes.len() - rest.len()..append.bytes.len() - following.len();
            rest = following;
            let properties = reads_properties
                .then(|| Properties::decode(message.head.properties).ok())
                .flatten()
                .unwrap_or_default();
            let key = rules
                .deduplication
                .filter(|_| !batch.is_forwarded)
                .and_then(|_| key_of(&properties))
                .filter(|_| verdicts.accepted.is_none());
            if key.is_some_and(|key| self.keys.contains(&key) || machine.keys.contains(&key, time)) {
                verdicts.duplicates += 1;
                continue;
            }
            // A confirm can only cover the start of a batch, so all after the first refusal are refused too.
            let body_len = message.body.len() as u64;
            if verdicts.accepted.is_some() || room.as_mut().is_some_and(|room| !room.take(bytes.len(), body_len)) {
                verdicts.accepted.get_or_insert(index);
                match rules.overflow {
                    Overflow::RefuseAndDeadLetter => {
                        items.push(Item { place: (true, 0), bytes, due: None, expires: None })
                    }
                    _ => verdicts.refused += 1,
                }
                continue;
            }
            self.note_taken(body_len, key);
            verdicts.keys.extend(key);
            let lane = rules.max_priority - properties.priority.unwrap_or(0).min(rules.max_priority);
            let due = Envelope::delay_in(message.head.envelope).map(|delay| deadline(time, delay, COARSEST_DUE));
            let own_ttl = properties.expiration.and_then(|text| str::from_utf8(text).ok()?.parse().ok());
            let ttl = own_ttl.into_iter().chain(rules.message_ttl).min();
            items.push(Item { place: (false, lane), bytes, due, expires: expiry(ttl, due.unwrap_or(time)) });
        }
        if let Some(window) = rules.deduplication {
            (verdicts.keys_until, verdicts.most_keys) = (time.saturating_add(window.ttl), window.keys);
        }
        if verdicts.accepted.is_some() || verdicts.duplicates > 0 || !verdicts.keys.is_empty() {
            append.verdicts = Some(Box::new(verdicts));
        }
        arrange(items, batch.count, &mut append);
        append
    }

    fn note_taken(&mut self, bytes: u64, key: Option<Key>) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
        (self.drafted.count, self.drafted.bytes) = (self.drafted.count + 1, self.drafted.bytes + bytes);
        self.keys.extend(key);
        self.drafted.keys.extend(key);
    }
}

/// Cuts the batch off before its first record without a key, and returns how many are left. Publishers begin a new batch
/// where keys begin or end, so that none is refused for its neighbour's sake.
fn refuse_keyless(keys: KeySource, count: u32, append: &mut Append) -> u32 {
    let accepted = message::messages(&append.bytes).take_while(|it| keys.key_of(&it.head).is_some()).count() as u32;
    if accepted < count {
        append.bytes.truncate(message::skip(&append.bytes, 0, accepted.into(), usize::MAX).1);
        let verdicts = append.verdicts.get_or_insert_default();
        (verdicts.accepted, verdicts.keyless) = (Some(accepted), count - accepted);
    }
    accepted
}

fn key_of(properties: &Properties) -> Option<Key> {
    let value = properties.headers?.get(b"x-deduplication-header")?;
    let digest = match (value.as_string(), value.decode()) {
        (Some(text), _) => Sha256::digest(text),
        // Clients differ in the width that they give one number.
        (None, Ok(value)) => match value.as_integer() {
            Some(number) => Sha256::digest(number.to_string()),
            None => Sha256::digest(FieldTable::new().with("", value).to_raw()),
        },
        (None, Err(_)) => return None,
    };
    digest.first_chunk().copied()
}

/// Puts the messages of each lane together, and copies them only if that changes anything.
fn arrange(mut items: Vec<Item>, count: u32, append: &mut Append) {
    if items.len() < count as usize || !items.is_sorted_by_key(|item| item.place) {
        items.sort_by_key(|item| item.place);
        let mut bytes = Vec::with_capacity(items.iter().map(|item| item.bytes.len()).sum());
        items.iter().for_each(|item| bytes.extend_from_slice(&append.bytes[item.bytes.clone()]));
        append.bytes = bytes.into();
    }
    for part in items.chunk_by(|a, b| a.place == b.place) {
        let span = |same: &[Item]| Span { count: same.len() as u32, due: same[0].due, expires: same[0].expires };
        let spans = part.chunk_by(|a, b| (a.due, a.expires) == (b.due, b.expires)).map(span).collect();
        let ((is_overflow, lane), len) = (part[0].place, part.iter().map(|item| item.bytes.len() as u32).sum());
        append.parts.push(Part { lane, len, is_overflow, spans });
    }
}
