//! Listing and checking the ports that a node listens on.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use clap::Subcommand;
use hyper::Method;
use leveret_cluster::home::{Home, NodeName};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpStream;

use super::report::verdict;
use super::{Context, Name};
use crate::client::{Client, Refusal};
use crate::failure::Failure;
use crate::output::as_list;

const CONNECT_TIME: Duration = Duration::from_secs(5);

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// List the ports that the node listens on
    Listeners,
    /// Fail unless the node listens on this port
    CheckPortListener { port: u16 },
    /// Fail unless the node listens for this protocol, such as amqp, amqps, http, https or clustering
    CheckProtocolListener { protocol: Name },
    /// Fail unless each of the node's ports takes a connection from here
    CheckPortConnectivity {
        /// Where to connect [default: the node's host]
        #[arg(long)]
        address: Option<IpAddr>,
    },
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::Listeners => list(context).await,
            Self::CheckPortListener { port } => check_port(context, port).await,
            Self::CheckProtocolListener { protocol } => check_protocol(context, &protocol).await,
            Self::CheckPortConnectivity { address } => check_connectivity(context, address).await,
        }
    }
}

#[derive(Deserialize, Serialize)]
pub struct Listener {
    node: String,
    port: u16,
    protocol: String,
    interface: IpAddr,
    #[serde(skip_deserializing)]
    purpose: &'static str,
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { port, protocol, interface, purpose, .. } = self;
        let interface = if interface.is_ipv6() { format!("[{interface}]") } else { interface.to_string() };
        write!(f, "Interface: {interface}, port: {port}, protocol: {protocol}, purpose: {purpose}")
    }
}

/// Those of the node that is asked, by port.
pub async fn fetch(client: &mut Client) -> Result<Vec<Listener>, Failure> {
    #[derive(Deserialize)]
    struct Summary {
        listeners: Vec<Listener>,
    }
    let Summary { mut listeners } = client.get(&["node-summary"]).await?;
    listeners.iter_mut().for_each(|listener| listener.purpose = purpose(&listener.protocol));
    listeners.sort_by_key(|listener| listener.port);
    Ok(listeners)
}

fn purpose(protocol: &str) -> &'static str {
    match protocol {
        "amqp" => "AMQP 0-9-1",
        "amqp/ssl" => "AMQP 0-9-1 over TLS",
        "http" => "HTTP API",
        "https" => "HTTP API over TLS (HTTPS)",
        "http/prometheus" => "Prometheus exporter API over HTTP",
        "https/prometheus" => "Prometheus exporter API over TLS (HTTPS)",
        "clustering" => "inter-node and CLI tool communication",
        _ => "unknown",
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

async fn list(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Asking node {} to report its protocol listeners ...", client.node))?;
    let listeners = fetch(&mut client).await?;
    let report = json!({ "listeners": listeners, "node": client.node, "result": "ok" });
    Ok(output.either(&report, listeners.iter().map(Listener::to_string))?)
}

async fn check_port(context: Context<'_>, port: u16) -> Result<(), Failure> {
    let node = &context.client.node;
    context.output.banner(&format!("Asking node {node} if there's an active listener on port {port} ..."))?;
    check(context, "port", &port.to_string(), "that use the following ports").await
}

async fn check_protocol(context: Context<'_>, protocol: &str) -> Result<(), Failure> {
    let node = &context.client.node;
    context.output.banner(&format!("Asking node {node} if there's an active listener for protocol {protocol} ..."))?;
    check(context, "protocol", protocol, "for the following protocols").await
}

/// `kind` is `port` or `protocol`. The node knows the other names that protocols go by.
async fn check(mut context: Context<'_>, kind: &str, wanted: &str, others_are: &str) -> Result<(), Failure> {
    let (path, node) = (["health", "checks", &format!("{kind}-listener"), wanted], context.client.node.clone());
    match context.client.send(Method::GET, &path, None).await {
        Ok(_) => {
            verdict(&context, true, &format!("A listener for {kind} {wanted} is running on node {node}."), json!({}))
        }
        Err(Refusal::Unwell(report)) => {
            let others = as_list(&report[format!("{kind}s")]);
            let text = format!(
                "No listener for {kind} {wanted} is active on node {node}. Found listeners {others_are}: {others}"
            );
            verdict(&context, false, &text, json!({}))
        }
        Err(other) => Err(other.into()),
    }
}

async fn check_connectivity(mut context: Context<'_>, address: Option<IpAddr>) -> Result<(), Failure> {
    let node = context.client.node.clone();
    context.output.banner(&format!("Testing TCP connections to all active listeners on node {node} ..."))?;
    let listeners = fetch(&mut context.client).await?;
    let mut failures = Vec::new();
    for Listener { port, protocol, interface, .. } in &listeners {
        let host = address.map_or_else(|| host_of(&context.client.address, *interface), |address| address.to_string());
        let connected = tokio::time::timeout(CONNECT_TIME, TcpStream::connect((&*host, *port))).await;
        if let Err(error) = connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            failures.push(format!("Port {port} ({protocol}) at {host}: {error}"));
        }
    }
    let ports: Vec<_> = listeners.iter().map(|listener| listener.port).collect();
    let text = match failures.is_empty() {
        true => format!("Successfully connected to ports {} on node {node}", joined(&ports)),
        false => {
            format!("Connection to ports of the following listeners on node {node} failed:\n{}", failures.join("\n"))
        }
    };
    verdict(&context, failures.is_empty(), &text, json!({ "ports": ports }))
}

/// Where a listener is to be found from here, given the name that its node was reached by.
fn host_of(node: &str, interface: IpAddr) -> String {
    let is_registered_here = |name: &NodeName| Home::locate().is_ok_and(|home| home.find(name).is_some());
    let elsewhere = node.parse().ok().filter(|name| !is_registered_here(name));
    match (elsewhere.as_ref().and_then(NodeName::host), interface) {
        (Some(host), _) => host.to_owned(),
        (None, IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => Ipv4Addr::LOCALHOST.to_string(),
        (None, IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ipv6Addr::LOCALHOST.to_string(),
        (None, interface) => interface.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_sought_on_the_nodes_own_machine() {
        let host = |node, interface: &str| host_of(node, interface.parse().unwrap());
        assert_eq!(host("a", "0.0.0.0"), "127.0.0.1");
        assert_eq!(host("a", "::"), "::1");
        assert_eq!(host("a", "127.0.0.2"), "127.0.0.2");
        assert_eq!(host("a@far.example", "127.0.0.1"), "far.example");
    }
}
