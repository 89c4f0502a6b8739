//! A query that runs in a task of its own, no faster than its rows are taken.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use leveret_flow::component::Span;
use leveret_flow::net::within;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::database::{Column, Database, RowSender, Rows};
use super::value::Parameter;

pub struct Answer {
    pub columns: Arc<[Column]>,
    rows: mpsc::Receiver<Rows>,
    task: JoinSet<(Result<()>, Box<dyn Database>)>,
    timeout: Span,
    /// It is back once the query has ended, well or not.
    pub database: Option<Box<dyn Database>>,
}

pub async fn columns_of(database: &mut dyn Database, query: &str, timeout: Span) -> Result<Arc<[Column]>> {
    let (columns, mut seen) = (within(timeout, database.columns(query)).await?, HashSet::new());
    ensure!(!columns.is_empty(), "the query gives no columns; is it a statement?");
    for Column { name, .. } in &columns {
        ensure!(seen.insert(name), "the query has two columns called {name:?}: give one another name with AS");
    }
    Ok(columns.into())
}

impl Answer {
    pub fn begin(
        mut database: Box<dyn Database>,
        query: String,
        columns: Arc<[Column]>,
        values: Vec<Parameter>,
        timeout: Span,
    ) -> Self {
        let ((sender, rows), mut task, own) = (mpsc::channel(1), JoinSet::new(), columns.clone());
        task.spawn(async move { (database.query(&query, &own, values, RowSender::new(sender)).await, database) });
        Self { columns, rows, task, timeout, database: None }
    }

    /// Not to be called again after `None` or an error.
    pub async fn next(&mut self) -> Result<Option<Rows>> {
        if let Some(rows) = within(self.timeout, async { Ok(self.rows.recv().await) }).await? {
            return Ok(Some(rows));
        }
        let (ended, database) = self.task.join_next().await.context("the query has ended")??;
        self.database = Some(database);
        ended.map(|()| None)
    }
}
