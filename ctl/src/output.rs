//! What commands print: `rabbitmqctl`'s banners, tab-separated tables and JSON.
//!
//! Names come from clients, so nothing that could steer a terminal is written raw.

use std::io::{self, Write};

use clap::{Args, ValueEnum};
use serde_json::{Map, Value};

#[derive(Args)]
pub struct Output {
    /// Leave out the lines that say what is being done
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Leave out those lines and the table's headers
    #[arg(short, long, global = true)]
    silent: bool,
    /// Leave out the table's headers
    #[arg(long, global = true, overrides_with = "table_headers")]
    no_table_headers: bool,
    #[arg(long, global = true, hide = true)]
    table_headers: bool,
    /// The form of the result
    #[arg(long, global = true, value_enum, default_value_t)]
    formatter: Formatter,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Formatter {
    #[default]
    Table,
    Json,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.formatter == Formatter::Json
    }

    /// Says what is about to be done.
    pub fn banner(&self, text: &str) -> io::Result<()> {
        if self.quiet || self.silent || self.is_json() { Ok(()) } else { self.lines([text]) }
    }

    pub fn lines(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        print(lines.into_iter().map(|line| printable(line.as_ref())))
    }

    pub fn json(&self, value: &Value) -> io::Result<()> {
        print([printable_json(value)])
    }

    /// A table with one field of the objects in each column.
    pub fn fields(&self, columns: &[&str], fields: &[&str], objects: Vec<Value>) -> io::Result<()> {
        let row = |object: &Value| fields.iter().map(|field| object[field].clone()).collect();
        self.table(columns, objects.iter().map(row).collect())
    }

    /// Each row has a value per column. An empty table has no headers, as in `rabbitmqctl`.
    pub fn table(&self, columns: &[&str], rows: Vec<Vec<Value>>) -> io::Result<()> {
        match (self.is_json(), rows.is_empty()) {
            (true, true) => print(["[]".to_owned()]),
            (true, false) => {
                let objects = rows.into_iter().enumerate().map(|(index, row)| {
                    let object: Map<_, _> = columns.iter().map(|column| column.to_string()).zip(row).collect();
                    format!("{}{}", if index == 0 { "" } else { "," }, printable_json(&object.into()))
                });
                print(["[".to_owned()].into_iter().chain(objects).chain(["]".to_owned()]))
            }
            (false, true) => Ok(()),
            (false, false) => {
                let headers = (!self.silent && !self.no_table_headers).then(|| columns.join("\t"));
                let lines = rows.iter().map(|row| row.iter().map(as_text).collect::<Vec<_>>().join("\t"));
                print(headers.into_iter().chain(lines))
            }
        }
    }
}

pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => printable(text),
        Value::Array(items) => format!("[{}]", items.iter().map(as_text).collect::<Vec<_>>().join(", ")),
        other => printable_json(other),
    }
}

fn print(lines: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match lines.into_iter().try_for_each(|line| writeln!(out, "{line}")).and_then(|()| out.flush()) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn printable(text: &str) -> String {
    escape_with(text, |character| character.escape_default().to_string())
}

/// JSON itself escapes only the first 32 control characters.
fn printable_json(value: &Value) -> String {
    escape_with(&value.to_string(), |character| format!("\\u{:04x}", u32::from(character)))
}

fn escape_with(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders_text { safe += &escape(character) } else { safe.push(character) }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_json_stays_the_same_value() {
        let name = Value::from("é\t\u{1b}[2J\u{9b}\u{202e}");
        assert_eq!(as_text(&name), r"é\t\u{1b}[2J\u{9b}\u{202e}");
        assert_eq!(printable_json(&name), r#""é\t\u001b[2J\u009b\u202e""#);
        assert_eq!(serde_json::from_str::<Value>(&printable_json(&name)).unwrap(), name);
    }
}
