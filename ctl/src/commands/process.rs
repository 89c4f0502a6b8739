//! Waiting for a node's process to start, and ending it. The node need not be running.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use clap::{Args, Subcommand};
use hyper::Method;
use leveret_cluster::{ConnectError, connect_control};
use leveret_os::process::is_alive;

use super::Context;
use super::health::{NOT_SERVING, is_serving};
use super::waiting::wait_until;
use crate::Target;
use crate::client::Client;
use crate::failure::{Exit, Failure};
use crate::output::Output;

/// As in `rabbitmqctl`.
const DEFAULT_WAIT: Duration = Duration::from_secs(10);

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Wait until a node that is just being started serves
    Wait(Wait),
    /// Stop the node cleanly, and wait until its process has ended
    #[command(visible_alias = "shutdown")]
    Stop(Stop),
}

impl Command {
    pub async fn run(self, target: &Target, output: &Output) -> Result<(), Failure> {
        match self {
            Self::Wait(process) => wait(target, output, process).await?,
            Self::Stop(how) => stop(target, output, how).await?,
        }
        Ok(output.confirm(&target.node())?)
    }
}

#[derive(Args)]
#[group(multiple = false)]
pub struct Wait {
    /// Wait for this file too, and fail as soon as the process that it names has ended
    pid_file: Option<PathBuf>,
    /// Fail as soon as this process has ended
    #[arg(short = 'P', long, value_parser = parse_pid)]
    pid: Option<u32>,
}

#[derive(Args)]
pub struct Stop {
    /// Also wait for the end of the process that this file names
    pid_file: Option<PathBuf>,
    /// Succeed if the node is not running
    #[arg(long)]
    idempotent: bool,
    /// Return once all is on disk, without waiting for the process
    #[arg(long, overrides_with = "wait")]
    no_wait: bool,
    #[arg(long, hide = true)]
    wait: bool,
}

async fn wait(target: &Target, output: &Output, Wait { pid_file, pid }: Wait) -> Result<(), Failure> {
    let (node, limit) = (target.node(), target.timeout().unwrap_or(DEFAULT_WAIT));
    output.banner(&format!("Waiting for node '{node}' to start"))?;
    let mut obstacle = "it does not answer".to_owned();
    let has_started = async || {
        let found = obstacle_to_serving(&node, pid_file.as_deref(), pid).await?;
        Ok(found.map(|found| obstacle = found).is_none())
    };
    if !wait_until(output, limit, has_started).await? {
        let text = format!("operation wait on node {node} timed out after {} seconds: {obstacle}", limit.as_secs());
        return Err(Failure::new(Exit::TimedOut, text));
    }
    Ok(output.banner(&format!("Node '{node}' is running"))?)
}

/// `None` if the node serves, and a failure where waiting will not help.
async fn obstacle_to_serving(node: &str, pid_file: Option<&Path>, pid: Option<u32>) -> Result<Option<String>, Failure> {
    let pid = match pid_file.map(read_pid).transpose() {
        Ok(written) => written.or(pid),
        Err(unwritten) => return Ok(Some(format!("{}; does the node have it as its --pid-file?", unwritten.text()))),
    };
    if let Some(pid) = pid.filter(|pid| !is_alive(*pid)) {
        return Err(Failure::new(Exit::Unavailable, format!("process {pid} is not running; see the node's log")));
    }
    match connect_control(node).await {
        Ok(_) if is_serving(&mut Client::connect(node, None).await?).await? => Ok(None),
        Ok(_) => Ok(Some(NOT_SERVING.to_owned())),
        Err(error @ (ConnectError::WrongCookie { .. } | ConnectError::BadName(_))) => {
            Err(Failure::new(Exit::Unavailable, error))
        }
        Err(error) => Ok(Some(error.to_string())),
    }
}

async fn stop(target: &Target, output: &Output, how: Stop) -> Result<(), Failure> {
    let node = target.node();
    // A node that is silent fails in the next step.
    let limit = target.timeout().unwrap_or(DEFAULT_WAIT);
    if how.idempotent && tokio::time::timeout(limit, is_absent(&node)).await.unwrap_or(false) {
        return Ok(output.banner(&format!("Node {node} is no longer running"))?);
    }
    let mut context = Context::connect(target, output).await?;
    let pid = how.pid_file.as_deref().map(read_pid).transpose()?;
    output.banner(&format!("Stopping and halting node {} ...", context.client.node))?;
    context.client.be_patient();
    let spinner = output.spinner("Stopping");
    context.client.send(Method::POST, &["control", "stop"], None).await?;
    drop(spinner);
    if how.no_wait {
        return Ok(());
    }
    let text = format!("timed out: {node} has saved all and stopped serving, but its process has not ended");
    let has_ended = async || Ok(is_absent(&node).await && !pid.is_some_and(is_alive));
    wait_until(output, context.patience(), has_ended).await?.then_some(()).ok_or(Failure::new(Exit::TimedOut, text))
}

/// A node that is silent, or has another cookie, may well be running.
async fn is_absent(node: &str) -> bool {
    match connect_control(node).await {
        Err(ConnectError::NotRunning { .. } | ConnectError::Unknown { .. } | ConnectError::OtherNode { .. }) => true,
        Err(ConnectError::Unreachable { error, .. }) => error.kind() == io::ErrorKind::ConnectionRefused,
        _ => false,
    }
}

fn parse_pid(text: &str) -> Result<u32, String> {
    text.trim().parse().ok().filter(|number| *number > 0).ok_or_else(|| "this is not a process id".to_owned())
}

fn read_pid(file: &Path) -> Result<u32, Failure> {
    let pid = fs::read_to_string(file).map_err(|error| error.to_string()).and_then(|text| parse_pid(&text));
    pid.map_err(|error| Failure::new(Exit::BadData, format!("{}: {error}", file.display())))
}
