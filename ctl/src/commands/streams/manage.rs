//! `stream create`, `alter` and `delete`.

use clap::{ArgGroup, Args, value_parser};
use hyper::Method;
use serde_json::{Map, Value, json};

use super::lookup::{Stream, missing};
use super::settings::{Choice, Setting};
use crate::client::Refusal;
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};

#[derive(Args)]
pub struct Create {
    stream: Name,
    /// More than one make a super stream, with the partitions STREAM-0, STREAM-1 and so on [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    partitions: Option<u32>,
    /// Make a super stream with a partition STREAM-KEY for each key
    #[arg(long, value_name = "KEY,...", conflicts_with = "partitions")]
    binding_keys: Option<String>,
    #[command(flatten)]
    wishes: Wishes,
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
#[command(mut_group("change", |group| group.args(["config", "delete_config", "replication_factor", "partitions"])))]
pub struct Alter {
    stream: Name,
    #[command(flatten)]
    wishes: Wishes,
    /// Put a setting back to what the stream was created with, or else to the default. It may be repeated
    #[arg(long, value_name = "NAME", value_parser = Setting::named)]
    delete_config: Vec<&'static Setting>,
    /// Refused, unless it is the number that the stream has
    #[arg(long, value_name = "N")]
    partitions: Option<usize>,
}

#[derive(Args)]
struct Wishes {
    /// How many nodes keep each partition [default for a new stream: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    replication_factor: Option<u32>,
    /// A setting by Leveret's name or by Kafka's, such as max-age=7D or cleanup.policy=compact. It may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = Choice::parse)]
    config: Vec<Choice>,
}

impl Wishes {
    async fn check(&self, context: &mut Context<'_>, to_delete: &[&Setting]) -> Result<(), Failure> {
        let chosen = self.config.iter().map(|choice| choice.setting).chain(to_delete.iter().copied());
        let mut keys = Vec::from_iter(chosen.map(|setting| setting.key));
        keys.sort_unstable();
        if let Some([key, _]) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Failure::new(Exit::Usage, format!("the setting {key} is given twice")));
        }
        let Some(replicas) = self.replication_factor else { return Ok(()) };
        // The node would settle for as many as there are.
        let nodes = crate::commands::cluster::Status::brief(&mut context.client).await?.disk_nodes.len();
        if replicas as usize > nodes {
            let text = format!("a replication factor of {replicas} needs as many nodes, and the cluster has {nodes}");
            return Err(Failure::new(Exit::Unavailable, text));
        }
        Ok(())
    }
}

impl Create {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (Self { stream, partitions, binding_keys, wishes }, vhost) = (self, context.vhost);
        wishes.check(&mut context, &[]).await?;
        context.output.banner(&format!("Creating stream '{stream}' in vhost '{vhost}' ..."))?;
        let settings = wishes.config.into_iter().map(|Choice { setting, value }| (format!("x-{}", setting.key), value));
        let replicas = ("x-initial-cluster-size".to_owned(), wishes.replication_factor.map(Value::from));
        let body = layout(partitions.filter(|&count| count > 1), binding_keys, settings.chain([replicas]));
        let created = context.client.send(Method::PUT, &["streams", vhost, &stream], Some(body)).await;
        created.map(drop).map_err(Refusal::missing(Failure::no_vhost(vhost)))
    }
}

/// The body of a request that creates a stream.
pub fn layout(
    partitions: Option<u32>,
    binding_keys: Option<String>,
    arguments: impl IntoIterator<Item = (String, Option<Value>)>,
) -> Value {
    let arguments = Value::from_iter(arguments.into_iter().filter_map(|(name, value)| Some((name, value?))));
    match (partitions, binding_keys) {
        (Some(partitions), _) => json!({ "partitions": partitions, "arguments": arguments }),
        (None, Some(keys)) => json!({ "binding-keys": keys, "arguments": arguments }),
        (None, None) => json!({ "arguments": arguments }),
    }
}

impl Alter {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (Self { stream, wishes, delete_config, partitions }, vhost) = (self, context.vhost);
        wishes.check(&mut context, &delete_config).await?;
        let present = Stream::find(&mut context, &stream).await?.partitions;
        if partitions.is_some_and(|wanted| wanted != present.len()) {
            let text = format!(
                "the number of partitions must stay {}: with another, keys would move to other partitions, which \
                 breaks their order and their compaction; create a new stream and copy the records",
                present.len()
            );
            return Err(Failure::new(Exit::Unavailable, text));
        }
        context.output.banner(&format!("Altering stream '{stream}' in vhost '{vhost}' ..."))?;
        let (mut set, mut unset) = (Map::new(), Vec::from_iter(delete_config.iter().map(|setting| setting.key)));
        for Choice { setting, mut value } in wishes.config {
            if let (None, Some(partition)) = (&value, present.first()) {
                let found = context.client.get(&["queues", vhost, &partition.name]).await;
                let queue: Value = found.map_err(missing(&stream, vhost))?;
                value = queue["arguments"].get(format!("x-{}", setting.key)).map(|_| setting.boundless());
            }
            match value {
                Some(value) => drop(set.insert(setting.key.to_owned(), value)),
                None => unset.push(setting.key),
            }
        }
        let body = json!({ "set": set, "unset": unset, "replicas": wishes.replication_factor });
        patch(&mut context, &stream, body).await
    }
}

pub async fn patch(Context { client, vhost, .. }: &mut Context<'_>, stream: &str, body: Value) -> Result<(), Failure> {
    client.send(Method::PATCH, &["streams", vhost, stream], Some(body)).await.map(drop).map_err(missing(stream, vhost))
}

pub async fn delete(Context { mut client, vhost, output, .. }: Context<'_>, stream: &str) -> Result<(), Failure> {
    output.banner(&format!("Deleting stream '{stream}' in vhost '{vhost}' ..."))?;
    client.send(Method::DELETE, &["streams", vhost, stream], None).await.map(drop).map_err(missing(stream, vhost))
}
