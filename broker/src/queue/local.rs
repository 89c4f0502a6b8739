//! The log of a queue that lives on one node: commands take effect at once, and the journal follows.

use bytes::Bytes;
use leveret_storage::journal::{Ledger, LogId, Position};
use leveret_storage::{Malformed, Packed, Parcel};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::contents::Contents;
use super::lane::lane_of;
use super::machine::{Command, Machine};
use crate::id_set::{IdList, IdSet};

/// When delivery modes alternate this often within a backlog, transient messages are journaled too, to bound memory.
const MOST_TRANSIENT_RUNS: usize = 1024;

type Ids = SmallVec<[u64; 1]>;

#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    /// Transient messages use up ids without leaving a record, so each append says where its lanes' counters stood.
    Command { next_ids: Ids, command: Command },
    /// A clean stop of that boot, with a mark for each lane.
    Stopped { boot: u32, marks: Vec<u64> },
}

impl Packed for Record {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        if let Self::Command { command, .. } = self {
            command.blobs(visit);
        }
    }
}

pub struct LocalLog {
    id: LogId,
    is_durable: bool,
    /// The live messages that a restart drops.
    transient: IdSet,
    /// The newest record that a promise depends on.
    needed: Position,
}

fn next_ids(command: &Command, machine: &Machine) -> Ids {
    let Command::Append(append) = command else { return Ids::new() };
    append.parts.iter().map(|part| machine.lane(part.lane.into()).next_id).collect()
}

impl LocalLog {
    /// Replays the journal's `entries` into the contents of its base.
    pub fn open(
        id: LogId,
        is_durable: bool,
        (boot, era): (u32, u32),
        contents: &mut Contents,
        entries: Vec<Parcel>,
    ) -> Result<Self, Malformed> {
        // Neither outlives a restart, but a base may have caught them.
        (contents.machine.is_used, contents.machine.is_sealed) = (false, false);
        let mut clean_marks = Vec::new();
        for entry in entries {
            match Record::unpack(entry)? {
                Record::Command { next_ids, command } => {
                    next_ids.into_iter().for_each(|id| contents.machine.lane_mut(lane_of(id)).next_id = id);
                    contents.execute(command);
                }
                Record::Stopped { boot: stopped, marks } if stopped + 1 == boot => clean_marks = marks,
                Record::Stopped { .. } => {}
            }
        }
        let machine = &mut contents.machine;
        machine.mark_all();
        clean_marks.into_iter().for_each(|mark| machine.lane_mut(lane_of(mark)).mark = mark);
        // A client of another node may still hold an id that never reached our disk. Its ack must not hit a new message.
        machine.skip_ids(boot + era);
        contents.stores.collect_all(machine);
        Ok(Self { id, is_durable, transient: IdSet::default(), needed: Position::default() })
    }

    /// Returns the position that the journal must reach before these commands are answered.
    pub fn execute(&mut self, commands: Vec<Command>, contents: &mut Contents, ledger: &mut Ledger) -> Position {
        let mut promises = false;
        for command in commands {
            if !self.is_durable {
                contents.execute(command);
                continue;
            }
            let next_ids = next_ids(&command, &contents.machine);
            if self.outlives_restart(&command, ledger) {
                if !ledger.has_base(self.id) {
                    self.rebase(contents, ledger);
                }
                promises |= matches!(command, Command::Append(_));
                ledger.append(self.id, Record::Command { next_ids, command: command.clone() }.pack());
                contents.execute(command);
            } else {
                contents.execute(command);
                next_ids
                    .into_iter()
                    .for_each(|id| self.transient.insert(id..contents.machine.lane(lane_of(id)).next_id));
            }
        }
        if promises { self.sync(ledger) } else { self.needed }
    }

    fn outlives_restart(&mut self, command: &Command, ledger: &Ledger) -> bool {
        let has_lasting = |ids: &IdList| {
            ledger.has_base(self.id)
                && ids.ranges().map(|ids| self.transient.count_within(ids)).sum::<u64>() < ids.count()
        };
        match command {
            Command::Append(append) => {
                // A persistent message may be confirmed as the duplicate of one of these.
                let has_keys = append.verdicts.as_ref().is_some_and(|verdicts| !verdicts.keys.is_empty());
                !append.parts.is_empty()
                    && (append.persistent || has_keys || self.transient.run_count() >= MOST_TRANSIENT_RUNS)
            }
            Command::Remove(ids) | Command::Drop { ids, is_dead_letter: false, .. } => {
                let lasts = has_lasting(ids);
                self.transient.remove_all(ids);
                lasts
            }
            Command::Drop { ids, .. } | Command::Returned { ids, .. } => has_lasting(ids),
            Command::Unroutable(_) | Command::Stream(_) => ledger.has_base(self.id),
            // As in RabbitMQ, a restart alone does not trigger auto-delete. Deletion lasts through the metadata.
            Command::Mark(_) | Command::Use(_) | Command::Seal => false,
        }
    }

    pub fn sync(&mut self, ledger: &mut Ledger) -> Position {
        if ledger.has_base(self.id) {
            self.needed = ledger.sync_for(self.id);
        }
        self.needed
    }

    pub fn rebase(&mut self, contents: &mut Contents, ledger: &mut Ledger) {
        ledger.rebase(self.id, contents.save(None, &self.transient));
    }

    pub fn stop(&self, boot: u32, marks: Vec<u64>, ledger: &mut Ledger) {
        if ledger.has_base(self.id) {
            ledger.append(self.id, Record::Stopped { boot, marks }.pack());
        }
    }
}
