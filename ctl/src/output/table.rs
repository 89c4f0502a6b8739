//! The forms of a table, each as lines of text.

use std::io;

use console::{Alignment, measure_text_width, pad_str};
use serde_json::{Map, Value};

use super::text::{as_text, printable_json};

const GAP: &str = "  ";

pub struct Table<'a> {
    pub columns: &'a [&'a str],
    /// Each has a value per column.
    pub rows: Vec<Vec<Value>>,
}

impl Table<'_> {
    /// The headers come first.
    pub fn tab_separated(&self) -> Vec<String> {
        self.texts(as_text).map(|cells| cells.join("\t")).collect()
    }

    /// The headers come first. Numbers stand to the right.
    pub fn aligned(&self) -> Vec<String> {
        let has_numbers = |column: usize| self.rows.iter().any(|row| row[column].is_number());
        let side = |column| if has_numbers(column) { Alignment::Right } else { Alignment::Left };
        align(&Vec::from_iter(self.texts(as_text)), (0..self.columns.len()).map(side))
    }

    /// The headers come first.
    pub fn csv(&self) -> io::Result<Vec<String>> {
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
        self.texts(spreadsheet_text).try_for_each(|cells| writer.write_record(cells))?;
        writer.flush()?;
        io::BufRead::lines(&writer.get_ref()[..]).collect()
    }

    /// An object to a line, as `rabbitmqctl` writes them.
    pub fn json(self) -> Vec<String> {
        if self.rows.is_empty() {
            return vec!["[]".to_owned()];
        }
        let objects = self.rows.into_iter().enumerate().map(|(index, row)| {
            let object: Map<_, _> = self.columns.iter().map(|column| column.to_string()).zip(row).collect();
            format!("{}{}", if index == 0 { "" } else { "," }, printable_json(&object.into()))
        });
        ["[".to_owned()].into_iter().chain(objects).chain(["]".to_owned()]).collect()
    }

    fn texts(&self, text: fn(&Value) -> String) -> impl Iterator<Item = Vec<String>> {
        let headers = self.columns.iter().map(|column| column.to_string()).collect();
        [headers].into_iter().chain(self.rows.iter().map(move |row| row.iter().map(text).collect()))
    }
}

/// A line for each row, which has a text for each of `sides`.
pub fn align(rows: &[Vec<String>], sides: impl Iterator<Item = Alignment>) -> Vec<String> {
    let width = |column: usize| rows.iter().map(|cells| measure_text_width(&cells[column])).max().unwrap_or_default();
    let layouts: Vec<_> = sides.enumerate().map(|(column, side)| (width(column), side)).collect();
    let line = |cells: &Vec<String>| {
        let padded = cells.iter().zip(&layouts).map(|(cell, (width, side))| pad_str(cell, *width, *side, None));
        padded.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// A spreadsheet would run a name that looks like a formula.
fn spreadsheet_text(value: &Value) -> String {
    let text = as_text(value);
    if value.is_string() && text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn table(rows: Value) -> Table<'static> {
        Table { columns: &["name", "n"], rows: serde_json::from_value(rows).unwrap() }
    }

    #[test]
    fn columns_line_up_whatever_the_width_of_their_characters() {
        let lines = table(json!([["注文注", 5], ["a\n", 100], ["down", ""]])).aligned();
        assert_eq!(lines, ["name      n", "注文注    5", "a\\n     100", "down"]);
    }

    #[test]
    fn csv_is_quoted_and_holds_no_formula() {
        let lines = table(json!([["a,\"b\"\n", -3], ["=1+1", " @x"]])).csv().unwrap();
        assert_eq!(lines, [r#""name","n""#, r#""a,""b""\n","-3""#, r#""'=1+1","' @x""#]);
    }
}
