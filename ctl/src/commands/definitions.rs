//! Exporting and importing definitions.

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::Value;

use super::Context;
use crate::client::{Call, Refusal};
use crate::failure::{Exit, Failure};
use crate::text_input::read_upload;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Write out all users, virtual hosts, permissions, policies, parameters, queues, exchanges and bindings
    ExportDefinitions(Export),
    /// Add all that an export holds, or nothing if any of it is refused
    ImportDefinitions(Import),
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::ExportDefinitions(to) => export(context, to).await,
            Self::ImportDefinitions(from) => import(context, from).await,
        }
    }
}

#[derive(Args)]
pub struct Export {
    /// Where to write the JSON, or - for standard output
    file: PathBuf,
    /// Accepted for rabbitmqctl's sake
    #[arg(long, hide = true, value_parser = ["json"])]
    format: Option<String>,
}

#[derive(Args)]
pub struct Import {
    /// The JSON to read, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Accepted for rabbitmqctl's sake
    #[arg(long, hide = true, value_parser = ["json"])]
    format: Option<String>,
}

async fn export(Context { mut client, output, .. }: Context<'_>, Export { file, .. }: Export) -> Result<(), Failure> {
    let document: Value = client.get(&["definitions"]).await?;
    if file == *"-" {
        return Ok(output.json(&document)?);
    }
    output.banner(&format!(r#"Exporting definitions in JSON to a file at "{}" ..."#, file.display()))?;
    // It holds the hashes of passwords.
    let opened = leveret_os::files::options_with_mode(0o600).write(true).create(true).truncate(true).open(&file);
    opened
        .and_then(|mut out| out.write_all(format!("{document:#}\n").as_bytes()))
        .map_err(|error| Failure::in_file(&file, error))
}

async fn import(Context { mut client, output, .. }: Context<'_>, Import { file, .. }: Import) -> Result<(), Failure> {
    let document = read_upload(&file)?;
    let source = if file == *"-" { "standard input".to_owned() } else { format!(r#"a file at "{}""#, file.display()) };
    output.banner(&format!("Importing definitions in JSON from {source} ..."))?;
    let _spinner = output.spinner("Importing");
    match client.call(Call::new(Method::POST, &["definitions"]).body(document)).await {
        Ok(_) => Ok(()),
        Err(Refusal::Rejected(reason)) => Err(Failure::new(Exit::BadData, format!("nothing was imported: {reason}"))),
        Err(other) => Err(other.into()),
    }
}
