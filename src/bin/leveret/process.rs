//! The process around the node: its limits, its threads and its signals.

use std::io;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// What macOS grants when the hard limit reads "unlimited".
const MODEST_FILE_LIMIT: u64 = 10_240;

pub fn runtime() -> io::Result<Runtime> {
    // One core is left to the journal and the kernel. On two cores a second worker costs more in wake-ups than it does.
    let mut builder = match std::thread::available_parallelism()?.get() {
        ..=2 => Builder::new_current_thread(),
        cores => {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(cores - 1);
            builder
        }
    };
    // A task's turn can be a quarter of a megabyte, so sockets are looked at more often than by default.
    builder.event_interval(11).enable_all().thread_name("leveret").build()
}

/// The allocator gives memory back only while it is being used, so a node that falls idle would keep its peak.
pub async fn return_freed_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        mimalloc::collect(false);
    }
}

/// Each connection takes a descriptor, and the usual soft limit is 1,024.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let raise_to = |current| setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    if raise_to(limit.maximum).is_err() && limit.current.is_some_and(|current| current < MODEST_FILE_LIMIT) {
        raise_to(Some(MODEST_FILE_LIMIT)).ok();
    }
}

/// SIGTERM and Ctrl-C, caught from the moment this is made.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
