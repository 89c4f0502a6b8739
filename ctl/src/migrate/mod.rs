//! `migrate`: copies a running RabbitMQ's definitions, and has the node move its messages.

mod inventory;
mod management;
mod report;
mod source;

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use http_body_util::BodyExt;
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use self::inventory::Inventory;
use self::management::Management;
use self::report::{Adoption, Remaining, Report};
use self::source::Source;
use crate::client::{Call, Client};
use crate::failure::{Exit, Failure};
use crate::output::{Output, printable};

const AGAIN: &str = "Nothing is lost: run the command again to go on.";

#[derive(Args)]
pub struct Migrate {
    /// RabbitMQ's management API (http://USER@HOST:15672) or its AMQP port (amqp://USER@HOST:5672). The password comes
    /// from LEVERET_MIGRATE_PASSWORD, the terminal or standard input, unless the URL has it
    #[arg(long, value_name = "URL")]
    from: String,
    /// Report what would not carry over, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Move no messages
    #[arg(long, conflicts_with = "messages_only")]
    definitions_only: bool,
    /// Copy no definitions
    #[arg(long)]
    messages_only: bool,
    /// Take only this virtual host, and its users. It may be repeated
    #[arg(long, value_name = "VHOST")]
    only_vhost: Vec<String>,
    /// Copy the dynamic shovels too, which start at once
    #[arg(long)]
    with_shovels: bool,
    /// Where the node reaches RabbitMQ's AMQP port [default: as the management API says]
    #[arg(long, value_name = "URL")]
    amqp: Option<String>,
    /// Where RabbitMQ's management API is, if --from is an AMQP URL [default: its port plus 10000]
    #[arg(long, value_name = "URL")]
    management: Option<String>,
    /// The authorities that vouch for RabbitMQ's certificates, in PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
struct Progress {
    moved: u64,
    total: u64,
    obstacle: Option<String>,
    remaining: Option<Vec<Remaining>>,
}

impl Migrate {
    pub async fn run(self, mut client: Client, output: &Output) -> Result<(), Failure> {
        let source = Source::new(&self, output).map_err(|error| Failure::new(Exit::Usage, format!("{error:#}")))?;
        let unavailable = |error: anyhow::Error| Failure::new(Exit::Unavailable, format!("{error:#}"));
        let reading = output.spinner("Reading the definitions");
        let management = Management::new(&source, client.timeout());
        let inventory = Inventory::take(&management, &source).await.map_err(unavailable)?;
        drop(reading);
        let uri =
            if self.definitions_only { None } else { Some(source.amqp_uri(&inventory.overview).map_err(unavailable)?) };
        output.banner(&format!("Migrating {} at {} to {} ...", inventory.product(), source.management, client.node))?;

        client.be_patient();
        let copies = !self.dry_run && !self.messages_only;
        let order =
            json!({ "definitions": inventory.definitions, "with_shovels": self.with_shovels, "dry_run": !copies });
        let adoption: Adoption =
            client.fetch(Call::new(Method::POST, &["migration", "definitions"]).json(&order)).await?;
        let mut report = Report::new(adoption, &inventory, self.dry_run);
        if !output.is_json() {
            output.lines(report.on_definitions(self.messages_only))?;
        }

        if let Some(uri) = uri {
            let (queues, stranded) = inventory.movable_queues(&report.notes);
            let (order, began) = (json!({ "uri": uri, "queues": queues, "dry_run": self.dry_run }), Instant::now());
            let last = tokio::select! {
                last = follow(&client, &order, output) => last?,
                Ok(()) = tokio::signal::ctrl_c() => return Err(Failure::new(Exit::Failed, format!("Interrupted. {AGAIN}"))),
            };
            report.add_messages(last.moved, last.remaining.into_iter().flatten().chain(stranded));
            if !output.is_json() {
                output.lines(report.on_messages(began.elapsed()))?;
            }
        }
        if output.is_json() {
            output.json(&json!(report))?;
        }
        if self.dry_run || report.remaining.is_empty() {
            return Ok(());
        }
        Err(Failure::new(Exit::TimedOut, format!("Messages may remain at the source, as listed. {AGAIN}")))
    }
}

/// The node moves messages for as long as this listens.
async fn follow(client: &Client, order: &Value, output: &Output) -> Result<Progress, Failure> {
    let mut body = client.stream(Call::new(Method::POST, &["migration", "messages"]).json(order)).await?.into_body();
    let (bar, mut unread) = (output.progress("Moving messages", Some(0)), Vec::new());
    while let Some(Ok(frame)) = body.frame().await {
        unread.extend_from_slice(&frame.into_data().unwrap_or_default());
        while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
            let progress: Progress = serde_json::from_slice(&unread[..end]).map_err(Failure::bad_json)?;
            unread.drain(..=end);
            if progress.remaining.is_some() {
                return Ok(progress);
            }
            bar.set_length(progress.total);
            bar.set_position(progress.moved);
            bar.set_message(printable(&progress.obstacle.unwrap_or_default()));
        }
    }
    Err(Failure::new(Exit::Unavailable, format!("Lost the connection to {}. {AGAIN}", client.node)))
}
