//! Runs one node until it is told to stop.

use std::fs;
use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use leveret_broker::Broker;
use leveret_broker::node::{Doors, Facts, Import, Node, Port, Process, Service, Setting};
use leveret_broker::transport::Stream;
use leveret_flow::Extension;
use leveret_mgmt_api::{Exposure, Peer, serve_connection, serve_metrics};
use leveret_os::process::StopSignals;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use crate::command::Mode;
use crate::config::Config;
use crate::log::{self, Log};
use crate::process::return_freed_memory;
use crate::trial;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// `--detach` does not wait longer for a new node's peers, since the caller may be about to start them.
const PEER_PATIENCE: Duration = Duration::from_secs(3);
/// For the answer to `leveretctl stop` to be written.
const LAST_WORD_TIME: Duration = Duration::from_millis(100);

#[cfg(feature = "connectors")]
const CONNECTORS: Option<Extension> = Some(leveret_connectors::EXTENSION);
#[cfg(not(feature = "connectors"))]
const CONNECTORS: Option<Extension> = None;

struct Host {
    config_files: Vec<PathBuf>,
    effective: Vec<Setting>,
    log: Log,
    exit: Notify,
}

impl Process for Host {
    fn facts(&self) -> Facts {
        let log_files = self.log.file().into_iter().collect();
        Facts { config_files: self.config_files.clone(), log_files, log_level: self.log.level_name() }
    }

    fn configuration(&self) -> Vec<Setting> {
        self.effective.clone()
    }

    fn set_log_level(&self, level: &str) -> Result<(), String> {
        log::parse_level(level).map(|level| self.log.set_level(level)).map_err(|error| error.to_string())
    }

    fn rotate_log(&self) -> bool {
        self.log.rotate()
    }

    fn exit(&self) {
        self.exit.notify_one();
    }

    fn import(&self, broker: Broker, document: Vec<u8>) -> Import {
        Box::pin(async move { leveret_mgmt_api::import_definitions(&broker, &document).await })
    }
}

/// Removed when dropped.
struct PidFile(PathBuf);

impl PidFile {
    fn write(path: PathBuf) -> anyhow::Result<Self> {
        fs::write(&path, format!("{}\n", std::process::id())).with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self(path))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

pub async fn run(config: Config, log: Log, mode: Mode) -> anyhow::Result<()> {
    let mut signals = StopSignals::catch()?;
    let Config { settings, exposure, allowed, pid_file, files, effective, remarks, .. } = config;
    let host = Arc::new(Host { config_files: files, effective, log, exit: Notify::new() });
    let cluster_address = settings.cluster_address;
    remarks.iter().for_each(|remark| warn!("{remark}"));
    let (node, doors) = Node::open(settings, host.clone()).await?;
    let _pid_file = pid_file.map(PidFile::write).transpose()?;
    let (version, data) = (env!("CARGO_PKG_VERSION"), node.data_dir().display());
    info!("Leveret {version}, node {}, cluster port {cluster_address}, data in {data}", node.name());
    leveret_mgmt_api::discard_indexes(&node).await;
    leveret_mgmt_api::start_sampling(node.clone());
    let runs_flows = leveret_flow::start(node.clone(), allowed, CONNECTORS)?;
    tokio::spawn(return_freed_memory(runs_flows));
    answer_at(doors, &node, exposure);

    let life = async {
        match mode {
            Mode::TrialMember(member) => member.start(&node).await?,
            Mode::Detached => start_detached(&node, &host.log).await?,
            _ => node.start().await?,
        }
        pending().await
    };
    let parent_gone = async {
        match mode {
            Mode::TrialMember(_) => trial::until_parent_lets_go().await,
            _ => pending().await,
        }
    };
    let outcome = tokio::select! {
        failed = life => failed,
        () = signals.next() => Ok(()),
        () = parent_gone => Ok(()),
        () = async { host.exit.notified().await; sleep(LAST_WORD_TIME).await } => Ok(()),
    };
    let stop = async {
        let stopped = node.stop_app().await;
        leveret_mgmt_api::save_history(&node).await;
        stopped
    };
    tokio::select! {
        stopped = stop => outcome.and(Ok(stopped?)),
        () = signals.next() => Err(anyhow!("stopped at once on a second signal")),
    }
}

async fn start_detached(node: &Node, log: &Log) -> anyhow::Result<()> {
    let report = |state: &str| {
        let place = log.file().map_or_else(String::new, |file| format!(", and logs to {}", file.display()));
        log.leave_console();
        let ports: String = node.client_ports().iter().map(|port| format!("; {port}")).collect();
        let line = format!("{} {state} as process {}{place}{ports}", node.name(), std::process::id());
        leveret_os::terminal::fall_silent(&log::printable(&line))
    };
    let mut start = std::pin::pin!(node.start());
    match timeout(PEER_PATIENCE, &mut start).await {
        Ok(started) => started?,
        Err(_) if node.awaits_peers() => {
            report("waits for its peers")?;
            return Ok(start.await?);
        }
        Err(_) => start.await?,
    }
    Ok(report(if node.broker().is_some() { "serves" } else { "runs with its app stopped" })?)
}

fn answer_at(Doors { mut control_streams, web }: Doors, node: &Node, exposure: Exposure) {
    for (port, listener) in web {
        tokio::spawn(serve_web(node.clone(), port, listener, exposure));
    }
    let node = node.clone();
    tokio::spawn(async move {
        while let Some(stream) = control_streams.recv().await {
            tokio::spawn(serve_connection(stream, node.clone(), Peer::Cookie));
        }
    });
}

async fn serve_web(node: Node, port: Port, listener: TcpListener, exposure: Exposure) {
    loop {
        let (socket, from, place) = node.http_gate().accept(&listener).await;
        socket.set_nodelay(true).ok();
        let (node, Port { service, tls, .. }) = (node.clone(), port.clone());
        tokio::spawn(async move {
            let stream = match tls {
                None => Ok(Stream::Plain(socket)),
                Some(tls) => timeout(HANDSHAKE_TIME, tls.accept(socket)).await.unwrap_or_else(|late| Err(late.into())),
            };
            match stream {
                Ok(stream) if service == Service::Metrics => serve_metrics(stream, node, from, exposure).await,
                Ok(stream) => serve_connection(stream, node, Peer::Http(from)).await,
                Err(error) => debug!(%from, %error, "a TLS handshake for HTTP failed"),
            }
            drop(place);
        });
    }
}
