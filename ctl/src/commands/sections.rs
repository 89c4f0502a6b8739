//! Tables of the API's objects, several of which make up a report.

use std::io;

use serde_json::{Value, json};

use crate::output::Output;

/// Left out if it has no rows.
pub fn section(output: &Output, title: &str, columns: &[&str], rows: &[Value]) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    output.banner("")?;
    output.banner(title)?;
    output.table(columns, cells(columns, rows))
}

/// What is unknown is empty.
pub fn cells(columns: &[&str], rows: &[Value]) -> Vec<Vec<Value>> {
    let cell = |value: &Value| if value.is_null() { json!("") } else { value.clone() };
    rows.iter().map(|row| columns.iter().map(|column| cell(&row[column])).collect()).collect()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
