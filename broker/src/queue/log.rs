//! The only thing in which a local and a replicated queue differ: how a command becomes a fact.

use leveret_cluster::raft::{Group, Host, Roster};

use super::contents::Contents;
use super::local::LocalLog;
use super::machine::Command;

pub enum Log {
    Local(LocalLog),
    Raft(Box<Group>),
}

impl Log {
    pub fn group(&mut self) -> Option<&mut Group> {
        match self {
            Self::Local(_) => None,
            Self::Raft(group) => Some(group),
        }
    }

    pub fn is_replicated(&self) -> bool {
        matches!(self, Self::Raft(_))
    }

    pub fn takes_commands(&self) -> bool {
        match self {
            Self::Local(_) => true,
            Self::Raft(group) => group.takes_proposals(),
        }
    }

    /// Returns the point from which the commands, and all before them, are safe: see [`Self::safe_through`].
    pub fn submit(&mut self, commands: Vec<Command>, must_sync: bool, contents: &mut Contents, host: &mut Host) -> u64 {
        match self {
            Self::Local(log) => {
                let needed = log.execute(commands, contents, &mut host.ledger);
                if must_sync { log.sync(&mut host.ledger).0 } else { needed.0 }
            }
            Self::Raft(group) => {
                let point = match commands.is_empty() {
                    true => group.last_index(),
                    false => {
                        let entries = commands.into_iter().map(Command::into_entry).collect();
                        group.propose(entries).expect("the log takes commands")
                    }
                };
                group.advance(contents, host);
                point
            }
        }
    }

    pub fn safe_through(&self, host: &Host) -> u64 {
        match self {
            Self::Local(_) => host.ledger.synced().0,
            Self::Raft(group) => group.applied(),
        }
    }

    /// A local queue applies each command as it is submitted.
    pub fn applied_through(&self) -> u64 {
        match self {
            Self::Local(_) => u64::MAX,
            Self::Raft(group) => group.applied(),
        }
    }

    pub fn roster(&self, host: &Host) -> Roster {
        match self {
            Self::Local(_) => {
                let me = || vec![host.node];
                Roster { members: me(), online: me(), in_step: me(), lag: Vec::new() }
            }
            Self::Raft(group) => group.roster(host),
        }
    }
}
