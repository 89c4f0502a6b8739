//! A stream's readers as its leader knows them: where each begins, whose turn it is in a group, and their positions.
//!
//! The records do not pass through here. A reader that has been given its start asks a replica for them.

use std::collections::BTreeMap;

use leveret_cluster::raft::Millis;

use super::agenda::Agenda;
use super::{Queue, Session};
use crate::engine::api::QueueError;
use crate::ids::{ConsumerId, NodeId, QueueId};
use crate::meta::Name;
use crate::queue::machine::{Command, Machine, StreamCommand};
use crate::queue::note::{Join, ReaderAnswer, ReaderAsk};
use crate::stream::{MOST_POSITIONS, Start};

/// How long a position waits for a publish with which to share a sync.
const POSITION_PATIENCE: Millis = 5;

type Key = (NodeId, ConsumerId);

#[derive(Clone, Copy, PartialEq)]
enum State {
    New,
    Standby,
    Active,
    /// It was cut off, and another of its group has read further since.
    Overtaken,
    Yielding,
}

struct Reader {
    session: Session,
    join: Join,
    state: State,
}

pub struct Readers {
    all: BTreeMap<Key, Reader>,
    /// The machine's, with those that are not yet in the log.
    positions: BTreeMap<Name, u64>,
    is_settled: bool,
}

impl Readers {
    pub fn new(machine: &Machine) -> Self {
        let positions = machine.stream.as_ref().map(|outline| outline.positions.clone()).unwrap_or_default();
        Self { all: BTreeMap::new(), positions, is_settled: true }
    }

    pub fn count(&self) -> usize {
        self.all.values().filter(|reader| reader.join.is_consumer).count()
    }

    pub fn count_named(&self, name: &str) -> u32 {
        self.all.values().filter(|reader| reader.join.name.as_deref() == Some(name)).count() as u32
    }

    pub fn drop_node(&mut self, node: NodeId) {
        self.all.retain(|(other, _), _| *other != node);
        self.is_settled = false;
    }

    pub fn on_ask(&mut self, session: Session, reader: ConsumerId, ask: ReaderAsk, agenda: &mut Agenda, now: Millis) {
        let key = (session.node, reader);
        self.is_settled &= matches!(ask, ReaderAsk::Reached(_));
        match ask {
            ReaderAsk::Join(join) => {
                let state = if join.is_reading { State::Active } else { State::New };
                self.all.insert(key, Reader { session, join: *join, state });
            }
            ReaderAsk::Reached(offset) => {
                let Some(Reader { join: Join { name: Some(name), is_grouped, .. }, state, .. }) =
                    self.all.get_mut(&key)
                else {
                    return;
                };
                // Of two readers with one name, each has had all that is behind it.
                match self.positions.get(name) {
                    Some(&stored) if stored > offset && *is_grouped && *state == State::Active => {
                        (*state, self.is_settled) = (State::Overtaken, false);
                    }
                    Some(&stored) if stored >= offset => {}
                    _ => {
                        let name = name.clone();
                        self.store(name, Some(offset), agenda, now + POSITION_PATIENCE).ok();
                    }
                }
            }
            ReaderAsk::Yielded => self.all.get_mut(&key).into_iter().for_each(|it| it.state = State::Standby),
            ReaderAsk::Leave => drop(self.all.remove(&key)),
        }
    }

    pub fn reset(&mut self, name: Name, offset: Option<u64>, agenda: &mut Agenda) -> Result<(), QueueError> {
        if self.count_named(&name) > 0 { Err(QueueError::NameInUse) } else { self.store(name, offset, agenda, 0) }
    }

    fn store(&mut self, name: Name, offset: Option<u64>, agenda: &mut Agenda, due: Millis) -> Result<(), QueueError> {
        match offset {
            Some(_) if self.positions.len() >= MOST_POSITIONS && !self.positions.contains_key(&name) => {
                return Err(QueueError::TooManyNames);
            }
            Some(offset) => self.positions.insert(name.clone(), offset),
            None => self.positions.remove(&name),
        };
        agenda.add(Command::Stream(StreamCommand::Position { name, offset }), due);
        Ok(())
    }

    /// Starts and stops readers. Returns what to tell them.
    pub fn run(
        &mut self,
        id: QueueId,
        agenda: &mut Agenda,
        queue: &mut Queue,
    ) -> Vec<(Session, ConsumerId, ReaderAnswer)> {
        let mut answers = Vec::new();
        if std::mem::replace(&mut self.is_settled, true) {
            return answers;
        }
        for (key, is_wanted, may_start) in self.turns(id) {
            let Some(reader) = self.all.get(&key) else { continue };
            let (state, answer) = match reader.state {
                State::New | State::Standby if may_start => {
                    let join = reader.join.clone();
                    match self.start_of(id, &join, agenda, queue) {
                        None => {
                            self.is_settled = false;
                            continue;
                        }
                        Some(Ok(offset)) => {
                            (State::Active, ReaderAnswer::Start { offset, end: queue.contents.machine.next_offset() })
                        }
                        Some(Err(error)) => (State::Standby, ReaderAnswer::Refused(error)),
                    }
                }
                State::New => (State::Standby, ReaderAnswer::Standby),
                State::Active if !is_wanted => (State::Yielding, ReaderAnswer::Yield),
                State::Overtaken => (State::Yielding, ReaderAnswer::Yield),
                _ => continue,
            };
            if let Some(reader) = self.all.get_mut(&key) {
                reader.state = state;
                answers.push((reader.session, key.1, answer));
            }
        }
        answers
    }

    /// For each reader, whether it should be reading, and whether nobody is in its way.
    fn turns(&self, id: QueueId) -> Vec<(Key, bool, bool)> {
        let (mut turns, mut groups) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (&key, reader) in &self.all {
            match reader.join.name.as_ref().filter(|_| reader.join.is_grouped) {
                Some(name) => groups.entry(name).or_default().push((key, reader.state)),
                None => turns.push((key, true, true)),
            }
        }
        for members in groups.into_values() {
            // A super stream's partitions have consecutive ids and the same members, who so get even shares.
            let chosen = members[(id.0 % members.len() as u64) as usize].0;
            let is_free = members.iter().all(|(_, state)| matches!(state, State::New | State::Standby));
            turns.extend(members.into_iter().map(|(key, _)| (key, key == chosen, key == chosen && is_free)));
        }
        turns
    }

    /// `None` while the disk is being asked.
    fn start_of(
        &mut self,
        id: QueueId,
        join: &Join,
        agenda: &mut Agenda,
        queue: &mut Queue,
    ) -> Option<Result<u64, QueueError>> {
        if let Some(&stored) = join.name.as_ref().and_then(|name| self.positions.get(name)) {
            return Some(Ok(stored));
        }
        let machine = &queue.contents.machine;
        let offset = match join.start {
            Start::First => 0,
            Start::Last => machine.stream.as_ref().map_or(0, |outline| outline.last_batch),
            Start::Next => machine.next_offset(),
            Start::Offset(offset) => offset,
            Start::Time(time) => queue.contents.stores.of(0).seek(id, time, queue.context)?.min(machine.next_offset()),
        };
        let offset = offset.max(machine.first_offset());
        // At once, or whoever follows a reader that began at `next` and failed would skip what came in between.
        Some(join.name.clone().map_or(Ok(()), |name| self.store(name, Some(offset), agenda, 0)).map(|()| offset))
    }
}
