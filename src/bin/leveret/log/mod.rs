//! The log: `tracing`'s events as lines of text or JSON, on stderr and in a rotated file.

mod file;
mod line;
mod outlet;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::{Arc, RwLock};

use anyhow::Context as _;
use leveret_broker::LAST_WORDS;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use self::file::LogFile;
pub use self::file::{Period, Rotation};
use self::line::Record;
pub use self::line::{Format, printable};
use self::outlet::Outlet;

/// RabbitMQ's names too. The first for each level is the one shown.
const LEVELS: [(&str, LevelFilter); 10] = [
    ("debug", LevelFilter::DEBUG),
    ("info", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("error", LevelFilter::ERROR),
    ("none", LevelFilter::OFF),
    ("warn", LevelFilter::WARN),
    ("notice", LevelFilter::WARN),
    ("critical", LevelFilter::ERROR),
    ("alert", LevelFilter::ERROR),
    ("emergency", LevelFilter::ERROR),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub console: Option<Style>,
    pub file: Option<(PathBuf, Rotation, Style)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Style {
    pub level: LevelFilter,
    pub format: Format,
}

#[derive(Clone)]
pub struct Log(Arc<Sinks>);

struct Sinks {
    console: Option<Sink>,
    file: Option<(PathBuf, Sink)>,
}

struct Sink {
    level: RwLock<LevelFilter>,
    outlet: Outlet,
}

pub fn parse_level(text: &str) -> anyhow::Result<LevelFilter> {
    let known = LEVELS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    known.map(|(_, level)| level).context("expected the level debug, info, warning, error or none")
}

impl Sink {
    fn level(&self) -> LevelFilter {
        self.level.read().map_or(LevelFilter::OFF, |level| *level)
    }

    fn set_level(&self, new: LevelFilter) {
        if let Ok(mut level) = self.level.write() {
            *level = new;
        }
        tracing::callsite::rebuild_interest_cache();
    }
}

impl Log {
    /// Takes the events and the panics of the whole process from now on.
    pub fn start(settings: &Settings) -> anyhow::Result<Self> {
        let console = settings.console.map(|Style { level, format }| {
            let format = if format == Format::Text && io::stderr().is_terminal() { Format::Coloured } else { format };
            Outlet::open(io::stderr(), format).map(|outlet| Sink { level: level.into(), outlet })
        });
        let file = settings.file.clone().map(|(path, rotation, Style { level, format })| {
            let file = LogFile::open(&path, rotation).with_context(|| format!("cannot write the log {path:?}"))?;
            anyhow::Ok((path, Sink { level: level.into(), outlet: Outlet::open(file, format)? }))
        });
        let log = Self(Arc::new(Sinks { console: console.transpose()?, file: file.transpose()? }));
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log.clone()))?;
        let (witness, print) = (log.clone(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            witness.last_words(Some(panic.to_string()));
            print(panic);
        }));
        Ok(log)
    }

    pub fn file(&self) -> Option<PathBuf> {
        self.0.file.as_ref().map(|(path, _)| path.clone())
    }

    pub fn level_name(&self) -> &'static str {
        LEVELS.into_iter().find(|(_, level)| *level == self.level()).map_or("none", |(name, _)| name)
    }

    pub fn set_level(&self, level: LevelFilter) {
        self.sinks().for_each(|sink| sink.set_level(level));
    }

    /// False if there is no file.
    pub fn rotate(&self) -> bool {
        self.0.file.as_ref().map(|(_, sink)| sink.outlet.rotate()).is_some()
    }

    /// Before stderr is given up.
    pub fn leave_console(&self) {
        if let Some(sink) = &self.0.console {
            sink.set_level(LevelFilter::OFF);
            sink.outlet.flush();
        }
    }

    /// Before the process ends, with the error that its caller prints.
    pub fn finish(&self, failure: Option<&anyhow::Error>) {
        self.last_words(failure.map(|error| format!("{error:#}")));
    }

    /// What stderr is told by other means goes into the file too.
    fn last_words(&self, text: Option<String>) {
        if let Some((text, (_, file))) = text.zip(self.0.file.as_ref()) {
            file.outlet.write(&Record::new(Level::ERROR, text));
        }
        self.sinks().for_each(|sink| sink.outlet.flush());
    }

    fn sinks(&self) -> impl Iterator<Item = &Sink> {
        self.0.console.iter().chain(self.0.file.as_ref().map(|(_, sink)| sink))
    }

    fn level(&self) -> LevelFilter {
        self.sinks().map(Sink::level).max().unwrap_or(LevelFilter::OFF)
    }
}

/// A library's troubles are reported by its caller in better words, and its debugging output could hold passwords.
/// Raft's warnings come through slog.
fn is_ours(metadata: &Metadata) -> bool {
    ["leveret", "slog", "raft"].iter().any(|ours| metadata.target().starts_with(ours))
}

impl<S: Subscriber> Layer<S> for Log {
    fn enabled(&self, metadata: &Metadata, _: Context<'_, S>) -> bool {
        is_ours(metadata) && *metadata.level() <= self.level()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level())
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let record = Record::of(level, event);
        self.sinks().filter(|sink| level <= sink.level()).for_each(|sink| sink.outlet.write(&record));
        if event.metadata().target() == LAST_WORDS {
            self.last_words(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::sync_channel;
    use std::time::Instant;

    use super::*;

    /// Only the first wait for a destination that stands still takes time, so the error cannot have waited.
    #[test]
    fn last_words_wait_for_the_destination_and_an_error_does_not() {
        let (sender, _unread) = sync_channel::<String>(0);
        let sink = Sink { level: LevelFilter::INFO.into(), outlet: Outlet::open(sender, Format::Text).unwrap() };
        let log = Log(Arc::new(Sinks { console: Some(sink), file: None }));
        tracing::subscriber::with_default(tracing_subscriber::registry().with(log), || {
            tracing::error!("the node goes on");
            let since = Instant::now();
            tracing::error!(target: LAST_WORDS, "the node ends");
            assert!(since.elapsed() >= outlet::FLUSH_TIME);
        });
    }
}
