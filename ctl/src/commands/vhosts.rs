//! Adding, changing, deleting and listing virtual hosts.

use clap::Args;
use hyper::Method;
use serde_json::json;

use super::{Context, Name};
use crate::client::Refusal;
use crate::failure::Failure;

#[derive(Args)]
pub struct Described {
    name: Name,
    #[arg(long)]
    description: Option<String>,
    /// Separated by commas
    #[arg(long)]
    tags: Option<String>,
    /// The type of a durable queue that is declared without one
    #[arg(long, value_parser = ["classic", "quorum"])]
    default_queue_type: Option<String>,
}

#[derive(Args)]
pub struct Delete {
    name: Name,
}

#[derive(Args)]
pub struct List {
    /// Separated by spaces or commas
    #[arg(value_name = "COLUMN", value_delimiter = ',', default_value = "name")]
    #[arg(value_parser = ["name", "description", "tags", "default_queue_type", "tracing", "cluster_state"])]
    columns: Vec<String>,
}

pub async fn add(context: Context<'_>, vhost: Described) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Adding vhost "{}" ..."#, vhost.name))?;
    put(context, vhost).await
}

pub async fn update(mut context: Context<'_>, vhost: Described) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Updating metadata of vhost "{}" ..."#, vhost.name))?;
    context.expect_vhost(&vhost.name).await?;
    put(context, vhost).await
}

async fn put(mut context: Context<'_>, vhost: Described) -> Result<(), Failure> {
    let Described { name, description, tags, default_queue_type } = vhost;
    let body = json!({ "description": description, "tags": tags, "default_queue_type": default_queue_type });
    context.client.send(Method::PUT, &["vhosts", &name], Some(body)).await?;
    Ok(())
}

pub async fn delete(Context { mut client, output, .. }: Context<'_>, Delete { name }: Delete) -> Result<(), Failure> {
    output.banner(&format!(r#"Deleting vhost "{name}" ..."#))?;
    let deleted = client.send(Method::DELETE, &["vhosts", &name], None).await;
    deleted.map(drop).map_err(Refusal::missing(Failure::no_vhost(&name)))
}

pub async fn list(Context { mut client, output, .. }: Context<'_>, List { columns }: List) -> Result<(), Failure> {
    output.banner("Listing vhosts ...")?;
    let columns: Vec<_> = columns.iter().map(String::as_str).collect();
    Ok(output.fields(&columns, &columns, client.get(&["vhosts"]).await?)?)
}
