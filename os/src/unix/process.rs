//! This process, and others.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::fs::{Access, access};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit, test_kill_process};
use tokio::signal::unix::{self, SignalKind, signal};

/// What macOS grants when the hard limit reads "unlimited".
const MODEST_FILE_LIMIT: u64 = 10_240;

/// SIGTERM and Ctrl-C, caught from the moment this is made.
pub struct StopSignals(unix::Signal, unix::Signal);

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    pub async fn next(&mut self) {
        tokio::select! { _ = self.0.recv() => {}, _ = self.1.recv() => {} }
    }
}

pub fn open_file_limit() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

/// Each connection takes a descriptor, and the usual soft limit is 1,024.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let raise_to = |current| setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    if raise_to(limit.maximum).is_err() && limit.current.is_some_and(|current| current < MODEST_FILE_LIMIT) {
        raise_to(Some(MODEST_FILE_LIMIT)).ok();
    }
}

fn pid_of(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

pub fn is_alive(id: u32) -> bool {
    // A process that has ended takes signals until its parent has collected it.
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    pid_of(id).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH)) && !status.contains("\nState:\tZ")
}

/// Whether it can be run, in a group that [`kill_group`] ends.
pub fn check_program(path: &Path) -> io::Result<()> {
    Ok(access(path, Access::EXEC_OK)?)
}

/// There a Ctrl-C for this process does not interrupt it.
pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// The name that lists of processes show.
pub fn shown_as<'a>(command: &'a mut Command, name: &str) -> &'a mut Command {
    command.arg0(name)
}

/// It may have ended already.
pub fn kill_group(leader: u32) {
    pid_of(leader).map(|group| kill_process_group(group, Signal::KILL));
}

pub fn signal_of(status: ExitStatus) -> Option<i32> {
    status.signal()
}
