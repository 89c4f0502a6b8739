//! The threads that wait for the disk, so that nothing else has to.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use leveret_storage::journal::{Record, Writer};
use leveret_storage::{Disk, Error};
use tokio::sync::mpsc::UnboundedSender;

use super::Vitals;
use super::driver::Inbound;
use crate::LAST_WORDS;
use crate::engine::Job;

/// `EX_IOERR` of `sysexits.h`.
const EXIT_IO_ERROR: i32 = 74;

pub struct DiskThreads {
    journal: mpsc::Sender<(Vec<Record>, u64)>,
    /// Apart from the writes, so that a delivery never waits behind a sync.
    reads: mpsc::Sender<Job>,
    writes: mpsc::Sender<Job>,
    /// Apart from both, so that compaction holds up neither readers nor publishers.
    cleaning: mpsc::Sender<Job>,
    threads: Vec<JoinHandle<()>>,
}

impl DiskThreads {
    pub fn spawn(
        disk: Arc<dyn Disk>,
        writer: Writer,
        inbox: &UnboundedSender<Inbound>,
        vitals: Arc<Vitals>,
    ) -> io::Result<Self> {
        let mut threads = Vec::new();
        let mut job_thread = |name: &str| {
            let ((sender, jobs), disk, inbox) = (mpsc::channel::<Job>(), disk.clone(), inbox.clone());
            let work =
                move || jobs.iter().try_for_each(|job| job.run(&*disk, |done| drop(inbox.send(Inbound::Done(done)))));
            threads.push(spawn(name, work)?);
            io::Result::Ok(sender)
        };
        let (reads, writes) = (job_thread("segment-reads")?, job_thread("segment-writes")?);
        let cleaning = job_thread("compaction")?;
        let ((journal, batches), inbox) = (mpsc::channel(), inbox.clone());
        threads.push(spawn("journal", move || keep_journal(writer, &batches, &inbox, &vitals))?);
        Ok(Self { journal, reads, writes, cleaning, threads })
    }

    pub fn write(&self, records: Vec<Record>, live_bytes: u64) {
        self.journal.send((records, live_bytes)).ok();
    }

    pub fn start(&self, job: Job) {
        let thread = match job {
            _ if job.is_read() => &self.reads,
            Job::Clean(_) => &self.cleaning,
            _ => &self.writes,
        };
        thread.send(job).ok();
    }

    /// Blocks until all that was asked for is done.
    pub fn finish(self) {
        drop((self.journal, self.reads, self.writes, self.cleaning));
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

fn spawn(name: &str, work: impl FnOnce() -> Result<(), Error> + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(move || {
        if let Err(error) = work() {
            tracing::error!(target: LAST_WORDS, %error, "stopping at once: what the disk holds can no longer be known");
            std::process::exit(EXIT_IO_ERROR);
        }
    })
}

/// Each sync takes all that piled up during the one before.
fn keep_journal(
    mut writer: Writer,
    batches: &mpsc::Receiver<(Vec<Record>, u64)>,
    inbox: &UnboundedSender<Inbound>,
    vitals: &Vitals,
) -> Result<(), Error> {
    while let Ok((mut records, mut live_bytes)) = batches.recv() {
        for (more, newer) in batches.try_iter() {
            records.extend(more);
            live_bytes = newer;
        }
        let (began, mut has_warned) = (Instant::now(), false);
        while let Err(error) = writer.commit(&mut records) {
            if !error.is_passing() {
                return Err(error);
            }
            if inbox.is_closed() {
                return Ok(());
            }
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(%error, "the journal needs another file and waits for it");
            }
            thread::sleep(Duration::from_millis(100));
        }
        inbox.send(Inbound::Synced(writer.status())).ok();
        vitals.add_sync(began.elapsed());
        let before = writer.status();
        // The ring's size is a matter of choice, so only a failed sync matters.
        if let Err(error @ Error::Sync(_)) = writer.resize(live_bytes) {
            return Err(error);
        }
        if writer.status() != before {
            inbox.send(Inbound::Synced(writer.status())).ok();
        }
    }
    Ok(())
}
