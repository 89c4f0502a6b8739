//! `flow endpoint ...`.

use std::path::PathBuf;

use clap::Subcommand;
use hyper::Method;
use serde_json::{Value, json};

use super::apply::without_position;
use super::file::{self, Format};
use super::{catalog, explain_with};
use crate::client::{Call, Refusal};
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};
use crate::output::{as_list, as_text};

const ROUTE: &str = "flow-endpoints";
const COLUMNS: [&str; 5] = ["name", "type", "hosts", "used_by", "problem"];

#[derive(Subcommand)]
pub enum Command {
    /// Create or change an endpoint from a file. The components that use it connect anew
    Apply {
        /// The endpoint's file, or - for standard input
        file: PathBuf,
        /// [default: json if the name ends in .json, and else toml]
        #[arg(long, value_enum)]
        format: Option<Format>,
    },
    /// Write an endpoint as a file that `apply` takes, without its secrets
    Export {
        endpoint: Name,
        /// Where to write it: JSON if the name ends in .json, and else TOML
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// List the endpoints of a virtual host
    List,
    /// Connect to an endpoint from the node, and log in
    Test { endpoint: Name },
    /// Delete an endpoint that no flow uses
    Delete { endpoint: Name },
    /// List the types of endpoints, or show the settings of one
    Types { r#type: Option<Name> },
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (vhost, output) = (context.vhost, context.output);
        match self {
            Self::Apply { file, format } => {
                apply(context, file::read(&file, format.unwrap_or(Format::of(&file)))?).await
            }
            Self::Export { endpoint, file } => {
                let found: Value =
                    context.client.get(&[ROUTE, vhost, &endpoint]).await.map_err(explain(&endpoint, vhost))?;
                file::write(&found["document"], &format!("endpoint '{endpoint}' in vhost '{vhost}'"), &file, output)
            }
            Self::List => list(context).await,
            Self::Test { endpoint } => test(context, &endpoint).await,
            Self::Delete { endpoint } => {
                output.banner(&format!("Deleting endpoint '{endpoint}' in vhost '{vhost}' ..."))?;
                let deleted = context.client.call(Call::new(Method::DELETE, &[ROUTE, vhost, &endpoint])).await;
                deleted.map(drop).map_err(explain(&endpoint, vhost))
            }
            Self::Types { r#type } => catalog::show(context, catalog::ENDPOINTS, r#type.as_deref()).await,
        }
    }
}

async fn apply(mut context: Context<'_>, (name, document): (String, Value)) -> Result<(), Failure> {
    let (vhost, output) = (context.vhost, context.output);
    context.expect_vhost(vhost).await?;
    let saved = context.client.call(Call::new(Method::PUT, &[ROUTE, vhost, &name]).json(&document)).await;
    saved
        .map_err(without_position)
        .map_err(explain(&name, vhost))
        .map_err(|it| it.followed_by("Nothing was changed."))?;
    let found: Value = context.client.get(&[ROUTE, vhost, &name]).await.map_err(explain(&name, vhost))?;
    if let Some(problem) = found["problem"].as_str() {
        output.warn(problem);
    }
    Ok(output.either(&found, [format!("Endpoint '{name}' in vhost '{vhost}' is saved.")])?)
}

async fn list(mut context: Context<'_>) -> Result<(), Failure> {
    let (vhost, output) = (context.vhost, context.output);
    context.expect_vhost(vhost).await?;
    output.banner(&format!("Listing endpoints for vhost {vhost} ..."))?;
    let mut all: Vec<Value> = context.client.get(&[ROUTE, vhost]).await?;
    for endpoint in all.iter_mut().filter(|_| !output.is_json()) {
        for column in ["hosts", "used_by"] {
            endpoint[column] = as_list(&endpoint[column]).into();
        }
    }
    Ok(output.known_fields(&COLUMNS, &all)?)
}

async fn test(Context { mut client, vhost, output, .. }: Context<'_>, name: &str) -> Result<(), Failure> {
    let call = Call::new(Method::POST, &[ROUTE, vhost, name, "test"]).json(&json!({}));
    let found: Value = client.fetch(call).await.map_err(explain(name, vhost))?;
    let (node, text) = (as_text(&found["node"]), as_text(&found["text"]));
    if found["is_working"] != true {
        return Err(Failure::new(Exit::Unavailable, format!("Endpoint '{name}' does not work from {node}: {text}")));
    }
    Ok(output.either(&found, [format!("Endpoint '{name}' works from {node}: {text}")])?)
}

fn explain(name: &str, vhost: &str) -> impl FnOnce(Refusal) -> Failure + use<> {
    explain_with(format!("Endpoint '{name}' was not found in vhost '{vhost}'; see `leveretctl flow endpoint list`"))
}
