//! Writes a line about each message to the node's log.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::component::{Category, Component, Context, Level, Message, Outcome, Part, SUCCESS, Size};
use crate::expression::{Template, Value};
use crate::message::ID;

const MOST_SHOWN: Size = Size(64 << 10);

/// Writes one line for each message to the node's log, and shows it as a bulletin.
///
/// The line has the message's id and size. Control characters and bytes that are not UTF-8 are escaped. Whoever can read
/// the log can read what is written to it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Log {
    /// Write the body too.
    payload: bool,
    /// Write the headers too.
    headers: bool,
    /// Text to begin the line with.
    text: Option<Template>,
    /// The level of the line and of the bulletin.
    level: Level,
    /// How much to show of the text, of the body and of the headers, each: up to 64KiB.
    max_bytes: Size,
}

impl Default for Log {
    fn default() -> Self {
        Self { payload: false, headers: true, text: None, level: Level::Info, max_bytes: Size(1024) }
    }
}

#[async_trait]
impl Component for Log {
    const TYPE: &str = "log";
    const CATEGORY: Category = Category::Basics;

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.max_bytes <= MOST_SHOWN, "max_bytes is at most {MOST_SHOWN}");
        Ok(())
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        Ok(Part::transform(move |message: &Message| {
            let (line, vhost, flow, component) = (self.line(message)?, context.vhost(), context.flow(), context.name());
            match self.level {
                Level::Info => tracing::info!(?vhost, ?flow, ?component, "{line}"),
                Level::Warning => tracing::warn!(?vhost, ?flow, ?component, "{line}"),
                Level::Error => tracing::error!(?vhost, ?flow, ?component, "{line}"),
            }
            context.bulletin_with_content(self.level, &line);
            Ok(Outcome::Route(SUCCESS))
        }))
    }
}

impl Log {
    fn line(&self, message: &Message) -> Result<String> {
        let (mut line, most) = (String::new(), self.max_bytes.0 as usize);
        if let Some(text) = &self.text {
            write!(line, "{} ", quoted(&text.value(message)?.bytes()?, most))?;
        }
        if self.payload {
            write!(line, "payload={} ", quoted(&message.body, most))?;
        }
        write!(line, "id={} size={}", message.id().unwrap_or_default(), message.body.len())?;
        let end = line.len() + most;
        for (name, value) in message.headers().entries().filter(|(name, _)| self.headers && *name != ID.as_bytes()) {
            let Some(room) = end.checked_sub(line.len()) else { return Ok(line + " ...") };
            let value = Value::of_header("", Some(value)).into_bytes().unwrap_or_default();
            write!(line, " {}={}", quoted(name, usize::MAX), quoted(&value, room))?;
        }
        Ok(line)
    }
}

fn quoted(text: &[u8], most: usize) -> String {
    let mut line = String::from('"');
    for chunk in text[..text.len().min(most)].utf8_chunks() {
        let valid = format!("{:?}", chunk.valid());
        line += &valid[1..valid.len() - 1];
        line.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    line + if text.len() > most { "\"..." } else { "\"" }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::{Headers, Id};

    #[test]
    fn a_line_is_escaped_and_bounded() {
        let body = [b"it's \"\xc3\xa9\"\r\n\x1b[2J\xff".as_slice(), &[b'x'; 5000]].concat();
        let mut headers = Headers::default();
        headers.id(Id(10)).integer("a\nb", 7).text("long", "y".repeat(5000)).text("unseen", "");
        let log = Log { payload: true, max_bytes: Size(18), ..Log::default() };
        let expected = format!(
            r#"payload="it's \"é\"\r\n\u{{1b}}[2J\xffxx"... id={} size=5016 "a\nb"="7" "long"="yyyyyyy"... ..."#,
            Id(10)
        );
        assert_eq!(log.line(&Message::new(body).with_headers(&headers)).unwrap(), expected);
    }
}
