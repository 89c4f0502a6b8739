//! A source that runs a query again and again.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use leveret_flow::component::{Feed, Id, Level, Message, Receipt, State, UnderWay};
use leveret_flow::document::names;
use leveret_flow::expression::Template;

use super::Link;
use super::answer::{Answer, columns_of};
use super::database::{Column, Dialect, Refused, subquery};
use super::increment::{Mark, Run};
use super::packing::Packer;
use super::value::Parameter;

const USUAL_INTERVAL: Duration = Duration::from_secs(60);

pub async fn poll(link: Link, query: Template, feed: Feed) -> Result<()> {
    let mut ticker = link.context.ticker(USUAL_INTERVAL);
    let Some(mut memory) = feed.unless_stopped(Memory::load(&link)).await.transpose()? else { return Ok(()) };
    while feed.unless_stopped(ticker.tick()).await.is_some() {
        let ran = feed.unless_stopped(run(&link, query.prefix(), &feed, &mut memory)).await;
        memory.settle().await?;
        if let Some(Err(error)) = ran {
            if error.is::<Refused>() {
                link.context.bulletin_with_content(Level::Warning, &format!("{error:#}"));
                bail!("the database refuses a value in the query");
            }
            return Err(error);
        }
    }
    Ok(())
}

/// How far the query has come once so many of a batch's messages are confirmed.
type Marks = Vec<(usize, Mark)>;

#[derive(Default)]
struct Memory {
    /// With the key, which names the database and the column, since a mark of another would skip rows.
    state: Option<(State, Bytes)>,
    mark: Mark,
    /// The batch that is being confirmed while the next is made.
    sent: Option<(Receipt, Marks)>,
    saving: Option<UnderWay>,
}

impl Memory {
    async fn load(link @ Link { settings, context, .. }: &Link) -> Result<Self> {
        let Some(column) = &settings.increment_by else { return Ok(Self::default()) };
        let (state, database) = (context.state().await?, link.database().await?);
        let (key, marks) = (Bytes::from(format!("{column} in {}", database.address())), state.load().await?);
        link.idle.put(database);
        let stored = marks.get(&key).map(|it| postcard::from_bytes(it)).transpose()?;
        if stored.is_none() && !marks.is_empty() {
            context.bulletin(Level::Warning, "with another database or column, the query starts anew");
        }
        let as_json = |text: &String| match text.parse::<serde_json::Number>() {
            Ok(_) => text.clone(),
            Err(_) => serde_json::json!(text).to_string(),
        };
        let first = || settings.start_after.as_ref().map(as_json).map(Mark::above).unwrap_or_default();
        Ok(Self { state: Some((state, key)), mark: stored.unwrap_or_else(first), ..Self::default() })
    }

    /// It is safe to cancel.
    async fn settle(&mut self) -> Result<()> {
        if let Some((receipt, marks)) = &mut self.sent {
            let confirmed = receipt.await;
            let reached =
                marks.drain(..).rfind(|(count, _)| *count <= confirmed).filter(|(_, mark)| *mark != self.mark);
            self.sent = None;
            if let Some(((state, key), (_, mark))) = self.state.as_ref().zip(reached) {
                self.saving = Some(state.save(vec![(key.clone(), Some(postcard::to_stdvec(&mark)?.into()))]));
                self.mark = mark;
            }
        }
        let Some(saving) = &mut self.saving else { return Ok(()) };
        let saved = saving.await;
        self.saving = None;
        saved
    }
}

/// The rows from the mark on, in the order of the column.
fn newer(query: &str, column: &Column, mark: &Mark, dialect: Dialect) -> Result<(String, Vec<Parameter>)> {
    let (name, value) =
        (dialect.quote(&column.name), mark.value.as_deref().map(|it| Parameter::of_json(it, column.kind)));
    let condition = match value {
        Some(_) => format!("{} {}", if mark.is_exclusive { ">" } else { ">=" }, dialect.mark(1)),
        None => "IS NOT NULL".to_owned(),
    };
    let query = format!("SELECT * FROM {} AS q WHERE q.{name} {condition} ORDER BY q.{name}", subquery(query));
    Ok((query, Vec::from_iter(value.transpose()?)))
}

/// The same rows give the same id, so that a repeat can be recognised.
fn named(message: Message, id: &mut Option<Id>) -> Message {
    if let Some(id) = id.take() { message.with_id(id) } else { message }
}

/// It is safe to cancel: what it has sent and not settled is left with the `memory`.
async fn run(link: &Link, query: &str, feed: &Feed, memory: &mut Memory) -> Result<()> {
    let (settings, mut database) = (&link.settings, link.database().await?);
    let columns = columns_of(&mut *database, query, settings.timeout).await?;
    let (mut query, mut values, mut increments) = (query.to_owned(), Vec::new(), None);
    if let Some(name) = &settings.increment_by {
        let unknown = || names::unknown("column", name, columns.iter().map(|it| it.name.as_str()));
        let place =
            columns.iter().position(|column| column.name == *name).with_context(unknown).context("increment_by")?;
        (query, values) = newer(&query, &columns[place], &memory.mark, database.dialect())?;
        increments = Some(Run::new(memory.mark.clone(), place));
    }
    let model = Message { origin: Some(database.address()), ..Message::new("") };
    let mut packer = Packer::new(settings.format, settings.rows_per_message, &columns, &model);
    let mut answer = Answer::begin(database, query, columns, values, settings.timeout);
    let maker = Id::at(format!("{}:{}", link.context.flow(), link.context.name()).as_bytes(), 0);
    let (mut id, mut has_more) = (None, true);
    while has_more {
        let (rows, mut batch, mut marks) = (answer.next().await?, Vec::new(), Vec::new());
        for row in rows.iter().flat_map(|rows| rows.iter(answer.columns.len())) {
            let row = row?;
            if let Some(increments) = &mut increments {
                let Some(new) = increments.admit(&row) else { continue };
                id = Some(new.child(id.unwrap_or(maker), 0));
            }
            if let Some(message) = packer.add(&row)? {
                batch.push(named(message, &mut id));
                marks.extend(
                    increments
                        .as_ref()
                        .and_then(|it| it.mark_for(settings.rows_per_message))
                        .map(|it| (batch.len(), it)),
                );
            }
        }
        has_more = rows.is_some();
        if !has_more {
            batch.extend(packer.finish().map(|message| named(message, &mut id)));
        }
        if let Some(increments) = increments.as_mut().filter(|_| packer.is_empty()) {
            if !has_more {
                increments.finish();
            }
            marks.push((batch.len(), increments.mark.clone()));
        }
        memory.settle().await?;
        if feed.is_stopped() {
            return Ok(());
        }
        memory.sent = Some((feed.send(batch), marks));
    }
    answer.database.into_iter().for_each(|database| link.idle.put(database));
    Ok(())
}
