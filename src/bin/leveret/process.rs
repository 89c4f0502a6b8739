//! The process around the node: its threads and its memory.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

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
pub async fn return_freed_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        mimalloc::collect(false);
    }
}
