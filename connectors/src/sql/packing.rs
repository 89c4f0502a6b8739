//! Makes the bodies of messages from rows. It does no I/O.

use anyhow::Result;
use leveret_flow::component::{Headers, Message};
use leveret_flow::json::plain;
use leveret_protocol::Properties;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::database::{Column, Kind};

const FULL_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Csv,
    Spreadsheet,
}

pub struct Packer {
    format: Format,
    most_rows: usize,
    /// Each name as JSON, and whether the column's values are JSON of their own.
    columns: Vec<(String, bool)>,
    /// With the content type.
    model: Message,
    body: String,
    rows: usize,
}

impl Packer {
    pub fn new(format: Format, most_rows: usize, columns: &[Column], model: &Message) -> Self {
        let content_type = Some(if format == Format::Json { &b"application/json"[..] } else { b"text/csv" });
        let model = model.with_properties(Properties { content_type, content_encoding: None, ..model.decoded() });
        let columns =
            columns.iter().map(|it| (serde_json::json!(it.name).to_string(), it.kind == Kind::Json)).collect();
        Self { format, most_rows, columns, model, body: String::new(), rows: 0 }
    }

    /// It gives a message whenever one is full.
    pub fn add(&mut self, row: &[&str]) -> Result<Option<Message>> {
        if self.format == Format::Json {
            self.add_object(row);
        } else {
            if self.rows == 0 {
                write_record(self.columns.iter().map(|(name, _)| (&**name, false)), self.format, &mut self.body)?;
            }
            let cells = row.iter().zip(&self.columns).map(|(cell, (_, is_json))| (*cell, *is_json));
            write_record(cells, self.format, &mut self.body)?;
        }
        self.rows += 1;
        Ok(if self.rows >= self.most_rows || self.body.len() >= FULL_BYTES { self.finish() } else { None })
    }

    fn add_object(&mut self, row: &[&str]) {
        if self.most_rows > 1 {
            self.body.push(if self.rows == 0 { '[' } else { ',' });
        }
        for (place, ((name, _), cell)) in self.columns.iter().zip(row).enumerate() {
            self.body.extend([if place == 0 { "{" } else { "," }, name, ":", cell]);
        }
        self.body.push('}');
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Of the rows that are left, if any.
    pub fn finish(&mut self) -> Option<Message> {
        let rows = Some(std::mem::take(&mut self.rows)).filter(|rows| *rows > 0)?;
        if self.format == Format::Json && self.most_rows > 1 {
            self.body.push(']');
        }
        let body = bytes::Bytes::copy_from_slice(self.body.as_bytes());
        self.body.clear();
        Some(Message { body, ..self.model.with_headers(Headers::default().integer("sql_rows", rows as i64)) })
    }
}

/// As PostgreSQL's COPY has it, NULL is nothing, and an empty text is two quotes. CSV's libraries know no such difference.
fn write_record<'a>(cells: impl Iterator<Item = (&'a str, bool)>, format: Format, out: &mut String) -> Result<()> {
    for (place, (cell, is_json)) in cells.enumerate() {
        out.push_str(if place > 0 { "," } else { "" });
        if cell == "null" {
            continue;
        }
        let (is_text, text) = (cell.starts_with('"'), if is_json { cell.into() } else { plain(cell)? });
        let is_formula = format == Format::Spreadsheet && is_text && text.starts_with(['=', '+', '-', '@', '\t', '\r']);
        if is_formula || text.is_empty() || text.contains(['"', ',', ';', '\t', '\r', '\n']) {
            out.extend(["\"", if is_formula { "'" } else { "" }, &text.replace('"', "\"\""), "\""]);
        } else {
            out.push_str(&text);
        }
    }
    out.push('\n');
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bodies(format: Format, most_rows: usize) -> Vec<String> {
        let columns = [("a,b", Kind::Plain), ("j", Kind::Json)].map(|(name, kind)| Column { name: name.into(), kind });
        let mut packer = Packer::new(format, most_rows, &columns, &Message::new(""));
        let rows = [["null", r#"{"k":1}"#], [r#""""#, r#""s""#], [r#""=1+\"x\"""#, "null"], ["-1.50", "2"]];
        let mut messages = Vec::from_iter(rows.iter().filter_map(|row| packer.add(row).unwrap()));
        messages.extend(packer.finish());
        messages.iter().map(|message| String::from_utf8(message.body.to_vec()).unwrap()).collect()
    }

    #[test]
    fn null_and_an_empty_text_differ_and_a_formula_stays_text() {
        assert_eq!(bodies(Format::Json, 1)[0], r#"{"a,b":null,"j":{"k":1}}"#);
        assert_eq!(bodies(Format::Json, 3)[1], r#"[{"a,b":-1.50,"j":2}]"#);
        let csv = "\"a,b\",j\n,\"{\"\"k\"\":1}\"\n\"\",\"\"\"s\"\"\"\n\"=1+\"\"x\"\"\",\n-1.50,2\n";
        assert_eq!(bodies(Format::Csv, 9), [csv]);
        assert_eq!(bodies(Format::Spreadsheet, 9), [csv.replace("\"=", "\"'=")]);
    }
}
