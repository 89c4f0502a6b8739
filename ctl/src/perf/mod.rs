//! `leveretctl perf`: a load generator for any AMQP 0-9-1 broker, which checks what it receives.
//!
//! It often shares its cores with the broker, so it is one thread that pays per read and per write, not per message.

mod address;
mod args;
mod batch;
mod body;
mod chore;
mod connection;
mod consumer;
mod drill;
mod driver;
mod ledger;
mod meter;
mod offsets;
mod pace;
mod plan;
mod poller;
mod progress;
mod publisher;
mod report;
mod seen;
mod socket;
mod straggler;
mod topology;
mod workloads;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};

pub use args::Args;
use body::Pattern;
use chore::Chores;
use connection::Connection;
use driver::Driver;
use plan::Plan;
use progress::{Phase, Progress};
use report::Report;
use topology::Topology;

/// Fails if the run could not be made, or if one of its checks fails.
pub fn run(args: Args) -> Result<()> {
    if args.list {
        return Ok(write!(io::stdout(), "{}", workloads::list())?);
    }
    let plan = Plan::new(&args)?;
    let interrupted = catch_first_interrupt()?;
    let topology = Topology::new(&plan);
    let progress = Progress::new(args.quiet);

    progress.enter(Phase::Declaring);
    let declarer = Connection::open(&plan.declare_on, plan.timeout)?;
    if let Some(chore) = plan.chore {
        let chores = Chores { plan: &plan, topology: &topology, progress: &progress, interrupted: &interrupted };
        let tally = chores.run(chore, declarer);
        clean_up(&topology, progress, args.keep);
        return print(&tally?, args.json, |tally| tally.describe(chore));
    }
    let pattern = Pattern::new(plan.size, plan.check_every_byte);
    let outcome = topology
        .declare(declarer)
        .and_then(|()| Driver::connect(&plan, &topology, &pattern, &progress, &interrupted))
        .map(Driver::run);
    clean_up(&topology, progress, args.keep);

    let report = Report::new(args.workload, topology.name(), outcome?);
    print(&report, args.json, Report::to_table)?;
    ensure!(report.failures.is_empty(), "{}", report.failures.join("; "));
    Ok(())
}

fn clean_up(topology: &Topology, progress: Progress, keep: bool) {
    if keep {
        return;
    }
    progress.enter(Phase::CleaningUp);
    let outcome = topology.delete();
    drop(progress);
    if let Err(error) = outcome {
        eprintln!("warning: what was declared as {} may be left behind: {error:#}", topology.name());
    }
}

fn print<T: Serialize>(result: &T, as_json: bool, as_text: impl FnOnce(&T) -> String) -> Result<()> {
    let text = if as_json { serde_json::to_string_pretty(result)? } else { as_text(result) };
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// The first signal ends publishing, so that the checks and the clean-up still happen. The second ends the process.
fn catch_first_interrupt() -> io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}
