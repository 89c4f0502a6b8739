//! Listing exchanges and bindings.

use clap::Subcommand;

use super::Context;
use super::columns::Columns;
use crate::failure::Failure;

const EXCHANGES: Columns = Columns {
    fields: &["name", "type", "durable", "auto_delete", "internal", "arguments", "policy"],
    renamed: &[],
    unmeasured: &[],
};

const BINDINGS: Columns = Columns {
    fields: &["source_kind", "routing_key", "arguments"],
    renamed: &[
        ("source_name", "source"),
        ("destination_name", "destination"),
        ("destination_kind", "destination_type"),
    ],
    unmeasured: &[],
};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// List the exchanges of a virtual host
    ListExchanges {
        /// Separated by spaces or commas
        #[arg(value_name = "COLUMN", value_parser = EXCHANGES.parser(), value_delimiter = ',')]
        #[arg(default_values = ["name", "type"])]
        columns: Vec<String>,
    },
    /// List the bindings of a virtual host
    ListBindings {
        /// Separated by spaces or commas
        #[arg(value_name = "COLUMN", value_parser = BINDINGS.parser(), value_delimiter = ',')]
        #[arg(default_value = "source_name,source_kind,destination_name,destination_kind,routing_key,arguments")]
        columns: Vec<String>,
    },
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let vhost = context.vhost;
        match self {
            Self::ListExchanges { columns } => {
                context.output.banner(&format!("Listing exchanges for vhost {vhost} ..."))?;
                EXCHANGES.list(&mut context, &["exchanges", vhost], &columns).await
            }
            Self::ListBindings { columns } => {
                context.output.banner(&format!("Listing bindings for vhost {vhost}..."))?;
                let mut bindings = BINDINGS.fetch(&mut context, &["bindings", vhost], &columns, &[]).await?;
                bindings.iter_mut().for_each(|binding| binding["source_kind"] = "exchange".into());
                BINDINGS.print(&context, &columns, &bindings)
            }
        }
    }
}
