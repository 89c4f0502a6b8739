//! Measures what the process takes of the machine, on a thread of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use sysinfo::{MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::sync::watch;
use tracing::{info, warn};

use super::memory::{Memory, Watermark};

const INTERVAL: Duration = Duration::from_millis(500);
/// The machine's memory seldom changes, and counting descriptors takes time for each one.
const ROUNDS_PER_SURVEY: u64 = 10;

pub(super) struct Usage {
    memory: watch::Sender<Memory>,
    descriptors: AtomicU64,
}

impl Usage {
    /// Blocks for the first measurement. The others go on until the result is dropped.
    pub fn follow(watermark: Watermark) -> io::Result<Arc<Self>> {
        let system = System::new().map_err(|error| io::Error::other(format!("cannot measure memory: {error}")))?;
        let mut probe = Probe { system, process: Pid::from_u32(std::process::id()) };
        let memory = watch::Sender::new(Memory::new(0, u64::MAX, watermark));
        let usage = Arc::new(Self { memory, descriptors: AtomicU64::new(0) });
        usage.measure(&mut probe, true);
        let weak = Arc::downgrade(&usage);
        thread::Builder::new().name("usage".into()).spawn(move || {
            for round in 0.. {
                thread::sleep(INTERVAL);
                crate::spares::drop_old();
                let Some(usage) = weak.upgrade() else { return };
                usage.measure(&mut probe, round % ROUNDS_PER_SURVEY == 0);
            }
        })?;
        Ok(usage)
    }

    pub fn memory(&self) -> Memory {
        *self.memory.borrow()
    }

    /// Wakes only when the alarm is raised or cleared.
    pub fn alarm_changes(&self) -> watch::Receiver<Memory> {
        self.memory.subscribe()
    }

    pub fn descriptors(&self) -> u64 {
        self.descriptors.load(Ordering::Relaxed)
    }

    pub fn set_watermark(&self, watermark: Watermark) {
        self.update(|memory| Memory::new(memory.used, memory.total, watermark));
    }

    /// What cannot be measured just now keeps its last value.
    fn measure(&self, probe: &mut Probe, is_survey: bool) {
        let (used, total) = (probe.used_memory(), is_survey.then(|| probe.total_memory()).flatten());
        self.update(|memory| memory.measured_again(used.unwrap_or(memory.used), total.unwrap_or(memory.total)));
        if is_survey && let Some(count) = probe.descriptors() {
            self.descriptors.store(count, Ordering::Relaxed);
        }
    }

    fn update(&self, next: impl FnOnce(Memory) -> Memory) {
        if self.memory.send_if_modified(|memory| std::mem::replace(memory, next(*memory)).alarm != memory.alarm) {
            match self.memory() {
                Memory { alarm: true, used, limit, .. } => warn!(used, limit, "memory alarm: publishers are blocked"),
                Memory { used, limit, .. } => info!(used, limit, "the memory alarm is over"),
            }
        }
    }
}

struct Probe {
    system: System,
    process: Pid,
}

impl Probe {
    fn total_memory(&mut self) -> Option<u64> {
        self.system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let machine = Some(self.system.total_memory()).filter(|&bytes| bytes > 0);
        let container = self.system.process(self.process).and_then(Process::cgroup_limits);
        machine.into_iter().chain(container.map(|limits| limits.total_memory)).min()
    }

    /// Also finds the process, for the other two.
    fn used_memory(&mut self) -> Option<u64> {
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
        self.system.refresh_processes_specifics(ProcessesToUpdate::Some(&[self.process]), false, wanted);
        Some(self.system.process(self.process)?.memory())
    }

    fn descriptors(&self) -> Option<u64> {
        Some(self.system.process(self.process)?.open_files()? as u64)
    }
}
