//! What is asked of each database, and where their SQL differs.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::mpsc;

use super::value::Parameter;

/// Rows are passed on once they take this much.
const CHUNK_BYTES: usize = 256 << 10;

pub const STRAY_MARK: &str = "the SQL and its placeholders do not match: write `${name}`, outside quotes and comments";

/// After an error other than a [`Refused`] it is not used again.
#[async_trait]
pub trait Database: Send {
    fn dialect(&self) -> Dialect;

    /// For provenance, without any secret.
    fn address(&self) -> Arc<str>;

    /// Of what a query gives, without running it.
    async fn columns(&mut self, query: &str) -> Result<Vec<Column>>;

    /// Sends the rows on as they come. `columns` are the query's.
    async fn query(&mut self, query: &str, columns: &[Column], values: Vec<Parameter>, rows: RowSender) -> Result<()>;

    /// All or none. It gives the number of rows that each step has found.
    async fn transact(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>>;

    /// False once a refused transaction has left some of its rows behind.
    fn can_undo(&self) -> bool {
        true
    }
}

pub struct Step<'a> {
    pub sql: Arc<str>,
    pub values: Vec<&'a Parameter>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

/// As far as it decides how JSON is read for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    /// MySQL's, which would be compared with a number as a number, so that `7` finds `007`.
    Text,
    Binary,
    Json,
    /// PostgreSQL's.
    Array,
    /// It has no zone of its own, and would drop or refuse one.
    Time,
}

/// The fault is in a row's values, so that trying again will not help. It may quote them.
#[derive(Debug)]
pub struct Refused(pub String);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Postgres,
    Mysql,
    Sqlite,
}

impl Dialect {
    /// SQLite would take an unknown name in double quotes for a text.
    pub fn quote(self, name: &str) -> String {
        let quote = if self == Self::Postgres { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// For the parameter with that number, from 1.
    pub fn mark(self, number: usize) -> String {
        if self == Self::Postgres { format!("${number}") } else { "?".to_owned() }
    }
}

/// A query as a part of another. It may end with a semicolon or a comment.
pub fn subquery(query: &str) -> String {
    format!("(\n{}\n)", query.trim_end_matches(|it: char| it == ';' || it.is_whitespace()))
}

/// The values of some rows, each as JSON.
#[derive(Default)]
pub struct Rows {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    /// `width` is the number of columns.
    pub fn iter(&self, width: usize) -> impl Iterator<Item = Result<Vec<&str>>> {
        let cell = move |place: usize| {
            Ok(str::from_utf8(
                &self.text[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]],
            )?)
        };
        (0..self.ends.len() / width).map(move |row| (row * width..(row + 1) * width).map(cell).collect())
    }
}

pub struct RowSender {
    rows: Rows,
    sender: mpsc::Sender<Rows>,
}

impl RowSender {
    pub fn new(sender: mpsc::Sender<Rows>) -> Self {
        Self { rows: Rows::default(), sender }
    }

    /// For a value that is JSON already.
    pub fn json(&mut self, json: &[u8]) {
        self.rows.text.extend_from_slice(json);
        self.rows.ends.push(self.rows.text.len());
    }

    pub fn value(&mut self, value: &(impl serde::Serialize + ?Sized)) -> Result<()> {
        serde_json::to_writer(&mut self.rows.text, value)?;
        self.json(b"");
        Ok(())
    }

    /// JSON has no number for infinity.
    pub fn float(&mut self, number: impl serde::Serialize + Into<f64> + Copy) -> Result<()> {
        match number.into() {
            f64::INFINITY => self.value("Infinity"),
            f64::NEG_INFINITY => self.value("-Infinity"),
            _ => self.value(&number),
        }
    }

    pub fn binary(&mut self, bytes: &[u8]) -> Result<()> {
        self.value(&base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes))
    }

    /// To be asked after a row, and then to be followed by [`Self::flush`].
    pub fn is_full(&self) -> bool {
        self.rows.text.len() >= CHUNK_BYTES
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.sender.send(std::mem::take(&mut self.rows)).await.map_err(|_| anyhow::anyhow!("the rows are not wanted"))
    }
}
