//! The process around the node: its threads and its memory.

use std::ffi::c_long;
use std::io;
use std::time::Duration;

use mimalloc::sys::{mi_option_arena_purge_mult, mi_option_generic_collect, mi_option_purge_delay, mi_option_t};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::time::interval;

/// Freed memory goes back after 8 ms, not 4 s. A flow's batches pass through many threads, which would otherwise keep
/// twice what is in use. The page faults cost up to a fifth of the AMQP rates, so other nodes do without.
const THRIFTY: [(mi_option_t, c_long); 3] =
    [(mi_option_purge_delay, 8), (mi_option_arena_purge_mult, 1), (mi_option_generic_collect, 1000)];

/// One core is left to the journal and the kernel. On two cores a second worker mostly costs more in wake-ups than it does.
pub fn runtime(workers: Option<usize>) -> io::Result<Runtime> {
    let mut builder = match workers.unwrap_or(std::thread::available_parallelism()?.get() - 1) {
        ..=1 => Builder::new_current_thread(),
        workers => {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(workers);
            builder
        }
    };
    // A task's turn can be a quarter of a megabyte, so sockets are looked at more often than by default.
    builder.event_interval(11).enable_all().thread_name("leveret").build()
}

/// The allocator gives memory back only while it is being used, so a node that falls idle would keep its peak.
pub async fn return_freed_memory(mut runs_flows: watch::Receiver<bool>) {
    let usual = THRIFTY.map(|(option, _)| (option, mimalloc::option_get(option)));
    let mut seconds = interval(Duration::from_secs(1));
    loop {
        tokio::select! {
            _ = seconds.tick() => mimalloc::collect(false),
            Ok(()) = runs_flows.changed() => {
                let options = if *runs_flows.borrow_and_update() { THRIFTY } else { usual };
                options.into_iter().for_each(|(option, value)| mimalloc::option_set(option, value));
            }
        }
    }
}
