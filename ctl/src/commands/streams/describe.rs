//! `stream list` and `describe`.

use serde_json::{Value, json};

use super::lookup::missing;
use super::settings::Setting;
use crate::commands::Context;
use crate::failure::Failure;
use crate::json::{entries, items};
use crate::output::as_time;

const REPLICAS: [&str; 4] = ["partition", "state", "leader", "members"];
const SIZES: [&str; 8] = [
    "partition",
    "first_offset",
    "next_offset",
    "records",
    "stored_bytes",
    "raw_bytes",
    "compression_ratio",
    "segments",
];
const CLEANING: [&str; 5] = ["partition", "dirty_bytes", "cleaned_below", "last_cleaned_at", "is_cleaning"];
const POSITIONS: [&str; 5] = ["partition", "name", "offset", "lag", "readers"];

pub async fn list(mut context: Context<'_>) -> Result<(), Failure> {
    context.output.banner(&format!("Listing streams for vhost {} ...", context.vhost))?;
    let mut streams = context.list("streams").await?;
    for stream in &mut streams {
        let replicas = items(&stream["partitions"]).iter().map(|partition| items(&partition["members"]).len()).min();
        (stream["replicas"], stream["partitions"]) = (json!(replicas), items(&stream["partitions"]).len().into());
    }
    let columns = ["name", "partitions", "replicas", "records", "stored_bytes"];
    Ok(context.output.known_fields(&columns, &streams)?)
}

pub async fn describe(mut context: Context<'_>, name: &str) -> Result<(), Failure> {
    let (vhost, output) = (context.vhost, context.output);
    let stream: Value = context.client.get(&["streams", vhost, name]).await.map_err(missing(name, vhost))?;
    context.warn_of_missing_nodes();
    if output.is_json() {
        return Ok(output.json(&stream)?);
    }
    output.banner(&format!("Stream '{name}' in vhost '{vhost}'"))?;
    let partitions = Vec::from_iter(items(&stream["partitions"]).iter().map(readable));
    output.section("Replicas", &REPLICAS, &partitions)?;
    output.section("Records", &SIZES, &partitions)?;
    output.section("Settings", &["partition", "setting", "kafka_name", "value"], &settings(&partitions))?;
    let compacts = |partition: &&Value| {
        partition["settings"]["stream-cleanup-policy"].as_str().is_some_and(|policy| policy.contains("compact"))
    };
    output.section("Cleaning", &CLEANING, &Vec::from_iter(partitions.iter().filter(compacts).cloned()))?;
    let positions = partitions.iter().flat_map(|partition| {
        items(&partition["positions"]).iter().cloned().map(|mut position| {
            position["partition"] = partition["name"].clone();
            position
        })
    });
    Ok(output.section("Positions", &POSITIONS, &Vec::from_iter(positions))?)
}

fn readable(partition: &Value) -> Value {
    let mut shown = partition.clone();
    shown["partition"] = partition["name"].clone();
    shown["compression_ratio"] = json!(partition["compression_ratio"].as_f64().map(|it| (it * 100.0).round() / 100.0));
    shown["last_cleaned_at"] = as_time(&partition["last_cleaned_at"]);
    shown
}

/// Once for all partitions, unless a policy makes them differ.
fn settings(partitions: &[Value]) -> Vec<Value> {
    let are_alike = partitions.iter().all(|partition| partition["settings"] == partitions[0]["settings"]);
    let rows = partitions.iter().take(if are_alike { 1 } else { usize::MAX }).flat_map(|partition| {
        let label = if are_alike { json!("(all)") } else { partition["name"].clone() };
        entries(&partition["settings"]).map(move |(key, value)| {
            let kafka_name = Setting::named(key).ok().and_then(|setting| setting.kafka);
            json!({ "partition": label, "setting": key, "kafka_name": kafka_name, "value": value })
        })
    });
    rows.collect()
}
