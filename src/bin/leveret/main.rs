//! The broker's command: it reads the settings, then runs one node or a trial cluster.

mod config;
mod options;
mod process;
mod server;
mod trial;

use std::process::ExitCode;

use clap::Parser;

use crate::config::ConfigFile;
use crate::options::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let file = command.config.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default();
    let options = command.options.or(file.options.clone());
    process::start_logging(command.log_level);
    process::raise_open_file_limit();
    let runtime = process::runtime()?;
    let outcome = match command.nodes {
        Some(count) => {
            file.check_fits_a_trial()?;
            runtime.block_on(trial::run(options, count, command.log_level))
        }
        None => runtime.block_on(server::run(file.complete(options.settings()?)?, command.trial_member)),
    };
    // Everything is on disk by now, so a name look-up or a read of stdin need not be waited for.
    runtime.shutdown_background();
    outcome
}
