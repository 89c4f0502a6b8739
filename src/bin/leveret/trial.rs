//! `leveret --nodes N`: a cluster of child processes on one machine.
//!
//! A child writes one line to its stdout once it is a member and another once it serves, and stops when its stdin
//! closes. So no child outlives the parent, however that ends.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, bail};
use clap::ValueEnum;
use leveret_broker::Error;
use leveret_broker::node::{Node, Service};
use leveret_os::process::StopSignals;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::task::JoinSet;
use tracing::warn;

use crate::config::Config;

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

/// What sets a child apart. All its other settings are the parent's.
struct Place {
    name: String,
    amqp: SocketAddr,
    http: SocketAddr,
    cluster_port: u16,
    data_dir: Option<PathBuf>,
}

struct Child {
    place: Place,
    pid: u32,
    progress: Lines<BufReader<ChildStdout>>,
    _leash: ChildStdin,
}

pub async fn run(config: &Config, count: u16) -> anyhow::Result<()> {
    let mut signals = StopSignals::catch()?;
    let (mut children, mut exits) = (Vec::new(), JoinSet::new());
    let lifetime = async {
        let mut table = String::new();
        // One after the other, so that they get their ids in the order of their names.
        for index in 0..count {
            let mut child = spawn(place_of(config, index)?, &mut exits)?;
            let joined = child.next_step().await;
            children.push(child);
            joined?;
        }
        for child in &mut children {
            child.next_step().await?;
            let Place { name, amqp, http, .. } = &child.place;
            table += &format!("{name}  amqp://{amqp}  http://{http}  pid {}\n", child.pid);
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

fn place_of(Config { settings, has_data_dir, .. }: &Config, index: u16) -> anyhow::Result<Place> {
    let name = format!("node{}", index + 1);
    let shifted = |address: SocketAddr| {
        let port = address.port().checked_add(index).with_context(|| format!("{name} would need a port above 65535"));
        port.map(|port| SocketAddr::new(address.ip(), port))
    };
    let first = |service| shifted(settings.ports_of(service).next().context("a port is missing")?.address);
    Ok(Place {
        amqp: first(Service::Amqp)?,
        http: first(Service::Http)?,
        cluster_port: shifted(settings.cluster_address)?.port(),
        data_dir: has_data_dir.then(|| settings.data_dir.join(&name)),
        name,
    })
}

/// Adds to `exits` a task that relays the child's log, and then tells how it ended.
fn spawn(place: Place, exits: &mut JoinSet<String>) -> anyhow::Result<Child> {
    let name = place.name.clone();
    let mut command = Command::new(std::env::current_exe()?);
    // A flag that is given again replaces the first.
    command.args(std::env::args_os().skip(1));
    for (flag, value) in [
        ("--trial-member", if name == FOUNDER { "founder" } else { "joiner" }.to_owned()),
        ("--node", name.clone()),
        ("--port", place.amqp.port().to_string()),
        ("--http-port", place.http.port().to_string()),
        ("--cluster-port", place.cluster_port.to_string()),
    ] {
        command.args([flag, &value]);
    }
    if let Some(data_dir) = &place.data_dir {
        command.arg("--data-dir").arg(data_dir);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

    let mut process = command.spawn().with_context(|| format!("cannot start {name}"))?;
    let (Some(pid), Some(stdin), Some(stdout), Some(log)) =
        (process.id(), process.stdin.take(), process.stdout.take(), process.stderr.take())
    else {
        bail!("{name} started without its pipes");
    };
    let restart = format!("leveret --node {name} --port {}", place.amqp.port());
    exits.spawn(async move {
        relay(&name, log).await;
        let how = process.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        format!("{name} has ended ({how}); `{restart}`, with the same other settings, brings it back")
    });
    Ok(Child { place, pid, progress: BufReader::new(stdout).lines(), _leash: stdin })
}

impl Child {
    async fn next_step(&mut self) -> anyhow::Result<()> {
        self.progress.next_line().await?.map(drop).with_context(|| format!("{} could not start", self.place.name))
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
