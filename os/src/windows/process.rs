use std::io;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use sysinfo::{Pid, ProcessesToUpdate, System};
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

pub struct StopSignals(CtrlC, CtrlBreak);

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    pub async fn next(&mut self) {
        tokio::select! { _ = self.0.recv() => {}, _ = self.1.recv() => {} }
    }
}

pub fn open_file_limit() -> Option<u64> {
    None
}

pub fn raise_open_file_limit() {}

pub fn is_alive(id: u32) -> bool {
    let Ok(mut system) = System::new() else { return true };
    system.refresh_processes(ProcessesToUpdate::Some(&[Pid::from_u32(id)]), true);
    system.process(Pid::from_u32(id)).is_some()
}

/// What a program starts could not be ended with it.
pub fn check_program(_path: &Path) -> io::Result<()> {
    super::unsupported("running a program from a flow")
}

pub fn in_own_group(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

pub fn shown_as<'a>(command: &'a mut Command, _name: &str) -> &'a mut Command {
    command
}

/// [`check_program`] lets none begin.
pub fn kill_group(_leader: u32) {}

pub fn signal_of(_status: ExitStatus) -> Option<i32> {
    None
}
