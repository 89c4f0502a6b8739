//! `leveretctl perf`: a load generator for any AMQP 0-9-1 broker, which checks what it receives.
//!
//! It often shares its cores with the broker, so it is one thread that pays per read and per write, not per message.

mod address;
mod args;
mod batch;
mod body;
mod connection;
mod consumer;
mod driver;
mod ledger;
mod meter;
mod pace;
mod plan;
mod poller;
mod progress;
mod publisher;
mod report;
mod seen;
mod topology;
mod workloads;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

pub use args::Args;
use body::Pattern;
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
    let pattern = Pattern::new(plan.size, plan.check_every_byte);
    let progress = Progress::new(args.quiet);

    progress.enter(Phase::Declaring);
    let declarer = Connection::open(&plan.declare_on, plan.timeout)?;
    let outcome = topology
        .declare(declarer)
        .and_then(|()| Driver::connect(&plan, &topology, &pattern, &progress, &interrupted))
        .map(Driver::run);
    let cleanup = if args.keep {
        Ok(())
    } else {
        progress.enter(Phase::CleaningUp);
        topology.delete()
    };
    drop(progress);
    if let Err(error) = cleanup {
        eprintln!("warning: what was declared as {} may be left behind: {error:#}", topology.name());
    }

    let report = Report::new(args.workload, topology.name(), outcome?);
    let text = if args.json { serde_json::to_string_pretty(&report)? } else { report.to_table() };
    writeln!(io::stdout(), "{text}")?;
    ensure!(report.failures.is_empty(), "{}", report.failures.join("; "));
    Ok(())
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
