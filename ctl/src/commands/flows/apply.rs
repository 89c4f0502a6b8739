//! `flow apply` and `delete`.

use std::path::PathBuf;

use clap::Args;
use hyper::Method;
use serde::Deserialize;
use serde_json::{Map, json};

use super::explain;
use super::file::{self, Format};
use super::running::{Status, await_start, order};
use crate::client::{Call, Refusal};
use crate::commands::{Context, Name};
use crate::failure::Failure;

#[derive(Args)]
pub struct Apply {
    /// The flow's file, or - for standard input
    file: PathBuf,
    /// Start all its components. New ones start anyway if the whole flow was running
    #[arg(long)]
    start: bool,
    /// Only check the file, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Drop the messages in connections that the file no longer has
    #[arg(long)]
    discard: bool,
    /// [default: json if the name ends in .json, and else toml]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

#[derive(Args)]
pub struct Delete {
    flow: Name,
    /// Even if messages are waiting in it, which are then dropped
    #[arg(long)]
    discard: bool,
}

#[derive(Deserialize)]
struct Saved {
    revision: u64,
}

impl Apply {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (name, document) = file::read(&self.file, self.format.unwrap_or(Format::of(&self.file)))?;
        let (vhost, output) = (context.vhost, context.output);
        let before = match context.client.get::<Status>(&["flows", vhost, &name, "status"]).await {
            Err(Refusal::NotFound | Refusal::NoVhost) => None,
            found => Some(found.map_err(explain(&name, vhost))?),
        };
        let call = Call::new(Method::PUT, &["flows", vhost, &name]).json(&document);
        let saved = context.client.fetch(call.query("discard", self.discard).query("dry_run", self.dry_run)).await;
        let Saved { revision } = saved.map_err(without_position).map_err(|refusal| match refusal {
            Refusal::NotFound | Refusal::NoVhost => Failure::no_vhost(vhost),
            other => with_advice(explain(&name, vhost)(other)).followed_by("Nothing was changed."),
        })?;
        let result = match &before {
            None => "created",
            Some(before) if before.revision == revision => "unchanged",
            Some(_) => "changed",
        };
        let verb = if self.dry_run { "is valid, and would be" } else { "is" };
        output.banner(&format!("Flow '{name}' in vhost '{vhost}' {verb} {result} (revision {revision})."))?;
        if !self.dry_run {
            // Not those that ran: the node stops one that would turn into a source, and it is to stay stopped.
            let running = before.filter(Status::is_all_running);
            let all = document["components"].as_object().into_iter().flat_map(Map::keys);
            let new =
                Vec::from_iter(all.filter(|name| self.start || running.as_ref().is_some_and(|it| !it.runs(name))));
            if !new.is_empty() {
                order(&mut context, &name, "start", json!({ "components": new })).await?;
            }
            await_start(&mut context, &name, |_| true).await?;
        }
        if output.is_json() {
            output.json(&json!({ "name": name, "revision": revision, "result": result, "dry_run": self.dry_run }))?;
        }
        Ok(())
    }
}

impl Delete {
    pub async fn run(self, Context { mut client, vhost, output, .. }: Context<'_>) -> Result<(), Failure> {
        let Self { flow, discard } = self;
        output.banner(&format!("Deleting flow '{flow}' in vhost '{vhost}' ..."))?;
        let deleted = client.call(Call::new(Method::DELETE, &["flows", vhost, &flow]).query("discard", discard)).await;
        deleted.map(drop).map_err(explain(&flow, vhost)).map_err(with_advice)
    }
}

/// It would be a position in the request, and not in the file.
pub fn without_position(mut refusal: Refusal) -> Refusal {
    if let Refusal::Rejected(reason) = &mut refusal
        && let Some((cause, column)) = reason.rsplit_once(" at line 1 column ")
        && column.parse::<usize>().is_ok()
    {
        reason.truncate(cause.len());
    }
    refusal
}

fn with_advice(failure: Failure) -> Failure {
    match failure.text().starts_with("messages are waiting") {
        true => failure.followed_by("`leveretctl flow peek` shows them, and --discard drops them."),
        false => failure,
    }
}
