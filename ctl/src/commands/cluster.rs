//! Joining a cluster, forgetting a member, and looking at it.

use clap::{Args, Subcommand};
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::node::needing_a_stop;
use super::report::{Alarm, sections};
use super::waiting::wait_until;
use super::{Context, Name};
use crate::client::{Call, Client, Refusal};
use crate::failure::{Exit, Failure};
use crate::json::items;
use crate::output::as_text;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Make this node, whose app must be stopped, a member of another node's cluster
    JoinCluster(Join),
    /// Remove a member that is gone for good, with the queues that only it had
    ForgetClusterNode { member: Name },
    /// Show the cluster's nodes and alarms
    ClusterStatus,
    /// Wait until this many members of the cluster run
    AwaitOnlineNodes { count: usize },
    /// Name the cluster
    SetClusterName { name: Name },
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::JoinCluster(seed) => join(context, seed).await,
            Self::ForgetClusterNode { member } => forget(context, &member).await,
            Self::ClusterStatus => status(context).await,
            Self::AwaitOnlineNodes { count } => await_online(context, count).await,
            Self::SetClusterName { name } => set_name(context, &name).await,
        }
    }
}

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
pub struct Status {
    cluster_name: String,
    pub disk_nodes: Vec<String>,
    running_nodes: Vec<String>,
    pub alarms: Vec<Alarm>,
    has_majority: bool,
    drained_nodes: Vec<String>,
    /// Not in the brief form.
    #[serde(default)]
    tolerance: String,
}

async fn join(Context { mut client, output, .. }: Context<'_>, join: Join) -> Result<(), Failure> {
    output.banner(&format!("Clustering node {} with {}", client.node, join.seed))?;
    let body = json!({ "seed": join.seed, "force": join.force });
    let _spinner = output.spinner("Joining");
    match client.send(Method::POST, &["control", "join-cluster"], Some(body)).await {
        Ok(_) => Ok(()),
        Err(refusal) => Err(needing_a_stop(&mut client, refusal).await),
    }
}

async fn forget(Context { mut client, output, .. }: Context<'_>, member: &str) -> Result<(), Failure> {
    output.banner(&format!("Removing node {member} from the cluster"))?;
    let stranger =
        Failure::new(Exit::Unavailable, format!("{member} is not a member; see `leveretctl cluster_status`"));
    let call = Call::new(Method::DELETE, &["nodes", member]);
    let forgotten: Value = client.fetch(call).await.map_err(Refusal::missing(stranger))?;
    for queue in queue_names(&forgotten["deleted_queues"]) {
        output.warn(&format!("deleted {queue}, of which no other node had a whole copy"));
    }
    Ok(())
}

pub fn queue_names(list: &Value) -> Vec<String> {
    let name = |queue: &Value| format!("queue '{}' in vhost '{}'", as_text(&queue["name"]), as_text(&queue["vhost"]));
    items(list).iter().map(name).collect()
}

async fn status(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Cluster status of node {} ...", client.node))?;
    let report: Value = client.get(&["cluster-status"]).await?;
    if output.is_json() {
        return Ok(output.json(&report)?);
    }
    let status = Status::deserialize(report).map_err(|error| Failure::new(Exit::Software, error))?;
    Ok(output.lines(status.into_lines())?)
}

async fn await_online(mut context: Context<'_>, count: usize) -> Result<(), Failure> {
    let (node, limit) = (context.client.node.clone(), context.patience());
    context.output.banner(&format!(
        "Will wait for at least {count} nodes to join the cluster of {node}. Timeout: {} seconds.",
        limit.as_secs()
    ))?;
    let text =
        format!("timed out while waiting. Not enough nodes joined {node}'s cluster; see `leveretctl cluster_status`");
    let has_enough = async || Ok(Status::brief(&mut context.client).await?.running_nodes.len() >= count);
    wait_until(context.output, limit, has_enough).await?.then_some(()).ok_or(Failure::new(Exit::Software, text))
}

async fn set_name(Context { mut client, output, .. }: Context<'_>, name: &str) -> Result<(), Failure> {
    output.banner(&format!("Setting cluster name to {name} ..."))?;
    client.send(Method::PUT, &["cluster-name"], Some(json!({ "name": name }))).await?;
    Ok(())
}

impl Status {
    /// What the node knows without asking the others.
    pub async fn brief(client: &mut Client) -> Result<Self, Refusal> {
        client.fetch(Call::new(Method::GET, &["cluster-status"]).query("brief", true)).await
    }

    fn into_lines(self) -> Vec<String> {
        let minority = "This node cannot reach a majority: it changes no definitions, and its view may be out of date";
        sections([
            ("Basics", vec![format!("Cluster name: {}", self.cluster_name), self.tolerance]),
            ("Disk Nodes", self.disk_nodes),
            ("Running Nodes", self.running_nodes),
            ("Maintenance status", self.drained_nodes.iter().map(|node| format!("Node {node} is drained")).collect()),
            ("Alarms", self.alarms.iter().map(Alarm::to_string).collect()),
            ("Network Partitions", Vec::from_iter((!self.has_majority).then(|| minority.to_owned()))),
        ])
    }
}
