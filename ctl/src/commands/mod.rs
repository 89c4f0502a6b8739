//! The commands, a file per group.

mod clients;
mod cluster;
mod columns;
mod context;
mod definitions;
mod disaster;
mod flows;
mod health;
mod history;
mod limits;
mod listeners;
mod messages;
mod name;
mod node;
mod parameters;
mod password;
mod permissions;
mod policies;
mod process;
mod queues;
mod replicas;
mod report;
mod routing;
mod shovels;
mod status;
mod streams;
mod upkeep;
mod users;
mod vhosts;
mod waiting;

use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

pub use self::context::Context;
pub use self::name::Name;
use crate::failure::{Exit, Failure};
use crate::migrate::Migrate;
use crate::output::Output;
use crate::{Cli, Target, top};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    #[command(flatten)]
    Process(process::Command),
    #[command(flatten)]
    Connected(Connected),
    /// Print the version of leveretctl
    Version,
    /// Print a script that has a shell complete these commands
    Completions { shell: Shell },
    /// Put load on any AMQP 0-9-1 broker and measure it (see `leveretctl perf --help`)
    Perf,
}

/// The commands that need a node to be running.
#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Connected {
    #[command(flatten)]
    Node(node::Command),
    #[command(flatten)]
    Status(status::Command),
    /// Watch the nodes and the busiest queues and connections
    Top(top::Options),
    #[command(flatten)]
    Cluster(cluster::Command),
    #[command(flatten)]
    Health(health::Command),
    #[command(flatten)]
    Listeners(listeners::Command),
    #[command(flatten)]
    Replicas(replicas::Command),
    #[command(flatten)]
    Upkeep(upkeep::Command),
    #[command(flatten)]
    Disaster(disaster::Command),
    #[command(flatten)]
    Queues(queues::Command),
    #[command(flatten)]
    Routing(routing::Command),
    #[command(flatten)]
    Clients(clients::Command),
    #[command(flatten)]
    Vhosts(vhosts::Command),
    #[command(flatten)]
    Users(users::Command),
    #[command(flatten)]
    Permissions(permissions::Command),
    #[command(flatten)]
    Limits(limits::Command),
    #[command(flatten)]
    Policies(policies::Command),
    #[command(flatten)]
    Parameters(parameters::Command),
    #[command(flatten)]
    Definitions(definitions::Command),
    #[command(flatten)]
    Shovels(shovels::Command),
    /// Copy a running RabbitMQ's definitions, and move its messages here
    Migrate(Migrate),
    /// Show who changed which definition when
    History(history::History),
    #[command(flatten)]
    Messages(messages::Command),
    #[command(flatten)]
    Streams(streams::Command),
    /// Apply, start, stop and inspect data flows
    #[command(subcommand)]
    Flow(flows::Command),
}

impl Command {
    pub async fn run(self, target: &Target, output: &Output) -> Result<(), Failure> {
        match self {
            Self::Process(command) => command.run(target, output).await,
            Self::Connected(command) => command.run(Context::connect(target, output).await?).await,
            Self::Version => {
                let version = env!("CARGO_PKG_VERSION");
                Ok(output.either(&version.into(), [version])?)
            }
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "leveretctl", &mut script);
                Ok(output.lines(String::from_utf8_lossy(&script).lines())?)
            }
            Self::Perf => {
                Err(Failure::new(Exit::Usage, "perf must come before any flag; see `leveretctl perf --help`"))
            }
        }
    }
}

impl Connected {
    async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        let (node, output) = (context.client.node.clone(), context.output);
        match self {
            Self::Node(command) => command.run(context).await?,
            Self::Status(command) => command.run(context).await?,
            Self::Top(options) => return top::run(context, options).await,
            Self::Cluster(command) => command.run(context).await?,
            Self::Health(command) => command.run(context).await?,
            Self::Listeners(command) => command.run(context).await?,
            Self::Replicas(command) => command.run(context).await?,
            Self::Upkeep(command) => command.run(context).await?,
            Self::Disaster(command) => return command.run(context).await,
            Self::Queues(command) => command.run(context).await?,
            Self::Routing(command) => command.run(context).await?,
            Self::Clients(command) => command.run(context).await?,
            Self::Vhosts(command) => command.run(context).await?,
            Self::Users(command) => command.run(context).await?,
            Self::Permissions(command) => command.run(context).await?,
            Self::Limits(command) => command.run(context).await?,
            Self::Policies(command) => command.run(context).await?,
            Self::Parameters(command) => command.run(context).await?,
            Self::Definitions(command) => command.run(context).await?,
            Self::Shovels(command) => command.run(context).await?,
            Self::Migrate(migrate) => return migrate.run(context.client, output).await,
            Self::History(history) => history.run(context).await?,
            Self::Messages(command) => return command.run(context).await,
            Self::Streams(command) => command.run(context).await?,
            Self::Flow(command) => command.run(context).await?,
        }
        Ok(output.confirm(&node)?)
    }
}
