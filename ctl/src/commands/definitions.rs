//! Exporting and importing definitions.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use clap::Args;
use hyper::Method;
use serde_json::Value;

use super::Context;
use crate::failure::{Exit, Failure};

#[derive(Args)]
pub struct Export {
    /// Where to write the JSON, or - for standard output
    file: PathBuf,
}

#[derive(Args)]
pub struct Import {
    /// The JSON to read, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
}

impl Import {
    /// Before connecting, since the node does not wait for a slow pipe.
    pub fn read(self) -> Result<(PathBuf, Value), Failure> {
        let text = if self.file == *"-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(&self.file) };
        let text = text.map_err(|error| Failure::new(Exit::BadData, format!("{}: {error}", self.file.display())))?;
        Ok((self.file, serde_json::from_str(&text).map_err(Failure::bad_json)?))
    }
}

pub async fn export(Context { mut client, output, .. }: Context<'_>, Export { file }: Export) -> Result<(), Failure> {
    let document: Value = client.get(&["definitions"]).await?;
    if file == *"-" {
        return Ok(output.json(&document)?);
    }
    output.banner(&format!(r#"Exporting definitions in JSON to a file at "{}" ..."#, file.display()))?;
    // It holds the hashes of passwords.
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(&file);
    let written = opened.and_then(|mut out| out.write_all(format!("{document:#}\n").as_bytes()));
    written.map_err(|error| Failure::new(Exit::BadData, format!("{}: {error}", file.display())))
}

pub async fn import((file, document): (PathBuf, Value), mut context: Context<'_>) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Importing definitions in JSON from a file at "{}" ..."#, file.display()))?;
    context.client.send(Method::POST, &["definitions"], Some(document)).await?;
    Ok(())
}
