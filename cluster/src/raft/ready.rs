//! The one place where storing, sending and applying are put in order.

use leveret_storage::Packed;
use leveret_storage::journal::Position;
use raft::eraftpb::{self, Entry, EntryType, MessageType};

use super::stored::Progress;
use super::wire::Entries;
use super::{Command, Group, Host, Machine, Message, SavedGroup};
use crate::ReplicaId;

/// What is kept of the log for a follower that is down. It will catch up by snapshot, which sends only what it lacks.
const KEPT_FOR_THE_ABSENT: usize = 64 << 10;

/// A round of Raft's output that waits for the journal.
pub(super) struct Unsynced {
    needs: Position,
    round: u64,
    messages: Vec<eraftpb::Message>,
}

impl Group {
    pub fn advance(&mut self, machine: &mut impl Machine, host: &mut Host) {
        host.has_forgotten |= self.has_forgotten;
        self.release_synced(host);
        self.post_if_due(host);
        self.keep_pace(host);
        loop {
            self.hold_election(host);
            if self.node.has_ready() {
                self.handle_ready(machine, host);
                self.release_synced(host);
            } else if self.needs_base {
                self.rebase(machine, host);
            } else {
                break;
            }
        }
        self.compact(host);
        self.pace.schedule(host.now);
    }

    fn release_synced(&mut self, host: &mut Host) {
        let synced = host.ledger.synced();
        while let Some(done) = self.unsynced.pop_front_if(|waiting| waiting.needs <= synced) {
            self.node.on_persist_ready(done.round);
            self.send(done.messages, host);
        }
        // A snapshot is applied at once, but Raft must not hear so before it is stored.
        if self.applied() <= self.node.raft.raft_log.persisted {
            self.node.advance_apply_to(self.applied());
        }
    }

    fn handle_ready(&mut self, machine: &mut impl Machine, host: &mut Host) {
        let mut ready = self.node.ready();
        let (entries, committed) = (ready.take_entries(), ready.take_committed_entries());
        let changes_members = committed.iter().any(|entry| entry.entry_type == EntryType::EntryConfChange);
        host.elections_won += u64::from(ready.ss().is_some_and(|state| state.raft_state == raft::StateRole::Leader));
        let log = self.node.mut_store();

        let mut changes_vote = false;
        if let Some(state) = ready.hs() {
            changes_vote = (state.term, state.vote) != (log.hard_state.term, log.hard_state.vote);
            log.hard_state = state.clone();
        }
        let has_snapshot = !ready.snapshot().is_empty();
        if has_snapshot {
            let at = ready.snapshot().get_metadata();
            log.restart_at(at.index, at.term, at.get_conf_state().clone());
            machine.restore(&ready.snapshot().data);
        }
        for entry in &entries {
            assert!(log.append(entry.clone()), "Raft's entries continue its log");
        }

        let has_lasting_entries = entries.last().is_some_and(|last| last.index > self.volatile_through);
        // A replica that forgot a committed removal would wait for the vote of one that has been deleted.
        let must_sync = has_snapshot || changes_vote || has_lasting_entries || changes_members;
        if has_snapshot || self.needs_base {
            self.rebase(machine, host);
        } else if must_sync || !entries.is_empty() || (self.is_prompt && ready.hs().is_some()) {
            let progress = Progress::new(&log.hard_state, Entries::new(entries.into_iter()));
            host.ledger.append(self.id, progress.pack());
        }
        if must_sync {
            self.needed = host.ledger.sync_for(self.id);
        }
        if changes_vote {
            self.vote_needed = self.needed;
        }
        if changes_members {
            self.members_needed = self.needed;
        }

        // A leader sends while it syncs, but not before its own term is safe: it must never lead one term twice.
        let (mut held, prompt) = (ready.take_persisted_messages(), ready.take_messages());
        if self.vote_needed <= host.ledger.synced() {
            self.send(prompt, host);
        } else {
            held.extend(prompt);
        }
        self.unsynced.push_back(Unsynced { needs: self.needed, round: ready.number(), messages: held });
        self.node.advance_append_async(ready);

        committed.into_iter().for_each(|entry| self.apply(entry, machine));
    }

    fn apply(&mut self, entry: Entry, machine: &mut impl Machine) {
        self.node.mut_store().mark_applied(&entry);
        if entry.entry_type == EntryType::EntryConfChange {
            self.apply_change(leveret_storage::decode(&entry.context).expect("a leader wrote the step"));
        } else if let Some(command) = Command::of(entry) {
            machine.apply(command);
        }
    }

    /// Writes a base record. It holds no more than the journal already has or has been handed.
    pub fn rebase(&mut self, machine: &mut impl Machine, host: &mut Host) {
        self.needs_base = false;
        host.ledger.rebase(self.id, machine.base(self.saved()));
    }

    pub fn saved(&self) -> SavedGroup {
        SavedGroup::new(self.replica(), self.node.store())
    }

    fn send(&mut self, messages: Vec<eraftpb::Message>, host: &mut Host) {
        let (compacted, sleep) = (self.node.store().start(), self.leads() && self.pace.is_asleep());
        for message in messages {
            if !host.reaches(ReplicaId(message.to).node()) {
                continue;
            }
            if message.msg_type == MessageType::MsgSnapshot {
                self.lagging.push(ReplicaId(message.to));
            } else {
                let sleep = sleep && message.msg_type == MessageType::MsgHeartbeat;
                Message::new(message, compacted, sleep).into_iter().for_each(|message| self.post(message, host));
            }
        }
    }

    fn compact(&mut self, host: &Host) {
        let (mut all_have, mut reachable_have) = (self.leader_compacted, self.leader_compacted);
        if self.leads() {
            (all_have, reachable_have) = (u64::MAX, u64::MAX);
            for (replica, progress) in self.followers() {
                all_have = all_have.min(progress.matched);
                if host.reaches(replica.node()) {
                    reachable_have = reachable_have.min(progress.matched);
                }
            }
        }
        let log = self.node.mut_store();
        log.compact(all_have, 0);
        log.compact(reachable_have, KEPT_FOR_THE_ABSENT);
        log.compact(u64::MAX, host.retention);
    }
}
