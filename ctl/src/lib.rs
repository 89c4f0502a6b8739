//! The `leveretctl` command: `rabbitmqctl`'s commands, output and exit codes, as a client of the management API.

mod client;
mod commands;
mod failure;
mod json;
pub mod manual;
mod migrate;
mod output;
pub mod perf;
mod text_input;
mod tls;
mod top;

use std::process::ExitCode;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, CommandFactory, Parser};

use crate::commands::Command;
use crate::failure::{Exit, Failure};
use crate::output::Output;

/// Controls a running Leveret node.
#[derive(Parser)]
#[command(name = "leveretctl", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
struct Target {
    /// The node to ask: NAME, NAME@host or NAME@host:cluster-port [default: $LEVERET_NODE, $RABBITMQ_NODENAME or leveret]
    #[arg(short, long, global = true)]
    node: Option<String>,
    /// The virtual host [default: /]
    #[arg(short = 'p', long, global = true, value_parser = NonEmptyStringValueParser::new())]
    vhost: Option<String>,
    /// Give up a request or a wait after this long [default: 60 for most]
    #[arg(short, long, global = true, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// Accepted for rabbitmqctl's sake: a node's host name may always be a long one
    #[arg(short, long, global = true, hide = true)]
    longnames: bool,
}

impl Target {
    fn node(&self) -> String {
        let mut variables = ["LEVERET_NODE", "RABBITMQ_NODENAME"].into_iter().flat_map(std::env::var);
        self.node.clone().or_else(|| variables.find(|name| !name.is_empty())).unwrap_or_else(|| "leveret".to_owned())
    }

    fn timeout(&self) -> Option<Duration> {
        self.timeout.map(|seconds| Duration::from_secs(seconds.into()))
    }
}

/// Put load on any AMQP 0-9-1 broker and measure it
#[derive(Parser)]
#[command(name = "perf", bin_name = "leveretctl perf", display_name = "leveretctl-perf")]
struct Perf {
    #[command(flatten)]
    args: perf::Args,
}

pub fn main() -> ExitCode {
    if let Some(code) = manual::write_if_asked(Cli::command, &[Perf::command]) {
        return code;
    }
    // `perf` talks to no node and gives some of the common flags another meaning, so it has a parser of its own.
    let outcome = match std::env::args_os().nth(1) {
        Some(first) if first == "perf" => Perf::try_parse_from(std::env::args_os().skip(1)).map(run_perf),
        _ => Cli::try_parse().map(run),
    };
    match outcome {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(failure)) => failure.report(),
        Err(usage) => {
            // With nowhere to print, the exit code is all that can be said.
            let _ = usage.print();
            if usage.use_stderr() { Exit::Usage.into() } else { ExitCode::SUCCESS }
        }
    }
}

fn run_perf(Perf { args }: Perf) -> Result<(), Failure> {
    perf::run(args).map_err(|error| Failure::new(Exit::Failed, format!("{error:#}")).on_one_line())
}

fn run(Cli { command, target, output }: Cli) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command.run(&target, &output));
    // A look-up of a host name that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
        Perf::command().debug_assert();
    }
}
