//! The broker's command: it reads the settings, then runs one node or a trial cluster.

mod command;
mod config;
mod detach;
mod log;
mod offline;
mod process;
mod server;
mod trial;

use std::process::ExitCode;

use crate::command::{Command, Mode};
use crate::config::Config;
use crate::log::Log;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(code) = leveret_mgmt_api::run_if_archivist().or_else(leveret_mgmt_api::run_if_index_keeper) {
        return code;
    }
    if let Some(code) = leveret_ctl::manual::write_if_asked(command::grammar, &[]) {
        return code;
    }
    run(Command::parse()).unwrap_or_else(|error| {
        eprintln!("Error: {}", log::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let mode = command.mode;
    if mode == Mode::Detach {
        return detach::start_in_background();
    }
    if mode == Mode::Detached {
        leveret_os::terminal::leave()?;
    }
    let config = Config::read(command)?;
    match mode {
        Mode::Check => return offline::check(&config.settings),
        Mode::Salvage => return offline::salvage(&config.settings),
        _ => {}
    }
    let log = Log::start(&config.log)?;
    leveret_os::process::raise_open_file_limit();
    let runtime = process::runtime(config.workers)?;
    let outcome = match mode {
        Mode::Trial(count) => runtime.block_on(trial::run(&config, count)),
        _ => runtime.block_on(server::run(config, log.clone(), mode)),
    };
    // Everything is on disk by now, so a name look-up or a read of stdin need not be waited for.
    runtime.shutdown_background();
    log.finish(outcome.as_ref().err());
    outcome.map(|()| ExitCode::SUCCESS)
}
