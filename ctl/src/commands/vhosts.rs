//! Adding, changing, deleting and listing virtual hosts.

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::json;

use super::columns::Columns;
use super::{Context, Name};
use crate::client::Refusal;
use crate::failure::Failure;

const VHOSTS: Columns = Columns {
    fields: &[
        "name",
        "description",
        "tags",
        "default_queue_type",
        "tracing",
        "cluster_state",
        "protected_from_deletion",
    ],
    renamed: &[],
    unmeasured: &[],
};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Add a virtual host
    AddVhost(Described),
    /// Change a virtual host's description, tags or default queue type
    UpdateVhostMetadata(Described),
    /// Delete a virtual host with all that is in it, and close its connections
    DeleteVhost(Named),
    /// Have delete_vhost refuse a virtual host
    EnableVhostDeletionProtection(Named),
    /// Let a virtual host be deleted again
    DisableVhostDeletionProtection(Named),
    /// List the virtual hosts
    ListVhosts(List),
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::AddVhost(vhost) => add(context, vhost).await,
            Self::UpdateVhostMetadata(vhost) => update(context, vhost).await,
            Self::DeleteVhost(vhost) => delete(context, vhost).await,
            Self::EnableVhostDeletionProtection(vhost) => protect(context, vhost, true).await,
            Self::DisableVhostDeletionProtection(vhost) => protect(context, vhost, false).await,
            Self::ListVhosts(wanted) => list(context, wanted).await,
        }
    }
}

#[derive(Args)]
pub struct Described {
    name: Name,
    #[arg(long)]
    description: Option<String>,
    /// Separated by commas
    #[arg(long)]
    tags: Option<String>,
    /// The type of a durable queue that is declared without one
    #[arg(long, value_parser = ["classic", "quorum", "stream"])]
    default_queue_type: Option<String>,
}

#[derive(Args)]
pub struct Named {
    name: Name,
}

#[derive(Args)]
pub struct List {
    /// Separated by spaces or commas
    #[arg(value_name = "COLUMN", value_delimiter = ',', default_value = "name")]
    #[arg(value_parser = VHOSTS.parser())]
    columns: Vec<String>,
}

async fn add(context: Context<'_>, vhost: Described) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Adding vhost "{}" ..."#, vhost.name))?;
    put(context, vhost).await
}

async fn update(mut context: Context<'_>, vhost: Described) -> Result<(), Failure> {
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

async fn delete(Context { mut client, output, .. }: Context<'_>, Named { name }: Named) -> Result<(), Failure> {
    output.banner(&format!(r#"Deleting vhost "{name}" ..."#))?;
    let deleted = client.send(Method::DELETE, &["vhosts", &name], None).await;
    deleted.map(drop).map_err(Refusal::missing(Failure::no_vhost(&name)))
}

async fn protect(mut context: Context<'_>, Named { name }: Named, is_protected: bool) -> Result<(), Failure> {
    let (banner, method) = match is_protected {
        true => (format!(r#"Protecting virtual host "{name}" from removal by updating its metadata..."#), Method::POST),
        false => (
            format!(r#"Removing deletion protection from virtual host "{name}" by updating its metadata..."#),
            Method::DELETE,
        ),
    };
    context.output.banner(&banner)?;
    let changed = context.client.send(method, &["vhosts", &name, "deletion", "protection"], None).await;
    changed.map(drop).map_err(Refusal::missing(Failure::no_vhost(&name)))
}

async fn list(mut context: Context<'_>, List { columns }: List) -> Result<(), Failure> {
    context.output.banner("Listing vhosts ...")?;
    VHOSTS.list(&mut context, &["vhosts"], &columns).await
}
