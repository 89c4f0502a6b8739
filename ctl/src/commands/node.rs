//! Stopping, starting and resetting a node's app, and changing its settings while it runs.

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::json;

use super::Context;
use super::health::{NOT_SERVING, is_serving};
use super::waiting::wait_until;
use crate::client::{Client, Refusal};
use crate::failure::{Exit, Failure};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Stop serving, and leave the process running
    StopApp,
    /// Serve again after stop_app
    StartApp,
    /// Wait until a running node serves
    AwaitStartup,
    /// After stop_app: hand the node's queues to its cluster, leave it, and erase all that the node holds
    Reset,
    /// After stop_app: erase all that the node holds, without telling its cluster
    ForceReset,
    /// Set how much memory the node may use before it blocks publishers, until it restarts
    SetVmMemoryHighWatermark(Watermark),
    /// Set how much the node logs, until it restarts
    SetLogLevel {
        /// debug, info, warning, error or none
        level: String,
    },
    /// Start a new log file
    RotateLogs,
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let node = &context.client.node;
        let (route, banner) = match self {
            Self::StopApp => ("stop-app", format!("Stopping leveret application on node {node} ...")),
            Self::StartApp => ("start-app", format!("Starting node {node} ...")),
            Self::Reset => ("reset", format!("Resetting node {node} ...")),
            Self::ForceReset => ("force-reset", format!("Forcefully resetting node {node} ...")),
            Self::RotateLogs => ("rotate-logs", format!("Rotating logs for node {node} ...")),
            Self::AwaitStartup => return await_startup(context).await,
            Self::SetVmMemoryHighWatermark(watermark) => return set_watermark(context, watermark).await,
            Self::SetLogLevel { level } => return set_log_level(context, &level).await,
        };
        context.output.banner(&banner)?;
        // These take as long as there are messages to read or to hand over.
        context.client.be_patient();
        let _spinner = context.output.spinner("Waiting for the node");
        match context.client.send(Method::POST, &["control", route], None).await {
            Err(refusal) if route.ends_with("reset") => Err(needing_a_stop(&mut context.client, refusal).await),
            answer => Ok(answer.map(drop)?),
        }
    }
}

#[derive(Args)]
pub struct Watermark {
    /// A share of the machine's or container's memory, from 0 to 1, or the word `absolute`
    fraction: String,
    /// After `absolute`: bytes, or a number with a unit such as MB or GiB
    size: Option<String>,
}

/// The failure of a command that needs the app to be stopped. To forget that has an exit code of its own.
pub async fn needing_a_stop(client: &mut Client, refusal: Refusal) -> Failure {
    let was_forgotten = matches!(refusal, Refusal::Rejected(_)) && is_serving(client).await.unwrap_or(false);
    if was_forgotten { Failure::from(refusal).exiting(Exit::Usage) } else { refusal.into() }
}

async fn await_startup(mut context: Context<'_>) -> Result<(), Failure> {
    let (text, limit) = (format!("waiting for {} timed out: {NOT_SERVING}", context.client.node), context.patience());
    let has_started = wait_until(context.output, limit, async || is_serving(&mut context.client).await).await?;
    has_started.then_some(()).ok_or(Failure::new(Exit::TimedOut, text))
}

async fn set_log_level(Context { mut client, output, .. }: Context<'_>, level: &str) -> Result<(), Failure> {
    output.banner(&format!(r#"Setting log level to "{level}" ..."#))?;
    client.send(Method::PUT, &["control", "log-level"], Some(json!({ "level": level }))).await?;
    Ok(())
}

async fn set_watermark(Context { mut client, output, .. }: Context<'_>, watermark: Watermark) -> Result<(), Failure> {
    let (shown, body) = match (&*watermark.fraction, watermark.size) {
        ("absolute", Some(size)) => (format!("{size} bytes"), json!({ "absolute": size })),
        (fraction, None) if fraction.parse().is_ok_and(|share| (0.0..=1.0).contains(&share)) => {
            (fraction.to_owned(), json!({ "relative": fraction }))
        }
        _ => return Err(Failure::new(Exit::BadData, "give a fraction from 0 to 1, or a size such as `absolute 2GB`")),
    };
    output.banner(&format!("Setting memory threshold on {} to {shown} ...", client.node))?;
    client.send(Method::PUT, &["control", "memory-watermark"], Some(body)).await?;
    Ok(())
}
