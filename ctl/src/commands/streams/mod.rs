//! `stream ...`, and `rabbitmq-streams`' commands.

mod consume;
mod describe;
mod lookup;
mod manage;
mod positions;
mod produce;
mod rabbitmq;
mod records;
mod settings;

use clap::Subcommand;

use super::{Context, Name};
use crate::failure::Failure;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Create, describe, write and read streams
    #[command(subcommand)]
    Stream(Action),
    #[command(flatten)]
    Rabbitmq(rabbitmq::Command),
}

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Action {
    /// Create a stream, with partitions if asked
    Create(manage::Create),
    /// Change a stream's settings or its number of replicas
    Alter(manage::Alter),
    /// Show a stream's partitions, replicas, sizes, settings, cleaning and stored positions
    Describe { stream: Name },
    /// List the streams of a virtual host
    List,
    /// Delete a stream with all its partitions and records
    Delete { stream: Name },
    /// Store each line of standard input as a record
    Produce(produce::Produce),
    /// Print a stream's records, which stay in it
    Consume(consume::Consume),
    /// Print the newest value of a key
    Get { stream: Name, key: String },
    /// Set the position from which a named consumer goes on
    #[command(aliases = ["reset-position", "reset-offsets"])]
    ResetPosition(positions::Reset),
    /// Forget a named consumer's position
    #[command(alias = "forget-position")]
    ForgetPosition(positions::Chosen),
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::Stream(action) => action.run(context).await,
            Self::Rabbitmq(command) => command.run(context).await,
        }
    }
}

impl Action {
    async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::Create(create) => create.run(context).await,
            Self::Alter(alter) => alter.run(context).await,
            Self::Describe { stream } => describe::describe(context, &stream).await,
            Self::List => describe::list(context).await,
            Self::Delete { stream } => manage::delete(context, &stream).await,
            Self::Produce(produce) => produce.run(context).await,
            Self::Consume(consume) => consume.run(context).await,
            Self::Get { stream, key } => records::latest(context, &stream, &key).await,
            Self::ResetPosition(reset) => reset.run(context).await,
            Self::ForgetPosition(chosen) => chosen.forget(context).await,
        }
    }
}
