//! `flow ...`.

mod apply;
mod catalog;
mod endpoints;
mod events;
mod file;
mod inspect;
mod running;
mod toml_text;

use clap::Subcommand;

use super::{Context, Name};
use crate::client::Refusal;
use crate::failure::{Exit, Failure};
use crate::output::shell_quoted;

#[derive(Subcommand)]
pub enum Command {
    /// Create or change a flow from a file
    Apply(apply::Apply),
    /// Write a flow as a file that `apply` takes, without its secrets
    Export(file::Export),
    /// List the flows of a virtual host
    List,
    /// Start a flow, or some of its components
    Start(running::Chosen),
    /// Stop a flow, or some of its components. Messages stay in its connections
    Stop(running::Chosen),
    /// Show a flow's components, connections, counters and problems
    Status { flow: Name },
    /// Delete a flow with its connections, its provenance and what its components remember
    Delete(apply::Delete),
    /// List the types of components, or show the settings of one
    Components { r#type: Option<Name> },
    /// The servers that components connect to, with their secrets
    #[command(subcommand)]
    Endpoint(endpoints::Command),
    /// Show who changed a flow when
    History { flow: Name },
    /// Show the recent warnings and errors of a flow, or of all in the virtual host
    Bulletins { flow: Option<Name> },
    /// Search a flow's provenance, or show one event with its message
    Events(events::Events),
    /// Give an event's message to its component again
    Replay { flow: Name, event: Name },
    /// Show the messages in a connection, or those that have failed, without changing anything
    Peek(inspect::Peek),
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::Apply(apply) => apply.run(context).await,
            Self::Export(export) => export.run(context).await,
            Self::List => inspect::list(context).await,
            Self::Start(chosen) => chosen.start(context).await,
            Self::Stop(chosen) => chosen.stop(context).await,
            Self::Status { flow } => inspect::status(context, &flow).await,
            Self::Delete(delete) => delete.run(context).await,
            Self::Components { r#type } => catalog::show(context, catalog::COMPONENTS, r#type.as_deref()).await,
            Self::Endpoint(command) => command.run(context).await,
            Self::History { flow } => inspect::history(context, &flow).await,
            Self::Bulletins { flow } => inspect::bulletins(context, flow.as_deref()).await,
            Self::Events(events) => events.run(context).await,
            Self::Replay { flow, event } => events::replay(context, &flow, &event).await,
            Self::Peek(peek) => peek.run(context).await,
        }
    }
}

/// Puts the refusal of a request about a flow into words.
fn explain(flow: &str, vhost: &str) -> impl FnOnce(Refusal) -> Failure + use<> {
    explain_with(format!("Flow '{flow}' was not found in vhost '{vhost}'; see `leveretctl flow list`"))
}

/// `if_missing` is said of what is not found.
fn explain_with(if_missing: String) -> impl FnOnce(Refusal) -> Failure {
    |refusal| match refusal {
        Refusal::Rejected(reason) => Failure::new(Exit::BadData, reason.replace("; component \"", "\ncomponent \"")),
        other => Refusal::missing(Failure::new(Exit::BadData, if_missing))(other),
    }
}

/// A command about the flow, to be pasted into a shell.
fn command_line(context: &Context<'_>, action: &str, flow: &str) -> String {
    let word = |text: &str| match text.chars().all(|it| it.is_alphanumeric() || "-_./@:".contains(it)) {
        true => text.to_owned(),
        false => shell_quoted(text),
    };
    let flags = [("-n", context.chosen_node), ("-p", context.chosen_vhost)].into_iter();
    let flags = String::from_iter(flags.filter_map(|(flag, value)| Some(format!(" {flag} {}", word(value?)))));
    format!("`leveretctl{flags} flow {action} {}`", word(flow))
}
