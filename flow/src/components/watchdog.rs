//! Notices when messages stop coming, and when they come again.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use crate::component::{
    Batch, Category, Component, Context, Headers, Level, Message, Outcome, Output, Part, Processor, SUCCESS, Span,
    State,
};
use crate::expression::Template;

const SILENT: Output = 1;
const RECOVERED: Output = 2;
const SHORTEST: Span = Span::millis(10);
/// The state has it, with the time of the last message, while a silence has been reported and its end has not.
const REPORTED: Bytes = Bytes::from_static(b"silent");

/// Passes messages on, and makes one for `silent` when none has come for a while, and one for `recovered` when they resume.
///
/// Those two have the headers `silent_since` (seconds since 1970) and `silent_seconds`. Back pressure is no silence. A
/// reported silence outlasts a restart; otherwise the wait begins anew at each start.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Watchdog {
    /// How long no message may come.
    after: Span,
    /// Report the silence again each time that `after` has passed.
    repeat: bool,
    /// The body of the message for `silent`.
    silent_text: Option<Template>,
    /// The body of the message for `recovered`.
    recovered_text: Option<Template>,
}

impl Default for Watchdog {
    fn default() -> Self {
        Self { after: Span::seconds(300), repeat: false, silent_text: None, recovered_text: None }
    }
}

#[async_trait]
impl Component for Watchdog {
    const TYPE: &str = "watchdog";
    const CATEGORY: Category = Category::Route;
    const OUTPUTS: &[&str] = &["success", "silent", "recovered"];

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.after >= SHORTEST, "after must be {SHORTEST} or more");
        self.notice(SILENT, "", 0).context("silent_text")?;
        self.notice(RECOVERED, "", 0).context("recovered_text").map(drop)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let state = context.state().await?;
        let reported =
            state.load().await?.get(&REPORTED).and_then(|time| Some(i64::from_be_bytes(time[..].try_into().ok()?)));
        let (last, started) = (reported.unwrap_or_else(now), Instant::now());
        let deadline = started + self.after.0;
        let watching = Watching {
            settings: self,
            context,
            state,
            last,
            deadline,
            started,
            reported,
            saved: reported,
            has_resumed: false,
            has_just_reported: false,
        };
        Ok(Part::Processor(Box::new(watching)))
    }
}

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed()
}

impl Watchdog {
    fn notice(&self, output: Output, place: &str, since: i64) -> Result<Message> {
        let seconds = (now() - since).max(0);
        let mut headers = Headers::default();
        let message =
            Message::new("").with_headers(headers.integer("silent_since", since).integer("silent_seconds", seconds));
        let span = Span::seconds(seconds.cast_unsigned());
        Ok(message.with_body(match (output, &self.silent_text, &self.recovered_text) {
            (SILENT, Some(text), _) | (RECOVERED, _, Some(text)) => text.render(&message)?,
            (SILENT, ..) => format!("No message has reached {place} for {span}"),
            _ => format!("Messages reach {place} again, after {span}"),
        }))
    }
}

struct Watching {
    settings: Arc<Watchdog>,
    context: Context,
    state: State,
    /// When the last message came.
    last: i64,
    deadline: Instant,
    started: Instant,
    /// Since when it has been silent, as far as that has been reported.
    reported: Option<i64>,
    /// The same, in the state. It follows only once the report is confirmed, so that none is lost.
    saved: Option<i64>,
    has_resumed: bool,
    /// The wait for a repeat begins once the report is stored, or slow stores would leave no turn for messages.
    has_just_reported: bool,
}

#[async_trait]
impl Processor for Watching {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        self.has_resumed = self.reported.is_some();
        outcomes.extend(batch.iter().map(|_| Outcome::Route(SUCCESS)));
        Ok(())
    }

    /// The wait begins here, since a confirm that is slow is no silence.
    async fn confirmed(&mut self) -> Result<()> {
        (self.last, self.deadline) = (now(), Instant::now() + self.settings.after.0);
        Ok(())
    }

    fn due(&self) -> Option<Instant> {
        if self.has_resumed || self.has_just_reported || self.saved != self.reported {
            // A time that has passed, as a timer for this instant would lose every race against steady traffic.
            return Some(self.started);
        }
        (self.reported.is_none() || self.settings.repeat).then_some(self.deadline)
    }

    async fn wake(&mut self) -> Result<Vec<(Output, Message)>> {
        if self.saved != self.reported {
            let since = self.reported.map(|since| Bytes::copy_from_slice(&since.to_be_bytes()));
            self.state.save(vec![(REPORTED, since)]).await?;
            self.saved = self.reported;
            return Ok(Vec::new());
        }
        if std::mem::take(&mut self.has_just_reported) {
            self.deadline = Instant::now() + self.settings.after.0;
            return Ok(Vec::new());
        }
        let place = format!("{:?} in the flow {:?}", self.context.name(), self.context.flow());
        if let Some(since) = self.reported.take_if(|_| std::mem::take(&mut self.has_resumed)) {
            self.context.bulletin(Level::Info, "messages come again");
            return Ok(vec![(RECOVERED, self.settings.notice(RECOVERED, &place, since)?)]);
        }
        if self.context.is_paused() {
            self.deadline = Instant::now() + self.settings.after.0;
            return Ok(Vec::new());
        }
        (self.reported, self.has_just_reported) = (Some(self.last), true);
        self.context.bulletin(Level::Warning, &format!("no message has come for {}", self.settings.after));
        Ok(vec![(SILENT, self.settings.notice(SILENT, &place, self.last)?)])
    }
}
