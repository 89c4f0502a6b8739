//! The log of a queue that lives on one node: commands take effect at once, and the journal follows.

use bytes::Bytes;
use leveret_storage::journal::{Ledger, LogId, Position};
use leveret_storage::{Malformed, Packed, Parcel};
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::machine::Command;
use crate::id_set::IdSet;

/// When delivery modes alternate this often within a backlog, transient messages are journaled too, to bound memory.
const MOST_TRANSIENT_RUNS: usize = 1024;

#[derive(Serialize, Deserialize)]
enum Record {
    /// Transient messages use up ids without leaving a record, so each record says where the counter stood.
    Command { next_id: u64, command: Command },
    /// A clean stop of that boot, with no id from `seen_below` on delivered.
    Stopped { boot: u32, seen_below: u64 },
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

impl LocalLog {
    /// Replays the journal's `entries` into the contents of its base.
    pub fn open(
        id: LogId,
        is_durable: bool,
        boot: u32,
        contents: &mut Contents,
        entries: Vec<Parcel>,
    ) -> Result<Self, Malformed> {
        // Neither outlives a restart, but a base may have caught them.
        (contents.machine.is_used, contents.machine.is_sealed) = (false, false);
        let mut mark = u64::MAX;
        for entry in entries {
            match Record::unpack(entry)? {
                Record::Command { next_id, command } => {
                    contents.machine.next_id = next_id;
                    contents.execute(command);
                }
                Record::Stopped { boot: stopped, seen_below } if stopped + 1 == boot => mark = seen_below,
                Record::Stopped { .. } => {}
            }
        }
        let machine = &mut contents.machine;
        machine.mark = mark;
        // A client of another node may still hold an id that never reached our disk. Its ack must not hit a new message.
        machine.next_id = (machine.next_id + (1 << 32)).max(u64::from(boot) << 40);
        contents.store.collect(0..u64::MAX, machine);
        Ok(Self { id, is_durable, transient: IdSet::default(), needed: Position::default() })
    }

    /// Returns the position that the journal must reach before these commands are answered.
    pub fn execute(&mut self, commands: Vec<Command>, contents: &mut Contents, ledger: &mut Ledger) -> Position {
        let mut promises = false;
        for command in commands {
            let next_id = contents.machine.next_id;
            let is_journaled = self.is_durable && self.outlives_restart(&command, ledger);
            if is_journaled {
                if !ledger.has_base(self.id) {
                    self.rebase(contents, ledger);
                }
                promises |= matches!(command, Command::Append { .. });
                ledger.append(self.id, Record::Command { next_id, command: command.clone() }.pack());
            }
            contents.execute(command);
            if self.is_durable && !is_journaled {
                self.transient.insert(next_id..contents.machine.next_id);
            }
        }
        if promises { self.sync(ledger) } else { self.needed }
    }

    fn outlives_restart(&mut self, command: &Command, ledger: &Ledger) -> bool {
        match command {
            Command::Append { batch, .. } => batch.persistent || self.transient.run_count() >= MOST_TRANSIENT_RUNS,
            Command::Remove(ids) => {
                let before = self.transient.count();
                self.transient.remove_all(ids);
                before - self.transient.count() < ids.count() && ledger.has_base(self.id)
            }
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

    pub fn stop(&self, boot: u32, seen_below: u64, ledger: &mut Ledger) {
        if ledger.has_base(self.id) {
            ledger.append(self.id, Record::Stopped { boot, seen_below }.pack());
        }
    }
}
