//! `rabbitmq-streams`' commands.

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::{Value, json};

use super::lookup::missing;
use super::{manage, settings};
use crate::client::Refusal;
use crate::commands::upkeep::Member;
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};
use crate::json::items;

const DEFAULT_PARTITIONS: u32 = 3;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Add a stream with partitions
    AddSuperStream(AddSuperStream),
    /// Delete a stream with partitions
    DeleteSuperStream { name: Name },
    /// Give a plain stream, or one partition, a replica on a node
    AddReplica(Member),
    /// Take the replica of a plain stream, or of one partition, off a node
    DeleteReplica(Member),
    /// Show the replicas of a plain stream, or of one partition
    StreamStatus { stream: Name },
    /// Set how long a plain or a super stream keeps its records
    SetStreamRetentionPolicy {
        stream: Name,
        /// A number and one of Y, M, D, h, m and s, such as 7D
        max_age: String,
    },
}

#[derive(Args)]
pub struct AddSuperStream {
    name: Name,
    /// How many [default: 3]
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    /// A partition NAME-KEY for each key
    #[arg(long, alias = "routing-keys", value_name = "KEY,...", conflicts_with = "partitions")]
    binding_keys: Option<String>,
    /// Of each partition, such as 20gb
    #[arg(long, value_name = "SIZE", value_parser = settings::bytes)]
    max_length_bytes: Option<i64>,
    /// In ISO 8601, such as PT10M30S or P5DT8H
    #[arg(long, value_name = "DURATION", value_parser = iso_age)]
    max_age: Option<String>,
    /// Such as 500mb
    #[arg(long, value_name = "SIZE", value_parser = settings::bytes)]
    stream_max_segment_size_bytes: Option<i64>,
    /// Where the partitions' leaders go
    #[arg(long, value_parser = ["client-local", "balanced"])]
    leader_locator: Option<String>,
    /// How many nodes keep each partition [default: all]
    #[arg(long, value_name = "N")]
    initial_cluster_size: Option<u32>,
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::AddSuperStream(add) => add.run(context).await,
            Self::DeleteSuperStream { name } => delete_super_stream(context, &name).await,
            Self::AddReplica(member) => member.set(context, Method::POST, "add").await,
            Self::DeleteReplica(member) => member.set(context, Method::DELETE, "delete").await,
            Self::StreamStatus { stream } => status(context, &stream).await,
            Self::SetStreamRetentionPolicy { stream, max_age } => {
                context
                    .output
                    .banner(&format!("Setting retention policy of stream queue {stream} to {max_age} ..."))?;
                manage::patch(&mut context, &stream, json!({ "set": { "max-age": max_age } })).await
            }
        }
    }
}

impl AddSuperStream {
    async fn run(self, Context { mut client, vhost, output, .. }: Context<'_>) -> Result<(), Failure> {
        output.banner("Adding a super stream...")?;
        let arguments = [
            ("x-max-length-bytes", self.max_length_bytes.map(Value::from)),
            ("x-max-age", self.max_age.map(Value::from)),
            ("x-stream-max-segment-size-bytes", self.stream_max_segment_size_bytes.map(Value::from)),
            ("x-queue-leader-locator", self.leader_locator.map(Value::from)),
            ("x-initial-cluster-size", self.initial_cluster_size.map(Value::from)),
        ];
        let partitions = self.binding_keys.is_none().then(|| self.partitions.unwrap_or(DEFAULT_PARTITIONS));
        let body = manage::layout(partitions, self.binding_keys, arguments.map(|(name, value)| (name.into(), value)));
        let added = client.send(Method::PUT, &["streams", vhost, &self.name], Some(body)).await;
        added.map_err(Refusal::missing(Failure::no_vhost(vhost)))?;
        Ok(output.banner(&format!("Super stream {} has been created", self.name))?)
    }
}

async fn delete_super_stream(
    Context { mut client, vhost, output, .. }: Context<'_>,
    name: &str,
) -> Result<(), Failure> {
    output.banner("Deleting a super stream...")?;
    let deleted = client.send(Method::DELETE, &["stream", "super-streams", vhost, name], None).await;
    let text = format!("stream_not_found: there is no super stream '{name}' in vhost '{vhost}'");
    deleted.map_err(Refusal::missing(Failure::new(Exit::Software, text)))?;
    Ok(output.banner(&format!("Super stream {name} has been deleted"))?)
}

/// Only the leader tells its offsets. The others have how many log entries they lack.
async fn status(Context { mut client, vhost, output, .. }: Context<'_>, name: &str) -> Result<(), Failure> {
    output.banner(&format!("Status of stream {name} on node {} ...", client.node))?;
    let queue: Value = client.get(&["queues", vhost, name]).await.map_err(missing(name, vhost))?;
    if queue["type"] != "stream" {
        return Err(Failure::new(
            Exit::Unavailable,
            format!("'{name}' is not a stream; see `leveretctl quorum_status`"),
        ));
    }
    let stream = &queue["stream"];
    let row = |replica: &Value| match replica["state"].as_str() {
        Some("leader") => json!({
            "role": "writer",
            "node": replica["node"],
            "epoch": queue["term"],
            "committed_offset": stream["next_offset"].as_i64().map(|next| next - 1),
            "first_offset": stream["first_offset"],
            "segments": stream["segments"],
            "state": replica["state"],
            "lag": 0,
        }),
        _ => json!({ "role": "replica", "node": replica["node"], "state": replica["state"], "lag": replica["lag"] }),
    };
    let columns = ["role", "node", "epoch", "committed_offset", "first_offset", "segments", "state", "lag"];
    let rows = Vec::from_iter(items(&queue["replicas"]).iter().map(row));
    Ok(output.known_fields(&columns, &rows)?)
}

/// A month and a year are as long as in an `x-max-age`.
fn iso_age(text: &str) -> Result<String, &'static str> {
    const DAY: i64 = 86_400_000;
    let total = |part: &str, units: &[(char, i64)]| {
        part.split_inclusive(char::is_alphabetic).try_fold(0_i64, |sum, term| {
            let (number, unit) = units.iter().find_map(|&(letter, unit)| Some((term.strip_suffix(letter)?, unit)))?;
            sum.checked_add(i64::from(number.parse::<u32>().ok()?).checked_mul(unit)?)
        })
    };
    let milliseconds = text.strip_prefix('P').and_then(|rest| {
        let (date, time) = rest.split_once('T').unwrap_or((rest, ""));
        let date = total(date, &[('Y', 365 * DAY), ('M', 30 * DAY), ('W', 7 * DAY), ('D', DAY)])?;
        date.checked_add(total(time, &[('H', 3_600_000), ('M', 60_000), ('S', 1000)])?)
    });
    milliseconds.filter(|&ms| ms > 0).map(settings::age).ok_or("expected a duration such as PT10M30S or P5DT8H")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_become_ages() {
        assert_eq!(
            ["PT10M30S", "P5DT8H", "P1M", "PT1M"].map(|text| iso_age(text).unwrap()),
            ["630s", "128h", "30D", "1m"]
        );
        for text in ["", "P", "PT0S", "10M", "P1H", "PT5", "P-1D", "P4000000000Y"] {
            assert!(iso_age(text).is_err(), "{text}");
        }
    }
}
