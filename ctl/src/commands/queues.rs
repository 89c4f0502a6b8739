//! Listing queues.

use std::time::Duration;

use clap::Args;
use serde_json::{Map, Value, json};

use super::Context;
use crate::failure::Failure;
use crate::output::as_text;

const COLUMNS: [&str; 21] = [
    "name",
    "type",
    "state",
    "durable",
    "auto_delete",
    "exclusive",
    "arguments",
    "policy",
    "operator_policy",
    "effective_policy_definition",
    "messages",
    "messages_ready",
    "messages_unacknowledged",
    "consumers",
    "leader",
    "members",
    "online",
    "slave_pids",
    "synchronised_slave_pids",
    "mirror_pids",
    "synchronised_mirror_pids",
];

#[derive(Args)]
pub struct List {
    /// Separated by spaces or commas
    #[arg(value_name = "COLUMN", value_parser = COLUMNS, value_delimiter = ',', default_values = ["name", "messages"])]
    columns: Vec<String>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args)]
#[group(multiple = false)]
struct Filter {
    /// Only the queues that answer
    #[arg(long)]
    online: bool,
    /// Only the queues that do not answer
    #[arg(long)]
    offline: bool,
    /// Only the queues that this node leads
    #[arg(long)]
    local: bool,
}

pub async fn list(mut context: Context<'_>, List { columns, filter }: List, timeout: Duration) -> Result<(), Failure> {
    let output = context.output;
    output.banner(&format!("Timeout: {:.1} seconds ...", timeout.as_secs_f64()))?;
    output.banner(&format!("Listing queues for vhost {} ...", context.vhost))?;
    let columns: Vec<_> = columns.iter().map(String::as_str).collect();
    let queues = context.list("queues").await?;
    let wanted = queues.iter().filter(|queue| filter.admits(queue, &context.client.node));
    let rows = wanted.map(|queue| columns.iter().map(|column| cell(queue, column, output.is_json())).collect());
    Ok(output.table(&columns, rows.collect())?)
}

impl Filter {
    fn admits(&self, queue: &Value, this_node: &str) -> bool {
        let is_hidden = if queue["state"] == "running" { self.offline } else { self.online };
        !is_hidden && (!self.local || queue["node"] == this_node)
    }
}

/// What is unknown, or does not apply, is empty. Tables are written as `rabbitmqctl` writes Erlang's lists of pairs.
fn cell(queue: &Value, column: &str, as_json: bool) -> Value {
    let field = match column {
        "slave_pids" | "mirror_pids" => "slave_nodes",
        "synchronised_slave_pids" | "synchronised_mirror_pids" => "synchronised_slave_nodes",
        same => same,
    };
    match &queue[field] {
        Value::Null => "".into(),
        Value::Object(table) => match (field == "arguments", as_json) {
            (true, true) => table.iter().map(|(name, value)| json!([name, field_type(value), value])).collect(),
            (true, false) => list_of(table, ",", |name, value| format!("{{{name:?},{value}}}")),
            (false, true) => table.iter().map(|(name, value)| json!([name, value])).collect(),
            (false, false) => list_of(table, ", ", |name, value| format!("{{<<{name:?}>>, {}}}", as_text(value))),
        },
        other => other.clone(),
    }
}

fn list_of(table: &Map<String, Value>, separator: &str, pair: fn(&str, &Value) -> String) -> Value {
    let pairs: Vec<_> = table.iter().map(|(name, value)| pair(name, value)).collect();
    format!("[{}]", pairs.join(separator)).into()
}

/// The type that the value would have if it had been declared over HTTP.
fn field_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "void",
        Value::Bool(_) => "bool",
        Value::Number(number) if number.is_f64() => "double",
        Value::Number(_) => "long",
        Value::String(_) => "longstr",
        Value::Array(_) => "array",
        Value::Object(_) => "table",
    }
}
