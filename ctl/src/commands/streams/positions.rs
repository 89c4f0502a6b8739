//! `stream reset_position` and `forget_position`.

use clap::Args;
use hyper::Method;
use serde_json::{Value, json};

use super::lookup::{Stream, missing};
use crate::client::{Call, Refusal};
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};

#[derive(Args)]
pub struct Chosen {
    stream: Name,
    /// The name of the position: a group, a consumer tag, or what `consume --position` was given
    name: Name,
    /// Only on this one: its name, binding key or number
    #[arg(long)]
    partition: Option<String>,
}

#[derive(Args)]
pub struct Reset {
    #[command(flatten)]
    chosen: Chosen,
    /// first, last, next, an offset, an age such as 1h, or a time such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "START")]
    to: String,
}

/// The request that stores a position, on one partition or on all.
pub fn store(vhost: &str, stream: &str, name: &str, to: &str, partition: Option<&str>) -> Call {
    Call::new(Method::PUT, &["streams", vhost, stream, "positions", name])
        .json(&json!({ "to": to, "partition": partition }))
}

impl Reset {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (Chosen { stream, name, partition }, vhost) = (&self.chosen, context.vhost);
        let chosen = Stream::find(&mut context, stream).await?.choose(partition.as_deref())?;
        let only = chosen.first().filter(|_| partition.is_some()).map(|partition| &*partition.name);
        context.output.banner(&format!("Setting position '{name}' of stream '{stream}' to {} ...", self.to))?;
        context.client.call(store(vhost, stream, name, &self.to, only)).await.map_err(missing(stream, vhost))?;

        let partitions = Stream::find(&mut context, stream).await?.choose(only)?;
        let rows = partitions.iter().filter_map(|partition| {
            let position = partition.position(name)?;
            Some(vec![Value::from(&*partition.name), position.offset.into(), position.lag.into()])
        });
        Ok(context.output.table(&["partition", "offset", "lag"], rows.collect())?)
    }
}

impl Chosen {
    pub async fn forget(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (Self { stream, name, partition }, vhost) = (&self, context.vhost);
        let chosen = Stream::find(&mut context, stream).await?.choose(partition.as_deref())?;
        let only = chosen.first().filter(|_| partition.is_some()).map(|partition| &partition.name);
        context.output.banner(&format!("Forgetting position '{name}' of stream '{stream}' ..."))?;
        let call = Call::new(Method::DELETE, &["streams", vhost, stream, "positions", name]);
        let forgotten = context.client.call(call.query_if_given(("partition", only))).await;
        let text = format!("there is no position '{name}'; `leveretctl stream describe` lists them");
        forgotten.map(drop).map_err(Refusal::missing(Failure::new(Exit::BadData, text)))
    }
}
