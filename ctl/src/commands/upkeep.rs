//! Taking a node out of service, and moving replicas and leaders.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, Name};
use crate::client::{Call, Refusal};
use crate::failure::Failure;

/// The nodes take a step each second.
const SETTLED_AFTER: Duration = Duration::from_millis(2500);
const LONGEST_REBALANCE: Duration = Duration::from_secs(12);

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Pass on this node's leaders, close its AMQP ports and connections, and keep its replicas running
    Drain,
    /// Serve clients again after drain
    Revive,
    /// Spread the leaders of replicated queues evenly over the nodes
    Rebalance {
        #[arg(value_parser = ["all"], hide = true)]
        kind: Option<String>,
    },
    /// Give a quorum queue or a stream a replica on a node
    AddMember(Member),
    /// Take a quorum queue's or a stream's replica off a node
    DeleteMember(Member),
    /// Give quorum queues a replica on a node
    Grow {
        member: Name,
        /// Which of them: all, or those with an even number of replicas
        #[arg(value_parser = ["all", "even"])]
        strategy: String,
        #[arg(long, default_value = "")]
        vhost_pattern: String,
        #[arg(long, default_value = "")]
        queue_pattern: String,
    },
    /// Take the replicas of all quorum queues off a node
    Shrink { member: Name },
}

#[derive(Args)]
pub struct Member {
    queue: Name,
    member: Name,
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let node = context.client.node.clone();
        let (banner, call) = match &self {
            Self::Rebalance { .. } => return rebalance(context).await,
            Self::AddMember(member) => return member.set(context, Method::POST, "add").await,
            Self::DeleteMember(member) => return member.set(context, Method::DELETE, "delete").await,
            Self::Drain => {
                (format!("Will put node {node} into maintenance mode"), Call::new(Method::POST, &["control", "drain"]))
            }
            Self::Revive => (
                format!("Will put node {node} back into regular operation"),
                Call::new(Method::POST, &["control", "revive"]),
            ),
            Self::Grow { member, strategy, vhost_pattern, queue_pattern } => {
                let body =
                    json!({ "strategy": strategy, "vhost_pattern": vhost_pattern, "queue_pattern": queue_pattern });
                let call = Call::new(Method::POST, &["queues", "quorum", "replicas", "on", member, "grow"]).json(&body);
                (format!("Growing {strategy} quorum queues on {member}..."), call)
            }
            Self::Shrink { member } => {
                let call = Call::new(Method::DELETE, &["queues", "quorum", "replicas", "on", member, "shrink"]);
                (format!("Shrinking quorum queues on {member}..."), call)
            }
        };
        context.output.banner(&banner)?;
        if matches!(self, Self::Drain | Self::Revive) {
            return Ok(context.client.call(call).await.map(drop)?);
        }
        let resized: Vec<Value> = context.client.fetch(call).await?;
        Ok(context.output.fields(&["vhost", "name", "size", "result"], &resized)?)
    }
}

impl Member {
    pub async fn set(
        &self,
        Context { mut client, vhost, output, .. }: Context<'_>,
        method: Method,
        verb: &str,
    ) -> Result<(), Failure> {
        let Self { queue, member } = self;
        output.banner(&format!("Will {verb} a replica of queue {queue} on node {member} ..."))?;
        let path = ["queues", "quorum", vhost, queue, "replicas", verb];
        let done = client.send(method, &path, Some(json!({ "node": **member }))).await;
        done.map(drop).map_err(Refusal::missing(Failure::no_queue(queue, vhost)))
    }
}

#[derive(Deserialize)]
struct Placement {
    leader: Option<String>,
    #[serde(default)]
    members: Vec<String>,
}

impl Placement {
    /// A node passes a queue on only to one that leads at least two fewer.
    fn is_settled(&self, counts: &BTreeMap<String, u64>) -> bool {
        let led_by = |node: &String| counts.get(node).copied().unwrap_or(0);
        self.leader.as_ref().is_some_and(|leader| self.members.iter().all(|it| led_by(leader) <= led_by(it) + 1))
    }
}

async fn rebalance(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner("Re-balancing leaders of all replicated queues...")?;
    client.send(Method::POST, &["rebalance", "queues"], None).await?;
    let (spinner, began) = (output.spinner("Moving leaders"), Instant::now());
    let (mut counts, mut changed) = (BTreeMap::new(), began);
    loop {
        let call = Call::new(Method::GET, &["queues"]).query("columns", "leader,members").query("disable_stats", true);
        let mut queues: Vec<Placement> = client.fetch(call).await?;
        queues.retain(|queue| queue.members.len() > 1);
        let mut now = BTreeMap::<String, u64>::new();
        for leader in queues.iter().filter_map(|queue| queue.leader.clone()) {
            *now.entry(leader).or_default() += 1;
        }
        if now != counts {
            (counts, changed) = (now, Instant::now());
        }
        let is_even = queues.iter().all(|queue| queue.is_settled(&counts));
        if is_even || changed.elapsed() >= SETTLED_AFTER || began.elapsed() >= LONGEST_REBALANCE {
            break;
        }
        tokio::time::sleep(SETTLED_AFTER / 5).await;
    }
    drop(spinner);
    let rows = counts.into_iter().map(|(node, count)| vec![node.into(), count.into()]).collect();
    Ok(output.table(&["Node name", "Number of replicated queues"], rows)?)
}
