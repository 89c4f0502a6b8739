//! `rabbitmq-queues`' views of replicated queues.

use clap::Subcommand;
use hyper::Method;
use serde_json::{Value, json};

use super::report::verdict;
use super::waiting::wait_until;
use super::{Context, Name};
use crate::client::{Client, Refusal};
use crate::failure::{Exit, Failure};
use crate::json::items;
use crate::output::{as_text, or_empty};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Show the replicas of a quorum or mirrored queue
    QuorumStatus { queue: Name },
    /// Fail if a replicated queue would lose its majority were this node stopped
    #[command(alias = "check_if_node_is_mirror_sync_critical")]
    CheckIfNodeIsQuorumCritical,
    /// Wait until this node can be stopped with every replicated queue keeping its majority
    #[command(alias = "await_online_synchronized_mirror")]
    AwaitOnlineQuorumPlusOne,
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::QuorumStatus { queue } => status(context, &queue).await,
            Self::CheckIfNodeIsQuorumCritical => check_critical(context).await,
            Self::AwaitOnlineQuorumPlusOne => await_spare(context).await,
        }
    }
}

async fn status(mut context: Context<'_>, name: &str) -> Result<(), Failure> {
    context.output.banner(&format!("Status of quorum queue {name} on node {} ...", context.client.node))?;
    let found = context.client.get(&["queues", context.vhost, name]).await;
    let queue: Value = found.map_err(Refusal::missing(Failure::no_queue(name, context.vhost)))?;
    let members = items(&queue["members"]);
    if queue["type"] == "classic" && members.len() < 2 && queue["slave_nodes"].is_null() {
        return Err(Failure::new(
            Exit::Unavailable,
            "Cannot get quorum status of a classic queue that is not mirrored",
        ));
    }
    if queue["state"] != "running" {
        context
            .output
            .warn(&format!("the queue has no leader that answers: its state is {}", as_text(&queue["state"])));
    }
    let rows = members.iter().map(|member| replica(&queue, member)).collect();
    Ok(context.output.table(&["Node Name", "Raft State", "Membership", "Term", "Lag"], rows)?)
}

/// What only a leader knows is empty without one.
fn replica(queue: &Value, member: &Value) -> Vec<Value> {
    let is_online = items(&queue["online"]).contains(member);

    let (state, lag) = match (is_online, &queue["leader"]) {
        (true, Value::Null) => ("unknown", json!("")),
        (_, leader) if leader == member => ("leader", json!(0)),
        _ => (if is_online { "follower" } else { "noproc" }, or_empty(&queue["replica_lag"][as_text(member)])),
    };
    let term = if is_online { or_empty(&queue["term"]) } else { json!("") };
    vec![member.clone(), state.into(), "voter".into(), term, lag]
}

async fn critical_queues(client: &mut Client) -> Result<Vec<Value>, Failure> {
    match client.send(Method::GET, &["health", "checks", "node-is-quorum-critical"], None).await {
        Ok(_) => Ok(Vec::new()),
        Err(Refusal::Unwell(Value::Object(mut report))) => match report.remove("queues") {
            Some(Value::Array(queues)) if !queues.is_empty() => Ok(queues),
            _ => Err(Refusal::Unwell(report.into()).into()),
        },
        Err(other) => Err(other.into()),
    }
}

async fn check_critical(mut context: Context<'_>) -> Result<(), Failure> {
    let node = context.client.node.clone();
    context.output.banner(&format!("Checking if node {node} is critical for quorum of any queues/streams ..."))?;
    let queues = critical_queues(&mut context.client).await?;
    let endangered = queues.iter().map(|queue| {
        let (name, vhost) = (as_text(&queue["name"]), as_text(&queue["virtual_host"]));
        format!("queue '{name}' in vhost '{vhost}' would lose quorum if node {node} is stopped")
    });
    let text = match queues.is_empty() {
        true => format!("Node {node} reported no queues/streams with minimum quorum"),
        false => endangered.collect::<Vec<_>>().join("\n"),
    };
    verdict(&context, queues.is_empty(), &text, json!({ "queues": queues }))
}

async fn await_spare(mut context: Context<'_>) -> Result<(), Failure> {
    let limit = context.patience();
    let seconds = limit.as_secs();
    context.output.banner(&format!(
        "Will wait for a quorum + 1 of nodes to be online for all quorum queues for {seconds} seconds..."
    ))?;
    let text = "timed out: some queues still need this node; `leveretctl check_if_node_is_quorum_critical` names them";
    let is_spare = async || Ok(critical_queues(&mut context.client).await?.is_empty());
    wait_until(context.output, limit, is_spare).await?.then_some(()).ok_or(Failure::new(Exit::Unavailable, text))
}
