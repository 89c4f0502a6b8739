//! A sink that writes a batch in one transaction, and finds the rows that spoil it.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use leveret_flow::component::{Batch, Message, Outcome, Processor};
use leveret_flow::json::elements;
use leveret_flow::net::within;
use leveret_flow::text::utf8;
use serde_json::value::RawValue;

use super::database::{Database, Refused, Step};
use super::table::{Row, Table, quoted};
use super::value::Parameter;
use super::{Link, MOST_ROWS_PER_MESSAGE, Write};

pub struct Writer {
    link: Link,
    table: Option<Table>,
}

/// A row of a message, or why it cannot be written.
struct Entry<'a> {
    json: &'a str,
    row: Result<Row>,
}

/// The entries of a batch, and which of them are each message's.
#[derive(Default)]
struct Load<'a> {
    entries: Vec<Entry<'a>>,
    messages: Vec<Range<usize>>,
}

impl<'a> Load<'a> {
    fn of(batch: &'a [Message], mut entries: impl FnMut(&'a Message, &mut Vec<Entry<'a>>)) -> Self {
        let mut load = Self::default();
        for message in batch {
            let start = load.entries.len();
            entries(message, &mut load.entries);
            load.messages.push(start..load.entries.len());
        }
        load
    }

    fn for_table(batch: &'a [Message], table: &Table) -> Self {
        Self::of(batch, |message, entries| match objects(&message.body) {
            Ok(objects) => entries.extend(objects.into_iter().map(|json| Entry { json, row: table.row(json) })),
            Err(error) => entries.push(Entry { json: "", row: Err(error) }),
        })
    }
}

/// One value, the elements of an array, or the values on its lines.
fn objects(body: &[u8]) -> Result<Vec<&str>> {
    let values = serde_json::Deserializer::from_str(utf8(body)?).into_iter::<&RawValue>();
    let values = values.take(MOST_ROWS_PER_MESSAGE + 1).map(|value| value.map(RawValue::get));
    let values = values.collect::<Result<Vec<_>, _>>().context("the body is not JSON")?;
    let rows = match values[..] {
        [] => anyhow::bail!("the body is empty"),
        [array] if array.starts_with('[') => elements(array).take(MOST_ROWS_PER_MESSAGE + 1).collect(),
        _ => values,
    };
    ensure!(rows.len() <= MOST_ROWS_PER_MESSAGE, "it has more than {MOST_ROWS_PER_MESSAGE} rows");
    Ok(rows)
}

/// Of several rows, only those that were refused go to `failure`, as an array.
fn outcome(message: &Message, entries: &[Entry], address: &Arc<str>) -> Outcome {
    let refused = Vec::from_iter(entries.iter().filter_map(|entry| Some((entry.json, entry.row.as_ref().err()?))));
    match (&refused[..], entries.len()) {
        ([], _) => Outcome::Sent(address.clone(), None),
        ([(_, cause)], 1) => Outcome::failure(cause),
        ([(_, cause), ..], all) => {
            let body = format!("[{}]", Vec::from_iter(refused.iter().map(|(json, _)| *json)).join(","));
            Outcome::Failure(
                format!("{} of {all} rows; the first: {cause:#}", refused.len()),
                Some(message.with_body(body)),
            )
        }
    }
}

impl Writer {
    pub fn new(link: Link) -> Self {
        Self { link, table: None }
    }

    async fn load<'a>(&mut self, database: &mut dyn Database, batch: &'a [Message]) -> Result<Load<'a>> {
        let (settings, dialect) = (&self.link.settings, database.dialect());
        if let Some(statement) = &settings.statement {
            let entry = |message| Entry { json: "", row: Parameter::all_of(statement, message).map(Row::of_values) };
            return Ok(Load::of(batch, |message, entries| entries.push(entry(message))));
        }
        // A field without a column makes it look at the table again.
        let load = self.table.as_ref().map(|table| Load::for_table(batch, table));
        let may_miss_one =
            |load: &Load| settings.ignore_unknown_fields || load.entries.iter().any(|it| it.row.is_err());
        let load = match load {
            Some(load) if !may_miss_one(&load) => return Ok(load),
            doubtful => doubtful,
        };
        let name = quoted(settings.table.as_deref().unwrap_or_default(), dialect);
        let columns = within(settings.timeout, database.columns(&format!("SELECT * FROM {name}"))).await?;
        match load.filter(|_| self.table.as_ref().is_some_and(|table| table.columns == columns)) {
            Some(load) => Ok(load),
            None => Ok(Load::for_table(batch, self.table.insert(Table::new(name, columns, dialect, settings)?))),
        }
    }

    /// One transaction for those that are fit.
    async fn write(&mut self, database: &mut dyn Database, entries: &mut [Entry<'_>]) -> Result<()> {
        let (settings, dialect) = (&self.link.settings, database.dialect());
        let rows = Vec::from_iter(entries.iter().filter_map(|entry| entry.row.as_ref().ok()));
        let statement =
            settings.statement.as_ref().map(|it| Arc::<str>::from(it.marked(|number| dialect.mark(number))));
        let steps = match (&mut self.table, statement) {
            (_, Some(sql)) => {
                rows.iter().map(|row| Step { sql: sql.clone(), values: row.values.iter().collect() }).collect()
            }
            (table, None) => table.as_mut().context("it has no table")?.steps(&rows),
        };
        if steps.is_empty() {
            return Ok(());
        }
        let found = within(settings.timeout, database.transact(&steps)).await?;
        let written = entries.iter_mut().filter(|entry| entry.row.is_ok()).zip(found);
        for (entry, _) in written.filter(|(_, found)| settings.write == Write::Update && *found == 0) {
            entry.row = Err(anyhow::anyhow!("no row has its keys"));
        }
        Ok(())
    }

    /// A transaction that is refused is tried in halves, until the row at fault is alone. `done` counts the entries.
    async fn write_all(
        &mut self,
        database: &mut dyn Database,
        entries: &mut [Entry<'_>],
        done: &mut usize,
    ) -> Result<()> {
        let (mut count, mut suspects) = (entries.len(), 0);
        while *done < entries.len() {
            // Without transactions, each further half would write its first rows once more.
            count = if database.can_undo() { count.min(entries.len() - *done) } else { 1 };
            match self.write(database, &mut entries[*done..*done + count]).await {
                Err(error) if error.is::<Refused>() && count > 1 => {
                    (suspects, count) = (count, count / 2);
                    continue;
                }
                Err(error) if error.is::<Refused>() => (entries[*done].row, suspects) = (Err(error), 0),
                written => suspects = written.map(|()| suspects.saturating_sub(count))?,
            }
            *done += count;
            count = if suspects > 0 { suspects.div_ceil(2) } else { count * 2 };
        }
        Ok(())
    }
}

#[async_trait]
impl Processor for Writer {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let (mut database, mut done) = (self.link.database().await?, 0);
        let Load { mut entries, messages } = self.load(&mut *database, &batch).await?;
        let (ended, address) = (self.write_all(&mut *database, &mut entries, &mut done).await, database.address());
        let finished = batch.iter().zip(messages).take_while(|(_, places)| places.end <= done);
        outcomes.extend(finished.map(|(message, places)| outcome(message, &entries[places], &address)));
        ended.map(|()| self.link.idle.put(database))
    }

    fn overlaps(&self) -> bool {
        true
    }
}
