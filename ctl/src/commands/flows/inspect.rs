//! `flow list`, `status`, `history`, `bulletins` and `peek`.

use clap::Args;
use hyper::Method;
use serde_json::{Value, json};

use super::explain;
use crate::client::Call;
use crate::commands::messages::{show_messages, usual_truncation};
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};
use crate::json::{entries, items};
use crate::output::as_time;

const FLOWS: [&str; 9] =
    ["name", "revision", "components", "running", "stopped", "invalid", "queued", "errors", "owner"];
const COMPONENTS: [&str; 8] =
    ["component", "type", "state", "node", "messages_in", "messages_out", "failed", "held_failures"];
const CONNECTIONS: [&str; 6] = ["from", "to", "messages", "bytes", "max_messages", "is_full"];
const BULLETINS: [&str; 7] = ["time", "flow", "component", "node", "level", "count", "text"];

#[derive(Args)]
pub struct Peek {
    flow: Name,
    /// A component and its output, such as read.success or read.failure
    from: Name,
    /// The component that the connection leads to, if there are several
    to: Option<String>,
    /// Pass over this many first
    #[arg(long, default_value_t = 0)]
    offset: u64,
    /// This many at most
    #[arg(short, long, default_value_t = 10)]
    count: u64,
    /// Show this much of each body [default: all with --formatter json, and else 200]
    #[arg(long, value_name = "BYTES")]
    truncate: Option<u64>,
}

pub async fn list(mut context: Context<'_>) -> Result<(), Failure> {
    context.output.banner(&format!("Listing flows for vhost {} ...", context.vhost))?;
    let flows = context.list("flows").await?;
    Ok(context.output.known_fields(&FLOWS, &flows)?)
}

pub async fn status(mut context: Context<'_>, flow: &str) -> Result<(), Failure> {
    let (vhost, output) = (context.vhost, context.output);
    let status: Value = context.client.get(&["flows", vhost, flow, "status"]).await.map_err(explain(flow, vhost))?;
    context.warn_of_missing_nodes();
    if output.is_json() {
        return Ok(output.json(&status)?);
    }
    output.banner(&format!("Flow '{flow}' in vhost '{vhost}', revision {}", status["revision"]))?;
    let (mut components, mut counters, mut problems) = (Vec::new(), Vec::new(), Vec::new());
    for (name, component) in entries(&status["components"]) {
        let mut row = component.clone();
        row["component"] = name.as_str().into();
        if component["is_paused"] == true {
            row["state"] = "paused".into();
        }
        components.push(row);
        let counter = |(counter, value)| json!({ "component": name, "counter": counter, "value": value });
        counters.extend(entries(&component["counters"]).map(counter));
        problems.extend(problems_of(component).map(|text| json!({ "component": name, "problem": text })));
    }
    output.section("Components", &COMPONENTS, &components)?;
    output.section("Connections", &CONNECTIONS, items(&status["connections"]))?;
    output.section("Counters", &["component", "counter", "value"], &counters)?;
    Ok(output.section("Problems", &["component", "problem"], &problems)?)
}

/// What makes it invalid, and what holds it up or else went wrong last.
fn problems_of(component: &Value) -> impl Iterator<Item = &Value> {
    let bulletins = items(&component["bulletins"]).iter().filter(|bulletin| bulletin["level"] != "info");
    let last = bulletins.max_by_key(|bulletin| bulletin["at"].as_u64()).map(|bulletin| &bulletin["text"]);
    items(&component["problems"]).iter().chain(component.get("obstacle").filter(|it| !it.is_null()).or(last))
}

pub async fn history(Context { mut client, vhost, output, .. }: Context<'_>, flow: &str) -> Result<(), Failure> {
    let changes = client.get(&["flows", vhost, flow, "history"]).await.map_err(explain(flow, vhost))?;
    let columns = ["time", "revision", "by", "summary"];
    Ok(output.known_fields(&columns, &in_order_of_time(changes))?)
}

pub async fn bulletins(mut context: Context<'_>, flow: Option<&str>) -> Result<(), Failure> {
    let vhost = context.vhost;
    match flow {
        Some(flow) => drop(context.client.get::<Value>(&["flows", vhost, flow]).await.map_err(explain(flow, vhost))?),
        None => context.expect_vhost(vhost).await?,
    }
    let mut found = context.gather(Call::new(Method::GET, &["flow-bulletins"]).query("vhost", vhost)).await?;
    found.retain(|bulletin| flow.is_none_or(|flow| bulletin["flow"] == flow));
    Ok(context.output.known_fields(&BULLETINS, &in_order_of_time(found))?)
}

/// The API gives the newest first, and a terminal shows the last lines best. Each gets its `time` as text.
pub fn in_order_of_time(mut rows: Vec<Value>) -> Vec<Value> {
    rows.reverse();
    rows.iter_mut().for_each(|row| row["time"] = as_time(&row["at"]));
    rows
}

impl Peek {
    pub async fn run(self, Context { mut client, vhost, output, .. }: Context<'_>) -> Result<(), Failure> {
        let flow = &*self.flow;
        let status: Value = client.get(&["flows", vhost, flow, "status"]).await.map_err(explain(flow, vhost))?;
        let from = if self.from.contains('.') { self.from.to_string() } else { format!("{}.success", self.from) };
        let to = destination(&status, &from, self.to.as_deref()).map_err(|cause| Failure::new(Exit::BadData, cause))?;
        let mut messages = Vec::new();
        while (messages.len() as u64) < self.count {
            let call = Call::new(Method::GET, &["flows", vhost, flow, "messages"])
                .query("from", &from)
                .query_if_given(("to", to))
                .query("skip", self.offset.saturating_add(messages.len() as u64))
                .query("count", self.count - messages.len() as u64)
                .query_if_given(("truncate", self.truncate.or(usual_truncation(output))));
            let more: Vec<Value> = client.fetch(call).await.map_err(explain(flow, vhost))?;
            if more.is_empty() {
                break;
            }
            messages.extend(more);
        }
        let mut columns = vec!["id", "state", "payload_bytes", "payload_encoding", "payload"];
        if from.ends_with(".failure") {
            messages.iter_mut().for_each(|it| it["reason"] = it["properties"]["headers"]["failure_reason"].clone());
            columns.insert(2, "reason");
        }
        Ok(show_messages(output, &columns, messages)?)
    }
}

/// `None` for the queue that keeps the failures of a component.
fn destination<'a>(status: &'a Value, from: &str, to: Option<&str>) -> Result<Option<&'a str>, String> {
    let ends = |connection: &'a Value| Some((connection["from"].as_str()?, connection["to"].as_str()?));
    let all = Vec::from_iter(items(&status["connections"]).iter().filter_map(ends));
    let keeps_failures = from.strip_suffix(".failure").is_some_and(|name| status["components"].get(name).is_some());
    match Vec::from_iter(all.iter().filter(|ends| ends.0 == from && to.is_none_or(|to| ends.1 == to)))[..] {
        [(_, to)] => Ok(Some(to)),
        [] if keeps_failures && to.is_none() => Ok(None),
        _ => {
            let choices = all.iter().map(|(from, to)| format!("{from} {to}, "));
            Err(format!("name one of the flow's connections: {}or COMPONENT.failure", String::from_iter(choices)))
        }
    }
}
