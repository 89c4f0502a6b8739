//! `peek`, `move`, `copy`, `replay` and `delete_messages`.

use std::io;

use clap::Args;
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Call, Refusal};
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};
use crate::output::Output;

/// How many messages one request deals with, between two steps of the progress bar.
const STEP: u64 = 50_000;
const SHOWN_IN_A_TABLE: u64 = 200;
const SHOWN_IN_JSON: [&str; 9] = [
    "id",
    "state",
    "redelivered",
    "exchange",
    "routing_key",
    "properties",
    "payload_bytes",
    "payload_encoding",
    "payload",
];

/// The route, and the words for doing it and for having done it.
pub type Verb = [&'static str; 3];
pub const MOVE: Verb = ["move", "Moving", "Moved"];
pub const COPY: Verb = ["copy", "Copying", "Copied"];
pub const REPLAY: Verb = ["replay", "Replaying", "Replayed"];
const DELETE: Verb = ["delete", "Deleting", "Deleted"];

#[derive(Args)]
pub struct Chosen {
    queue: Name,
    /// Only these, as `peek` shows them: for example 7,12-20
    #[arg(long)]
    ids: Option<String>,
    /// Pass over this many first
    #[arg(long, default_value_t = 0)]
    offset: u64,
    /// This many at most [default: 10 for peek, and else all]
    #[arg(short, long)]
    count: Option<u64>,
}

#[derive(Args)]
pub struct Peek {
    #[command(flatten)]
    chosen: Chosen,
    #[arg(long, value_parser = ["ready", "delayed", "unacknowledged"])]
    state: Option<String>,
    /// Show this much of each body [default: all with --formatter json, and else 200]
    #[arg(long, value_name = "BYTES")]
    truncate: Option<u64>,
}

#[derive(Args)]
pub struct Carry {
    #[command(flatten)]
    chosen: Chosen,
    /// The queue that gets them
    to: Name,
    /// Its virtual host, if that is another
    #[arg(long)]
    to_vhost: Option<Name>,
}

#[derive(Deserialize)]
struct Tally {
    done: u64,
    skipped: u64,
    last_id: Option<String>,
}

impl Peek {
    pub async fn run(self, Context { mut client, vhost, output, .. }: Context<'_>) -> Result<(), Failure> {
        let Chosen { queue, ids, mut offset, count } = self.chosen;
        let truncate = self.truncate.or(usual_truncation(output)).map(|most| most.to_string());
        let (count, mut messages) = (count.unwrap_or(10), Vec::<Value>::new());
        while (messages.len() as u64) < count {
            let after = messages.last().and_then(|message| message["id"].as_str());
            let given = [
                ("ids", ids.as_deref()),
                ("after", after),
                ("state", self.state.as_deref()),
                ("truncate", truncate.as_deref()),
            ];
            let call = Call::new(Method::GET, &["queues", vhost, &queue, "messages"])
                .query("offset", std::mem::take(&mut offset))
                .query("count", count - messages.len() as u64);
            let call = given.into_iter().fold(call, Call::query_if_given);
            let more: Vec<Value> =
                client.fetch(call).await.map_err(Refusal::missing(Failure::no_queue(&queue, vhost)))?;
            if more.is_empty() {
                break;
            }
            messages.extend(more);
        }
        let columns = ["id", "state", "exchange", "routing_key", "payload_bytes", "payload_encoding", "payload"];
        Ok(show_messages(output, &columns, messages)?)
    }
}

/// How much of each body to ask for.
pub fn usual_truncation(output: &Output) -> Option<u64> {
    (!output.is_json()).then_some(SHOWN_IN_A_TABLE)
}

/// JSON has more than the table's `columns`.
pub fn show_messages(output: &Output, columns: &[&str], messages: Vec<Value>) -> io::Result<()> {
    let columns = if output.is_json() { &SHOWN_IN_JSON } else { columns };
    output.fields(columns, &messages)
}

impl Carry {
    pub async fn run(self, verb: Verb, context: Context<'_>) -> Result<(), Failure> {
        self.chosen.run(verb, json!({ "to": *self.to, "to_vhost": self.to_vhost.as_deref() }), context).await
    }
}

impl Chosen {
    pub async fn delete(self, context: Context<'_>) -> Result<(), Failure> {
        if self.ids.is_none() && self.count.is_none() {
            return Err(Failure::new(
                Exit::Usage,
                "choose the messages with --ids or --count; purge_queue deletes all",
            ));
        }
        self.run(DELETE, json!({}), context).await
    }

    pub async fn run(self, [route, doing, did]: Verb, mut body: Value, context: Context<'_>) -> Result<(), Failure> {
        let (Context { mut client, vhost, output, .. }, queue) = (context, &*self.queue);
        let missing = || Refusal::missing(Failure::no_queue(queue, vhost));
        output.banner(&format!("{doing} messages of queue '{queue}' in vhost '{vhost}' ..."))?;
        client.be_patient();
        // No more than are there now: a replayed message may die again, and come back.
        let counts: Value = client.get(&["queues", vhost, queue]).await.map_err(missing())?;
        let present = counts[if route == "delete" { "messages" } else { "messages_ready" }].as_u64();
        let total = present.unwrap_or(u64::MAX).saturating_sub(self.offset).min(self.count.unwrap_or(u64::MAX));
        let progress = output.progress(doing, (self.ids.is_none() && present.is_some()).then_some(total));
        (body["ids"], body["offset"]) = (json!(self.ids), json!(self.offset));
        let (mut done, mut skipped) = (0, 0);
        loop {
            let count = STEP.min(total - done - skipped);
            body["count"] = count.into();
            let call = Call::new(Method::POST, &["queues", vhost, queue, "messages", route]).json(&body);
            let tally: Tally = client.fetch(call).await.map_err(missing()).inspect_err(|_| {
                if done > 0 {
                    output.warn(&format!("{did} {done} messages in earlier steps"));
                }
            })?;
            (done, skipped) = (done + tally.done, skipped + tally.skipped);
            progress.set_position(done + skipped);
            if tally.done + tally.skipped < count || done + skipped == total {
                break;
            }
            (body["after"], body["offset"]) = (json!(tally.last_id), Value::Null);
        }
        drop(progress);
        let why = if route == "replay" { "they name no queue that exists, or were consumed" } else { "consumed" };
        let left = if skipped > 0 { format!("; left {skipped} ({why} meanwhile)") } else { String::new() };
        let noun = if done == 1 { "message" } else { "messages" };
        Ok(output.either(&json!({ "done": done, "skipped": skipped }), [format!("{did} {done} {noun}{left}")])?)
    }
}
