//! Stopping and starting a node's app.

use std::time::Duration;

use hyper::Method;

use super::Context;
use crate::client::Refusal;
use crate::failure::Failure;

const POLL_INTERVAL: Duration = Duration::from_millis(25);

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
