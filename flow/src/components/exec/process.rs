//! One run of a program. Nothing of its process group outlives it.

use std::cmp::Reverse;
use std::io;
use std::pin::pin;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leveret_os::process::{in_own_group, kill_group, signal_of};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::time::timeout;

use super::Exec;
use crate::component::{Headers, Size, Span};
use crate::document::HIDDEN;

const STDERR_BYTES: usize = 4 << 10;
const SIGKILL: i32 = 9;

pub struct Process {
    child: Child,
    group: Option<u32>,
}

pub struct Ending {
    /// `None` if it was killed for being over a limit.
    status: Option<ExitStatus>,
    stderr: Vec<u8>,
    pub fault: Option<String>,
}

impl Process {
    pub async fn start(mut command: Command) -> io::Result<Self> {
        in_own_group(&mut command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Starting waits for the program's file to be read.
        let starting = tokio::task::spawn_blocking(move || {
            let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
            Ok(Self { group: child.id(), child })
        });
        starting.await?
    }

    /// `read` takes standard output to its end, for which it has `grace` once the program has ended or been killed. If
    /// it fails, the program is killed.
    pub async fn run<F: Future<Output = Result<()>>>(
        mut self,
        input: &[u8],
        (limit, grace): (Option<Span>, Duration),
        read: impl FnOnce(ChildStdout) -> F,
    ) -> Ending {
        let (mut stderr, mut status) = (Vec::new(), None);
        let pipes = self.child.stdin.take().zip(self.child.stdout.take()).zip(self.child.stderr.take());
        let talk = async {
            let ((mut to, from), errors) = pipes.context("it started without its pipes")?;
            // A program need not read all of its input, and its status says whether that is a fault.
            let write = async move { Ok(to.write_all(input).await.ok()) };
            tokio::try_join!(write, read(from), keep_end(errors, &mut stderr)).map(drop)
        };
        let life = async {
            let mut talk = pin!(talk);
            let mut waiting = pin!(timeout(limit.map_or(Duration::MAX, |limit| limit.0), self.child.wait()));
            let (waited, has_talked) = tokio::select! {
                waited = &mut waiting => (waited, false),
                talked = &mut talk => {
                    talked?;
                    (waiting.await, true)
                }
            };
            status = waited.ok().transpose()?;
            kill(&mut self.group);
            if !has_talked {
                timeout(grace, talk).await.ok().context("a process that left its group keeps its output open")??;
            }
            status.with_context(|| format!("it took longer than {}", limit.unwrap_or_default()))
        };
        let fault = life.await.map_or_else(|error| Some(format!("the command was killed: {error:#}")), fault_of);
        Ending { status, stderr, fault }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        kill(&mut self.group);
    }
}

/// Only once, since its number may later be another's.
fn kill(group: &mut Option<u32>) {
    group.take().into_iter().for_each(kill_group);
}

impl Ending {
    pub fn headers(&self, exec: &Exec) -> Headers {
        let mut headers = Headers::default();
        match self.status.and_then(|status| status.code()) {
            Some(code) => headers.integer("exec_status", code.into()).remove("exec_signal"),
            None => {
                let signal = self.status.and_then(signal_of).unwrap_or(SIGKILL);
                headers.integer("exec_signal", signal.into()).remove("exec_status")
            }
        };
        let secrets = exec.secret_environment.values().map(|secret| secret.expose()).filter(|it| !it.is_empty());
        // One may be a part of another.
        let mut secrets = Vec::from_iter(secrets);
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let stderr = String::from_utf8_lossy(&self.stderr).into_owned();
        let stderr = secrets.iter().fold(stderr, |text, secret| text.replace(secret, HIDDEN));
        match stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES))..].trim_end() {
            "" => headers.remove("exec_stderr"),
            end => headers.text("exec_stderr", end),
        };
        headers
    }
}

fn fault_of(status: ExitStatus) -> Option<String> {
    match status.code() {
        Some(0) => None,
        Some(code) => Some(format!("the command ended with status {code}")),
        None => Some(format!("the command was ended by {status}")),
    }
}

/// More is kept than is shown, so that a secret at the edge is still whole when it is looked for.
async fn keep_end(mut pipe: ChildStderr, kept: &mut Vec<u8>) -> Result<()> {
    while pipe.read_buf(kept).await? > 0 {
        kept.drain(..kept.len().saturating_sub(4 * STDERR_BYTES));
    }
    Ok(())
}

pub async fn read_whole(stdout: ChildStdout, most: Size, output: &mut Vec<u8>) -> Result<()> {
    let length = stdout.take(most.0 + 1).read_to_end(output).await?;
    output.truncate(most.0 as usize);
    ensure!(length == output.len(), "it printed more than {most}");
    Ok(())
}

pub async fn discard(mut stdout: ChildStdout) -> Result<()> {
    tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await?;
    Ok(())
}
