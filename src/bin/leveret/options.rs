//! The command line and its environment variables.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::{Args, Parser};
use leveret_broker::amqp::Admission;
use leveret_broker::node::{Settings, Watermark};
use leveret_cluster::home::{Home, NodeName};
use tracing::Level;

use crate::trial::Member;

const DEFAULT_NAME: &str = "leveret";
const DEFAULT_PORT: u16 = 5672;
const HTTP_OFFSET: u16 = 10_000;
const CLUSTER_OFFSET: u16 = 20_000;

/// An AMQP 0-9-1 message broker. It runs in the foreground until SIGTERM or Ctrl-C.
#[derive(Parser)]
#[command(name = "leveret", version, after_help = AFTER_HELP)]
pub struct Command {
    #[command(flatten)]
    pub options: Options,
    /// A file of `key = value` lines; flags and variables override it
    #[arg(long, env = "LEVERET_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Try a cluster: run node1 to nodeN on consecutive ports, joined together
    #[arg(long, env = "LEVERET_NODES", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=32))]
    pub nodes: Option<u16>,
    /// error, warn, info or debug
    #[arg(long, env = "LEVERET_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub log_level: Level,
    #[arg(long, hide = true)]
    pub trial_member: Option<Member>,
}

const AFTER_HELP: &str = "LEVERET_HOME is the folder for the cookie and the nodes' data. \
    LEVERET_COOKIE replaces the cookie.\nControl a running node with leveretctl.";

/// The settings that a configuration file may give too.
#[derive(Args, Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// The node's name, which also names its data folder [default: leveret]
    #[arg(long, env = "LEVERET_NODE", value_name = "NAME", value_parser = parse_node)]
    pub node: Option<NodeName>,
    /// The IP address to listen on; 0.0.0.0 for all [default: 127.0.0.1]
    #[arg(long, env = "LEVERET_BIND", value_name = "ADDR", value_parser = parse_bind)]
    pub bind: Option<IpAddr>,
    /// The host by which other nodes reach this one [default: the bound address, or this machine's name]
    #[arg(long, env = "LEVERET_ADVERTISE", value_name = "HOST", value_parser = parse_host)]
    pub advertise: Option<String>,
    /// The AMQP port [default: 5672]
    #[arg(long, env = "LEVERET_PORT", value_name = "P", value_parser = parse_port)]
    pub port: Option<u16>,
    /// The port of the HTTP API [default: P+10000]
    #[arg(long, env = "LEVERET_HTTP_PORT", value_name = "PORT", value_parser = parse_port)]
    pub http_port: Option<u16>,
    /// The port for other nodes and leveretctl [default: P+20000]
    #[arg(long, env = "LEVERET_CLUSTER_PORT", value_name = "PORT", value_parser = parse_port)]
    pub cluster_port: Option<u16>,
    /// The node's data folder [default: $LEVERET_HOME/nodes/NAME]
    #[arg(long, env = "LEVERET_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

impl Options {
    /// Fills what is unset from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            node: self.node.or(other.node),
            bind: self.bind.or(other.bind),
            advertise: self.advertise.or(other.advertise),
            port: self.port.or(other.port),
            http_port: self.http_port.or(other.http_port),
            cluster_port: self.cluster_port.or(other.cluster_port),
            data_dir: self.data_dir.or(other.data_dir),
        }
    }

    pub fn settings(self) -> anyhow::Result<Settings> {
        let home = Home::locate()?;
        let node = self.node.map_or_else(|| DEFAULT_NAME.parse(), Ok)?;
        let amqp_port = self.port.unwrap_or(DEFAULT_PORT);
        let derive = |given: Option<u16>, offset, flag| {
            let port = given.or(amqp_port.checked_add(offset));
            port.with_context(|| format!("port {amqp_port} + {offset} is above 65535, so {flag} must be given too"))
        };
        let http_port = derive(self.http_port, HTTP_OFFSET, "--http-port")?;
        let cluster_port = derive(self.cluster_port, CLUSTER_OFFSET, "--cluster-port")?;
        ensure!(
            amqp_port != http_port && amqp_port != cluster_port && http_port != cluster_port,
            "AMQP ({amqp_port}), HTTP ({http_port}) and the cluster ({cluster_port}) each need a port of their own"
        );
        let data_dir = self.data_dir.unwrap_or_else(|| home.data_dir(&node));
        let bind = self.bind.unwrap_or(Ipv4Addr::LOCALHOST.into());
        Ok(Settings {
            home,
            node,
            data_dir,
            bind,
            advertise: self.advertise,
            amqp_port,
            http_port,
            cluster_port,
            serves_plain: true,
            tls: None,
            admission: Admission::default(),
            watermark: Watermark::default(),
        })
    }
}

pub fn parse_node(text: &str) -> anyhow::Result<NodeName> {
    let name: NodeName = text.parse()?;
    ensure!(name.port().is_none(), "a node's own name takes no port; set the cluster port instead");
    Ok(name)
}

pub fn parse_bind(text: &str) -> anyhow::Result<IpAddr> {
    if text == "localhost" {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']']).parse().ok().context("expected an IP address, such as 127.0.0.1 or 0.0.0.0")
}

pub fn parse_host(text: &str) -> anyhow::Result<String> {
    let name = parse_node(&format!("{DEFAULT_NAME}@{text}")).ok();
    match name.as_ref().and_then(NodeName::host) {
        Some(host) if !host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) => Ok(host.to_owned()),
        _ => bail!("expected the name or IP address of one host, without a port"),
    }
}

/// A port, or an address and a port.
pub fn parse_listener(text: &str) -> anyhow::Result<(Option<IpAddr>, u16)> {
    match text.rsplit_once(':') {
        Some((ip, port)) => Ok((Some(parse_bind(ip)?), parse_port(port)?)),
        None => Ok((None, parse_port(text)?)),
    }
}

pub fn parse_port(text: &str) -> anyhow::Result<u16> {
    text.parse().ok().map(NonZeroU16::get).context("expected a port from 1 to 65535")
}
