//! Joining a cluster, and looking at it.

use clap::Args;
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Context;
use crate::failure::{Exit, Failure};

#[derive(Args)]
pub struct Join {
    /// Any running member of the cluster: NAME, NAME@host or NAME@host:cluster-port
    seed: String,
    /// Join even if this node holds messages, and discard them
    #[arg(long)]
    force: bool,
    /// Accepted for rabbitmqctl's sake: every node keeps its data on disk
    #[arg(long, hide = true)]
    disc: bool,
}

#[derive(Deserialize)]
struct Status {
    cluster_name: String,
    disk_nodes: Vec<String>,
    running_nodes: Vec<String>,
    alarms: Vec<Alarm>,
    has_majority: bool,
}

#[derive(Deserialize)]
struct Alarm {
    resource: String,
    node: String,
}

pub async fn join(Context { mut client, output, .. }: Context<'_>, join: Join) -> Result<(), Failure> {
    output.banner(&format!("Clustering node {} with {}", client.node, join.seed))?;
    let body = json!({ "seed": join.seed, "force": join.force });
    client.send(Method::POST, &["control", "join-cluster"], Some(body)).await?;
    Ok(())
}

pub async fn status(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Cluster status of node {} ...", client.node))?;
    let report: Value = client.get(&["cluster-status"]).await?;
    if output.is_json() {
        return Ok(output.json(&report)?);
    }
    let status = Status::deserialize(report).map_err(|error| Failure::new(Exit::Software, error))?;
    Ok(output.lines(status.into_lines())?)
}

impl Status {
    fn into_lines(self) -> Vec<String> {
        let alarms = self.alarms.iter().map(|Alarm { resource, node }| {
            format!("{} alarm on node {node}", if resource == "memory" { "Memory" } else { "Free disk space" })
        });
        let minority = "This node cannot reach a majority: it changes no definitions, and its view may be out of date";
        let sections = [
            ("Basics", vec![format!("Cluster name: {}", self.cluster_name)]),
            ("Disk Nodes", self.disk_nodes),
            ("Running Nodes", self.running_nodes),
            ("Alarms", alarms.collect()),
            ("Network Partitions", Vec::from_iter((!self.has_majority).then(|| minority.to_owned()))),
        ];
        let sections = sections.map(|(title, lines)| {
            let lines = if lines.is_empty() { vec!["(none)".to_owned()] } else { lines };
            [vec![title.to_owned(), String::new()], lines].concat()
        });
        sections.join(&String::new())
    }
}
