//! `leveret --nodes N`: a cluster of child processes on one machine.
//!
//! A child writes one line to its stdout once it is a member and another once it serves, and stops when its stdin
//! closes. So no child outlives the parent, however that ends.

use std::io::{self, Write};
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use leveret_broker::Error;
use leveret_broker::node::{Node, Port, Settings};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::task::JoinSet;
use tracing::{Level, warn};

use crate::options::Options;
use crate::process::StopSignals;

const FOUNDER: &str = "node1";

/// A child's part in the cluster.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Member {
    Founder,
    Joiner,
}

impl Member {
    pub async fn start(self, node: &Node) -> Result<(), Error> {
        if self == Self::Joiner && !node.has_joined() {
            node.join_cluster(FOUNDER, false).await?;
        }
        say("member\n");
        node.start().await?;
        say("serving\n");
        Ok(())
    }
}

pub async fn until_parent_lets_go() {
    tokio::task::spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await.ok();
}

struct Child {
    settings: Settings,
    pid: u32,
    progress: Lines<BufReader<ChildStdout>>,
    _leash: ChildStdin,
}

pub async fn run(options: Options, count: u16, log_level: Level) -> anyhow::Result<()> {
    ensure!(options.node.is_none(), "--nodes names its nodes node1 to node{count}, so it takes no node name");
    let mut signals = StopSignals::catch()?;
    let (mut children, mut exits) = (Vec::new(), JoinSet::new());
    let lifetime = async {
        let mut table = String::new();
        // One after the other, so that they get their ids in the order of their names.
        for index in 0..count {
            let mut child = spawn(settings_of(&options, index)?, log_level, &mut exits)?;
            let joined = child.next_step().await;
            children.push(child);
            joined?;
        }
        for child in &mut children {
            child.next_step().await?;
            let (amqp, http) = (child.settings.address(Port::Amqp), child.settings.address(Port::Http));
            table += &format!("{}  amqp://{amqp}  http://{http}  pid {}\n", child.settings.node, child.pid);
        }
        say(&format!("{table}The cluster is up. Try `leveretctl -n {FOUNDER} cluster_status`. Ctrl-C stops it.\n"));
        while let Some(exit) = exits.join_next().await {
            warn!("{}", exit?);
        }
        bail!("every node has ended")
    };
    let outcome = tokio::select! {
        // Ctrl-C reaches the children too, and their ending is then no failure.
        biased;
        () = signals.next() => Ok(()),
        outcome = lifetime => outcome,
    };
    drop(children);
    exits.join_all().await;
    outcome
}

fn settings_of(options: &Options, index: u16) -> anyhow::Result<Settings> {
    let name = format!("node{}", index + 1);
    let data_dir = options.data_dir.as_ref().map(|dir| dir.join(&name));
    let mut settings = Options { node: Some(name.parse()?), data_dir, ..options.clone() }.settings()?;
    for port in [&mut settings.amqp_port, &mut settings.http_port, &mut settings.cluster_port] {
        *port = port.checked_add(index).with_context(|| format!("{name} would need a port above 65535"))?;
    }
    Ok(settings)
}

/// Adds to `exits` a task that relays the child's log, and then tells how it ended.
fn spawn(settings: Settings, log_level: Level, exits: &mut JoinSet<String>) -> anyhow::Result<Child> {
    let name = settings.node.to_string();
    let mut command = Command::new(std::env::current_exe()?);
    for (flag, value) in [
        ("--trial-member", if name == FOUNDER { "founder" } else { "joiner" }.to_owned()),
        ("--node", name.clone()),
        ("--bind", settings.bind.to_string()),
        ("--port", settings.amqp_port.to_string()),
        ("--http-port", settings.http_port.to_string()),
        ("--cluster-port", settings.cluster_port.to_string()),
        ("--log-level", log_level.to_string()),
    ] {
        command.args([flag, &value]);
    }
    command.arg("--data-dir").arg(&settings.data_dir).env_remove("LEVERET_NODES").env_remove("LEVERET_CONFIG");
    command.args(settings.advertise.iter().flat_map(|host| ["--advertise", host]));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

    let mut process = command.spawn().with_context(|| format!("cannot start {name}"))?;
    let (Some(pid), Some(stdin), Some(stdout), Some(log)) =
        (process.id(), process.stdin.take(), process.stdout.take(), process.stderr.take())
    else {
        bail!("{name} started without its pipes");
    };
    let restart = format!("leveret --node {name} --port {}", settings.amqp_port);
    exits.spawn(async move {
        relay(&name, log).await;
        let how = process.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        format!("{name} has ended ({how}); `{restart}`, with the same other settings, brings it back")
    });
    Ok(Child { settings, pid, progress: BufReader::new(stdout).lines(), _leash: stdin })
}

impl Child {
    async fn next_step(&mut self) -> anyhow::Result<()> {
        self.progress.next_line().await?.map(drop).with_context(|| format!("{} could not start", self.settings.node))
    }
}

async fn relay(name: &str, log: impl AsyncRead + Unpin) {
    let mut lines = BufReader::new(log).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        io::stderr().write_all(&[name.as_bytes(), b" | ", &line, b"\n"].concat()).ok();
    }
}

/// Unlike `print!`, it does not panic when nobody reads.
fn say(text: &str) {
    io::stdout().write_all(text.as_bytes()).ok();
}
