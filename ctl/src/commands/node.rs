//! Stopping and starting a node's app, and setting its memory limit.

use std::time::Duration;

use clap::Args;
use hyper::Method;
use serde_json::json;

use super::Context;
use crate::client::Refusal;
use crate::failure::{Exit, Failure};

const POLL_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Args)]
pub struct Watermark {
    /// A share of the machine's or container's memory, from 0 to 1, or the word `absolute`
    fraction: String,
    /// After `absolute`: bytes, or a number with a unit such as MB or GiB
    size: Option<String>,
}

pub async fn stop_app(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Stopping leveret application on node {} ...", client.node))?;
    client.send(Method::POST, &["control", "stop-app"], None).await?;
    Ok(())
}

pub async fn start_app(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Starting node {} ...", client.node))?;
    client.send(Method::POST, &["control", "start-app"], None).await?;
    Ok(())
}

pub async fn await_startup(Context { mut client, .. }: Context<'_>) -> Result<(), Failure> {
    loop {
        match client.send(Method::GET, &["cluster-name"], None).await {
            Ok(_) => return Ok(()),
            Err(Refusal::AppNotRunning(_)) => tokio::time::sleep(POLL_INTERVAL).await,
            Err(other) => return Err(other.into()),
        }
    }
}

pub async fn set_watermark(
    Context { mut client, output, .. }: Context<'_>,
    watermark: Watermark,
) -> Result<(), Failure> {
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
