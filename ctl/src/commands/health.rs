//! `rabbitmq-diagnostics`' checks of a node's app and alarms, and one of the cluster's margin. A `check_` that fails exits with 69.

use clap::Subcommand;
use hyper::Method;
use serde_json::{Value, json};

use super::Context;
use super::cluster::Status;
use super::report::{Alarm, verdict};
use crate::client::{Client, Refusal};
use crate::failure::Failure;
use crate::output::as_text;

pub const NOT_SERVING: &str = "it does not serve. Its log says what it waits for; after stop_app, use start_app";

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Fail unless the node's process answers, even with its app stopped
    Ping,
    /// Fail unless the node serves
    #[command(alias = "node_health_check")]
    CheckRunning,
    /// Say whether the node serves
    IsRunning,
    /// Fail unless all virtual hosts are served
    CheckVirtualHosts,
    /// Fail if any node has a memory or disk alarm
    CheckAlarms,
    /// Fail if this node has a memory or disk alarm
    CheckLocalAlarms,
    /// List the memory and disk alarms of all nodes
    Alarms,
    /// Say how many more nodes may fail, and fail if the cluster or a replicated queue can take fewer than this
    CheckFailureTolerance {
        #[arg(default_value_t = 1)]
        count: usize,
    },
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::Ping => ping(context).await,
            Self::CheckRunning => check_running(context).await,
            Self::IsRunning => is_running(context).await,
            Self::CheckVirtualHosts => check_vhosts(context).await,
            Self::CheckAlarms => alarms(context, FailsOn::Any).await,
            Self::CheckLocalAlarms => alarms(context, FailsOn::Local).await,
            Self::Alarms => alarms(context, FailsOn::Nothing).await,
            Self::CheckFailureTolerance { count } => check_tolerance(context, count).await,
        }
    }
}

#[derive(PartialEq)]
enum FailsOn {
    Any,
    Local,
    Nothing,
}

pub async fn is_serving(client: &mut Client) -> Result<bool, Failure> {
    match client.send(Method::GET, &["health", "checks", "is-in-service"], None).await {
        Ok(_) => Ok(true),
        Err(Refusal::AppNotRunning(_) | Refusal::Unwell(_)) => Ok(false),
        Err(other) => Err(other.into()),
    }
}

async fn ping(mut context: Context<'_>) -> Result<(), Failure> {
    let (node, limit) = (&context.client.node, context.client.timeout().as_millis());
    context
        .output
        .banner(&format!("Will ping {node}. This only checks if the OS process is running. Timeout: {limit} ms."))?;
    is_serving(&mut context.client).await?;
    verdict(&context, true, "Ping succeeded", json!({}))
}

async fn check_running(mut context: Context<'_>) -> Result<(), Failure> {
    context.output.banner(&format!("Checking if Leveret is running on node {} ...", context.client.node))?;
    let is_serving = is_serving(&mut context.client).await?;
    verdict(&context, is_serving, &app_state(&context.client.node, is_serving), json!({}))
}

async fn is_running(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Asking node {} for its status ...", client.node))?;
    let is_serving = is_serving(&mut client).await?;
    let text = app_state(&client.node, is_serving);
    Ok(output.either(&json!({ "message": text, "result": is_serving }), [&text])?)
}

fn app_state(node: &str, is_serving: bool) -> String {
    let otherwise = "not running or has not fully booted yet (after stop_app, use start_app)";
    format!("Leveret on node {node} is {}", if is_serving { "fully booted and running" } else { otherwise })
}

async fn check_vhosts(mut context: Context<'_>) -> Result<(), Failure> {
    context.output.banner(&format!("Checking if all vhosts are running on node {} ...", context.client.node))?;
    context.client.send(Method::GET, &["health", "checks", "virtual-hosts"], None).await?;
    verdict(&context, true, &format!("Node {} reported all vhosts as running", context.client.node), json!({}))
}

async fn check_tolerance(mut context: Context<'_>, count: usize) -> Result<(), Failure> {
    context.output.banner(&format!("Asking node {} how many more nodes may fail ...", context.client.node))?;
    let report: Value = match context.client.get(&["health", "checks", "failure-tolerance", &count.to_string()]).await {
        Ok(report) | Err(Refusal::Unwell(report)) => report,
        Err(other) => return Err(other.into()),
    };
    verdict(&context, report["status"] == "ok", &as_text(&report["tolerance"]), report.clone())
}

async fn alarms(mut context: Context<'_>, fails_on: FailsOn) -> Result<(), Failure> {
    let node = context.client.node.clone();
    let which = if fails_on == FailsOn::Nothing { "known" } else { "local" };
    context.output.banner(&format!("Asking node {node} to report any {which} resource alarms ..."))?;
    let mut alarms = Status::brief(&mut context.client).await?.alarms;
    alarms.retain(|alarm| fails_on != FailsOn::Local || alarm.node == node);
    if alarms.is_empty() {
        let none = if fails_on == FailsOn::Local { "local alarms" } else { "alarms, local or clusterwide" };
        return verdict(&context, true, &format!("Node {node} reported no {none}"), json!({ "alarms": [] }));
    }
    let texts = |is_local| -> Vec<_> {
        alarms.iter().filter(|alarm| (alarm.node == node) == is_local).map(Alarm::to_string).collect()
    };
    let (local, global) = (texts(true), texts(false));
    let text = [&local[..], &global].concat().join("\n");
    verdict(&context, fails_on == FailsOn::Nothing, &text, json!({ "local": local, "global": global }))
}
