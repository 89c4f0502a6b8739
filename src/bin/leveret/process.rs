//! The process around the node: its threads and its memory.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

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
