//! The settings of `sql`. Values come from every database as JSON, and go to it as bound parameters.

mod answer;
mod database;
mod increment;
mod lookup;
mod mysql;
mod packing;
mod polling;
mod postgres;
mod sqlite;
mod table;
mod value;
mod writing;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use leveret_flow::allow::Allowed;
use leveret_flow::component::{Category, Component, Context, Feed, Input, Part, Span};
use leveret_flow::endpoint::{EndpointName, Purpose};
use leveret_flow::expression::Template;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::database::Database;
pub use self::mysql::Mysql;
use self::packing::Format;
pub use self::postgres::Postgres;
use crate::idle::Idle;

const MOST_ROWS_PER_MESSAGE: usize = 1_000_000;

/// Runs a query or a statement, or writes JSON to a table, on PostgreSQL, MySQL, MariaDB or SQLite.
///
/// Give one of `query`, `statement` and `table`. A placeholder such as `${order_id}` becomes a bound value and never
/// part of the SQL, so it takes no quotes. Decimals keep their digits, times with a zone are in UTC, and binary values
/// are base64.
///
/// Without an incoming connection a query is a source, which runs every minute unless `every` or `cron` says otherwise.
/// With one it runs for each message, and if it has placeholders, a message that finds no row goes to `empty`. Its
/// messages have the header `sql_rows`. A statement and a table are sinks: each batch is one transaction, and a row
/// that the database refuses goes to `failure` while the others go on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    /// A server of the type `postgres` or `mysql`.
    endpoint: Option<EndpointName>,
    /// In place of `endpoint`: an SQLite database, in an allowed directory of the node.
    file: Option<PathBuf>,
    /// One `SELECT`, whose rows become messages. It cannot change anything.
    #[schemars(extend("format" = "multiline"))]
    query: Option<Template>,
    /// For a source: a column of the query that grows, such as an id or a time. Each run gives the rows that are new.
    increment_by: Option<String>,
    /// For `increment_by`: the first run gives only the rows above this value.
    start_after: Option<String>,
    /// For a query. `json` is an object, or an array if a message may have several rows. `csv` begins with the names
    /// of the columns. `spreadsheet` is CSV in which no text can pass for a formula.
    #[serde(default)]
    format: Format,
    /// For a query. A message ends sooner once it has 1 MiB.
    #[serde(default = "one")]
    rows_per_message: usize,
    /// One statement to run for each message.
    #[schemars(extend("format" = "multiline"))]
    statement: Option<Template>,
    /// A table, or `schema.table`, whose columns a message's fields fill. A message is a JSON object, an array of
    /// them, or one on each line.
    table: Option<String>,
    /// For `table`. An `update` that finds no row is a failure.
    #[serde(default)]
    write: Write,
    /// For `update` and `upsert`: the columns that tell which row is meant.
    #[serde(default)]
    keys: Vec<String>,
    /// For `table`: fields that have no column are dropped, and do not make their row fail.
    #[serde(default)]
    ignore_unknown_fields: bool,
    /// How long a transaction may take, and how long a query may give no row.
    #[serde(default = "five_minutes")]
    timeout: Span,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Write {
    #[default]
    Insert,
    Update,
    Upsert,
}

fn one() -> usize {
    1
}

fn five_minutes() -> Span {
    Span::seconds(300)
}

#[async_trait]
impl Component for Sql {
    const TYPE: &str = "sql";
    const CATEGORY: Category = Category::Databases;
    const INPUT: Input = Input::Optional;
    const ENDPOINT: Option<Purpose> = Some(Purpose::Sql);

    fn outputs(&self) -> Vec<String> {
        let count = self.query.as_ref().map_or(0, |query| if query.literal().is_some() { 1 } else { 2 });
        ["success", "empty"].into_iter().take(count).map(str::to_owned).collect()
    }

    fn check(&self, has_input: bool) -> Result<()> {
        ensure!(self.endpoint.is_some() != self.file.is_some(), "give an endpoint, or for SQLite a file");
        let jobs = [self.query.is_some(), self.statement.is_some(), self.table.is_some()];
        ensure!(jobs.iter().filter(|it| **it).count() == 1, "give one of query, statement and table");
        let is_source = self.query.as_ref().is_some_and(|query| query.literal().is_some()) && !has_input;
        ensure!(is_source || has_input, "no connection leads to it, and only a query without placeholders needs none");
        ensure!(is_source || self.increment_by.is_none(), "increment_by is for a query that is a source");
        ensure!(self.increment_by.is_some() || self.start_after.is_none(), "start_after needs increment_by");
        ensure!(
            (1..=MOST_ROWS_PER_MESSAGE).contains(&self.rows_per_message),
            "rows_per_message must be from 1 to {MOST_ROWS_PER_MESSAGE}"
        );
        ensure!(self.table.is_some() || self.write == Write::Insert, "write is for a table");
        ensure!(
            self.keys.is_empty() == (self.write == Write::Insert),
            "update and upsert need keys, and insert has none"
        );
        crate::server::check_timeout(self.timeout)
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        self.file.iter().try_for_each(|file| allowed.directories.check(file))
    }

    fn is_pinned(&self, _has_input: bool) -> bool {
        self.file.is_some()
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let idle = Idle::of(connect(&self, &context).await?);
        let link = Link { settings: self.clone(), context, idle };
        Ok(match (self.query.clone(), link.context.has_input()) {
            (Some(query), false) => Feed::spawn(|feed| polling::poll(link, query, feed)),
            (Some(query), true) => Part::Processor(Box::new(lookup::Lookup::new(link, query))),
            (None, _) => Part::Processor(Box::new(writing::Writer::new(link))),
        })
    }
}

/// A component's way to its database.
struct Link {
    settings: Arc<Sql>,
    context: Context,
    idle: Idle<Box<dyn Database>>,
}

impl Link {
    async fn database(&self) -> Result<Box<dyn Database>> {
        self.idle.take_or(connect(&self.settings, &self.context)).await
    }
}

async fn connect(settings: &Sql, context: &Context) -> Result<Box<dyn Database>> {
    let (allowed, only_reads) = (context.allowed(), settings.query.is_some());
    Ok(match (&settings.file, context.service::<Postgres>(), context.service::<Mysql>()) {
        (Some(file), ..) => Box::new(sqlite::open(file.clone(), allowed, only_reads).await?),
        (_, Some(server), _) => Box::new(server.connect(allowed, only_reads, settings.timeout).await?),
        (_, _, Some(server)) => Box::new(server.connect(allowed, only_reads).await?),
        _ => bail!("the endpoint is no database"),
    })
}
