//! Hands lines to a thread, so that a slow disk or a pipe that nobody reads costs lines and never stops the node.

use std::io::{self, Stderr, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use tracing::Level;

use super::line::{Format, Record};

const MAX_WAITING_BYTES: usize = 1 << 20;
pub const FLUSH_TIME: Duration = Duration::from_millis(200);

pub trait Destination: Send + 'static {
    /// Takes whole lines.
    fn append(&mut self, lines: &str) -> io::Result<()>;

    fn rotate(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Destination for Stderr {
    fn append(&mut self, lines: &str) -> io::Result<()> {
        self.write_all(lines.as_bytes())
    }
}

pub struct Outlet(Arc<Shared>);

struct Shared {
    format: Format,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: String,
    lost: usize,
    wants_rotation: bool,
    is_writing: bool,
    /// A flush has run out of time, so there are no more until the destination has caught up.
    is_behind: bool,
}

impl State {
    fn has_work(&self) -> bool {
        !self.lines.is_empty() || self.wants_rotation
    }
}

impl Outlet {
    pub fn open(destination: impl Destination, format: Format) -> io::Result<Self> {
        let shared = Arc::new(Shared { format, state: Mutex::default(), changed: Condvar::new() });
        let writer = shared.clone();
        thread::Builder::new().name("log".into()).spawn(move || writer.keep_writing(destination))?;
        Ok(Self(shared))
    }

    pub fn write(&self, record: &Record) {
        let line = record.line(self.0.format);
        let mut state = self.0.lock();
        if state.lines.len() < MAX_WAITING_BYTES {
            state.lines += &line
        } else {
            state.lost += 1
        }
        self.0.changed.notify_all();
    }

    pub fn rotate(&self) {
        self.0.lock().wants_rotation = true;
        self.0.changed.notify_all();
    }

    /// Waits a moment at most for all lines to be written.
    pub fn flush(&self) {
        let is_busy = |state: &mut State| !state.is_behind && (state.is_writing || state.has_work());
        let waited = self.0.changed.wait_timeout_while(self.0.lock(), FLUSH_TIME, is_busy);
        let (mut state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_behind |= wait.timed_out();
    }
}

impl Shared {
    fn keep_writing(&self, mut destination: impl Destination) {
        let mut unreported = 0;
        loop {
            let waited = self.changed.wait_while(self.lock(), |state| !state.has_work());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            let busy = State { is_writing: true, is_behind: state.is_behind, ..State::default() };
            let State { mut lines, lost, wants_rotation, .. } = mem::replace(&mut *state, busy);
            drop(state);

            let count = lines.lines().count();
            unreported += lost;
            if unreported > 0 {
                let text = format!("{unreported} lines are missing from this log, which could not take them");
                lines += &Record::new(Level::WARN, text).line(self.format);
            }
            unreported = if destination.append(&lines).is_ok() { 0 } else { unreported + count };
            if wants_rotation && let Err(error) = destination.rotate() {
                let text = format!("cannot rotate this log: {error}");
                destination.append(&Record::new(Level::WARN, text).line(self.format)).ok();
            }

            let mut state = self.lock();
            (state.is_writing, state.is_behind) = (false, state.is_behind && state.has_work());
            self.changed.notify_all();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{SyncSender, sync_channel};

    use super::*;

    impl Destination for SyncSender<String> {
        fn append(&mut self, lines: &str) -> io::Result<()> {
            self.send(lines.to_owned()).map_err(io::Error::other)
        }
    }

    #[test]
    fn a_destination_that_stands_still_stops_nobody_and_is_told_how_many_lines_it_missed() {
        let (sender, written) = sync_channel(0);
        let outlet = Outlet::open(sender, Format::Text).unwrap();
        for _ in 0..3000 {
            outlet.write(&Record::new(Level::ERROR, "x".repeat(1000)));
            outlet.flush();
        }
        let mut text = String::new();
        while !text.contains("missing") {
            text += &written.recv().unwrap();
        }
        let kept = text.matches("ERROR").count();
        assert!(text.contains(&format!("WARN {} lines are missing", 3000 - kept)), "{kept} were kept");
    }
}
