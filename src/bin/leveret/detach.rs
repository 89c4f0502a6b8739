//! `leveret --detach`: the same command again, in a session of its own.
//!
//! The child shares the caller's stderr while it starts, so that its warnings and errors are seen. Then it writes one
//! line to its stdout, a pipe, and lets go of both.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;

pub fn start_in_background() -> anyhow::Result<ExitCode> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).arg("--is-detached").stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot start the node's process")?;
    let mut line = String::new();
    BufReader::new(child.stdout.take().context("the node started without its pipe")?).read_line(&mut line)?;
    if !line.is_empty() {
        io::stdout().write_all(line.as_bytes()).ok();
        return Ok(ExitCode::SUCCESS);
    }
    match child.wait()? {
        // It has said why.
        status if status.code() == Some(1) => Ok(ExitCode::FAILURE),
        status => anyhow::bail!("the node ended before it served ({status})"),
    }
}
