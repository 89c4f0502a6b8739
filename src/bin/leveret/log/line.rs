//! One event as exactly one line, whatever text users have put into it.

use std::fmt::{self, Write};

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};

/// In bytes, for the message and for each field.
const MAX_TEXT: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    Coloured,
    Json,
}

pub struct Record {
    time: String,
    level: Level,
    message: String,
    fields: Vec<(&'static str, Value)>,
}

impl Record {
    pub fn new(level: Level, message: String) -> Self {
        let mut time = String::new();
        SystemTime.format_time(&mut Writer::new(&mut time)).ok();
        Self { time, level, message: shortened(message), fields: Vec::new() }
    }

    pub fn of(level: Level, event: &Event) -> Self {
        let mut record = Self::new(level, String::new());
        event.record(&mut record);
        record
    }

    /// With its line feed.
    pub fn line(&self, format: Format) -> String {
        let Self { time, level, message, fields } = self;
        if format == Format::Json {
            let level = if *level == Level::WARN { "warning".to_owned() } else { level.as_str().to_lowercase() };
            let own = [("time", time), ("level", &level), ("msg", message)].map(|(name, text)| (name, text[..].into()));
            let mut object = Map::new();
            for (name, value) in own.iter().chain(fields) {
                object.entry(*name).or_insert_with(|| value.clone());
            }
            return escaped(&Value::Object(object).to_string(), |it| format!("\\u{:04x}", it as u32)) + "\n";
        }
        let mut text = message.clone();
        for (name, value) in fields {
            write!(text, " {name}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)).ok();
        }
        let (text, colour) = (printable(&text), if *level <= Level::WARN { 31 } else { 32 });
        match format {
            Format::Coloured => format!("\x1b[2m{time}\x1b[0m \x1b[{colour}m{level:>5}\x1b[0m {text}\n"),
            _ => format!("{time} {level:>5} {text}\n"),
        }
    }
}

impl Visit for Record {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = shortened(format!("{value:?}"));
        match field.name() {
            "message" => self.message = text,
            name if name.starts_with("slog.") => {}
            name => self.fields.push((name, text.into())),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        if !field.name().starts_with("slog.") {
            self.fields.push((field.name(), value.into()));
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.fields.push((field.name(), value.into()));
    }
}

fn shortened(mut text: String) -> String {
    if text.len() > MAX_TEXT {
        text.truncate(text.floor_char_boundary(MAX_TEXT));
        text.push_str("...");
    }
    text
}

/// Without anything that a terminal or a reader of lines would act on.
pub fn printable(text: &str) -> String {
    escaped(text, |character| character.escape_default().to_string())
}

fn escaped(text: &str, escape: impl Fn(char) -> String) -> String {
    // Besides the control characters: the separators of lines and paragraphs, and those that reverse text.
    let acts = |it: char| it.is_control() || matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if acts(character) { safe += &escape(character) } else { safe.push(character) }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_end_a_line_or_steer_a_terminal() {
        let text = "a\n2027 ERROR b\r\x1b[2J\u{85}\u{2028}\u{202e}é";
        let mut record = Record::new(Level::WARN, text.into());
        record.fields = vec![("user", text.into()), ("level", "info".into())];
        for format in [Format::Text, Format::Json] {
            let line = record.line(format);
            assert!(line.strip_suffix('\n').unwrap().chars().all(|it| matches!(it, ' '..='~' | 'é')), "{line}");
        }
        let json: Value = serde_json::from_str(&record.line(Format::Json)).unwrap();
        assert_eq!([&json["msg"], &json["user"], &json["level"]], [text, text, "warning"]);
    }
}
