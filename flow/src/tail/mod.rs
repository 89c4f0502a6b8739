//! Follows growing files through their rotations, and makes a message of each line.
//!
//! A [`Tailer`] looks at the files and reads them on a blocking thread, while what it read before is being confirmed.
//! Each position that it reaches waits in the [`Ledger`] for the lines before it.

mod followed;
mod hints;
mod ledger;
mod lines;
mod patterns;
mod piece;
mod position;
mod rotation;
mod scan;
mod tailer;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use self::hints::{Hints, Watch};
use self::ledger::Ledger;
pub use self::lines::Encoding;
pub use self::patterns::Patterns;
use self::tailer::{Tailer, Update};
use crate::allow::Directories;
use crate::component::{Context, Feed, Level, Message};

/// Of each kind, for one look at the files.
const MOST_BULLETINS: usize = 5;
/// Scans that the timer does not ask for are this far apart, and ten times as far as one takes.
const LEAST_PAUSE: Duration = Duration::from_millis(20);

pub struct Rules {
    pub patterns: Patterns,
    pub allowed: Directories,
    pub encoding: Encoding,
    pub max_line: usize,
    pub max_open: usize,
    pub grace: Duration,
    pub rescan: Duration,
    pub forget_after: Duration,
    pub starts_at_end: bool,
    /// Keeps the ids of one machine's lines from those of another's.
    pub seed: u128,
}

pub async fn run(rules: Rules, context: Context, feed: Feed) -> Result<()> {
    let (mut ledger, positions) = Ledger::load(context.state().await?).await?;
    let hints = Arc::new(Hints::default());
    let watch = Watch::new(hints.clone()).map_err(|cause| {
        let text = format!("new lines wait for the next rescan, because files cannot be watched: {cause}");
        context.bulletin(Level::Warning, &text);
    });
    let (tailer, now) = (Tailer::new(rules, positions), Instant::now());
    let mut reader = Reader { tailer, context, hints, watch: watch.ok(), must_scan_at: now, may_scan_at: now };
    if !ledger.has_started {
        // Were lines sent before this is stored, a crash would move the end that they start from.
        let updates;
        (reader, updates, _) = reader.look(Look { is_first_ever: true, may_read: false }).await?;
        updates.into_iter().for_each(|(update, _)| ledger.push(update, None));
        ledger.settle().await?;
    }
    feed.unless_stopped(follow(reader, &mut ledger, &feed)).await.transpose()?;
    ledger.settle().await
}

async fn follow(mut reader: Reader, ledger: &mut Ledger, feed: &Feed) -> Result<()> {
    let mut has_more = true;
    loop {
        let (may_read, may_scan) = (ledger.has_room_for_lines(), ledger.has_room_for_updates());
        tokio::select! {
            biased;
            () = sleep_until(ledger.save_at.unwrap_or(reader.must_scan_at)), if ledger.save_at.is_some() => {
                ledger.save().await?;
                continue;
            }
            () = ledger.advance() => continue,
            () = std::future::ready(()), if has_more && may_read => {}
            () = sleep_until(reader.next_scan()), if may_scan => {}
            () = reader.hints.arrived.notified(), if may_read => {}
        }
        let (updates, has_read);
        (reader, updates, has_read) = reader.look(Look { is_first_ever: false, may_read }).await?;
        has_more = has_read || !may_read;
        for (update, messages) in updates {
            ledger.push(update, messages.map(|messages| feed.send(messages)));
        }
    }
}

#[derive(Clone, Copy)]
struct Look {
    is_first_ever: bool,
    may_read: bool,
}

type Updates = Vec<(Update, Option<Vec<Message>>)>;

/// All that goes to the blocking thread and back.
struct Reader {
    tailer: Tailer,
    context: Context,
    hints: Arc<Hints>,
    watch: Option<Watch>,
    must_scan_at: Instant,
    may_scan_at: Instant,
}

impl Drop for Reader {
    /// Closing a deleted file frees its blocks, which can take long.
    fn drop(&mut self) {
        let files = std::mem::take(&mut self.tailer.files);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || drop(files));
        }
    }
}

impl Reader {
    fn next_scan(&self) -> Instant {
        if self.tailer.wants_scan { self.may_scan_at.min(self.must_scan_at) } else { self.must_scan_at }
    }

    /// It also says whether any file was read.
    async fn look(mut self, look: Look) -> Result<(Self, Updates, bool)> {
        let looking = spawn_blocking(move || {
            let changes = self.hints.take();
            self.tailer.wants_scan |= changes.wants_scan;
            let mut updates = if Instant::now() >= self.next_scan() { self.scan(look) } else { Vec::new() };
            self.tailer.heed(&changes.written);
            let has_read = look.may_read && self.tailer.read();
            updates.append(&mut self.report());
            (self, updates, has_read)
        });
        Ok(looking.await?)
    }

    fn scan(&mut self, look: Look) -> Updates {
        let began = Instant::now();
        self.tailer.scan(look.is_first_ever && self.tailer.rules.starts_at_end);
        let now = Instant::now();
        self.must_scan_at = now + self.tailer.rules.rescan;
        self.may_scan_at = now + LEAST_PAUSE.max(10 * (now - began));
        self.tailer.wants_scan |= self.watch.as_mut().is_some_and(|watch| watch.keep_to(&self.tailer.directories));
        self.context.gauge("files", self.tailer.files.values().filter(|file| !file.has_ended()).count() as u64);
        self.context.gauge("unreadable_paths", self.tailer.findings.problems.len() as u64);
        self.context.gauge("open_files", self.tailer.open_files().count() as u64);
        self.context.gauge("pinned_bytes", self.tailer.pinned_bytes());
        // A rotation's changes must be stored together, so no lines may come between them.
        self.report()
    }

    fn report(&mut self) -> Updates {
        let findings = self.tailer.take_findings();
        for text in [&findings.problems, &findings.losses].into_iter().flat_map(|all| all.iter().take(MOST_BULLETINS)) {
            self.context.bulletin(Level::Warning, text);
        }
        let pieces = findings.updates.iter().filter_map(|update| update.piece.as_ref());
        self.context.count("cut_lines", pieces.map(|piece| piece.count_cut() as u64).sum());
        let with_messages = |update: Update| {
            let messages = update.piece.as_ref().map(|piece| piece.messages());
            (update, messages)
        };
        findings.updates.into_iter().map(with_messages).collect()
    }
}
