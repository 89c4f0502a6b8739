//! A processor that runs a query for each message.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use leveret_flow::component::{Batch, Message, Outcome, Output, Processor, SUCCESS};
use leveret_flow::expression::Template;
use tokio::runtime::Handle;

use super::Link;
use super::answer::{Answer, columns_of};
use super::database::Refused;
use super::packing::Packer;
use super::value::Parameter;

const EMPTY: Output = 1;
const WINDOW: usize = 256;
/// What has been found is stored before more is looked for, once it is this much.
const BATCH_BYTES: usize = 4 << 20;

pub struct Lookup {
    link: Link,
    query: Template,
    /// What ended a long answer early.
    trouble: Arc<OnceLock<String>>,
}

struct Reading {
    answer: Answer,
    packer: Packer,
    has_ended: bool,
}

impl Reading {
    async fn more(&mut self) -> Result<Vec<Message>> {
        let Some(rows) = self.answer.next().await.inspect_err(|_| self.has_ended = true)? else {
            self.has_ended = true;
            return Ok(Vec::from_iter(self.packer.finish()));
        };
        rows.iter(self.answer.columns.len())
            .filter_map(|row| row.and_then(|row| self.packer.add(&row)).transpose())
            .collect()
    }
}

impl Lookup {
    pub fn new(link: Link, query: Template) -> Self {
        Self { link, query, trouble: Arc::default() }
    }

    /// With the bytes that it holds.
    async fn look_up(&self, message: &Message, values: Vec<Parameter>) -> Result<(Outcome, usize)> {
        let (settings, mut database) = (&self.link.settings, self.link.database().await?);
        let (dialect, address) = (database.dialect(), database.address());
        let query = self.query.marked(|number| dialect.mark(number));
        let columns = columns_of(&mut *database, &query, settings.timeout).await?;
        let packer = Packer::new(settings.format, settings.rows_per_message, &columns, message);
        let answer = Answer::begin(database, query, columns, values, settings.timeout);
        let (mut reading, mut found, mut bytes) = (Reading { answer, packer, has_ended: false }, Vec::new(), 0);
        while !reading.has_ended && bytes < BATCH_BYTES {
            let more = reading.more().await;
            if let Some(database) = reading.answer.database.take() {
                self.link.idle.put(database);
            }
            found.extend(more?.into_iter().inspect(|message| bytes += message.size()));
        }
        let outcome = match <[Message; 1]>::try_from(found) {
            Ok([only]) if reading.has_ended => Outcome::Fetch(SUCCESS, only, address),
            Ok(first) => self.stream(first.into(), reading),
            Err(none) if none.is_empty() && self.query.literal().is_none() => Outcome::Route(EMPTY),
            Err(first) => self.stream(first, reading),
        };
        Ok((outcome, bytes))
    }

    fn stream(&self, first: Vec<Message>, mut reading: Reading) -> Outcome {
        let (trouble, runtime) = (self.trouble.clone(), Handle::current());
        let rest = std::iter::from_fn(move || {
            let more = (!reading.has_ended).then(|| runtime.block_on(reading.more()))?;
            more.map_err(|error| trouble.set(describe(&error))).ok()
        });
        Outcome::Fork(Box::new(first.into_iter().chain(rest.flatten()).map(|message| (SUCCESS, message))))
    }
}

/// A bulletin must not quote a row.
fn describe(error: &anyhow::Error) -> String {
    if error.is::<Refused>() {
        "the database refuses a value late in a long answer".to_owned()
    } else {
        format!("{error:#}")
    }
}

#[async_trait]
impl Processor for Lookup {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let mut held = 0;
        for message in batch.iter() {
            let (outcome, bytes) = match Parameter::all_of(&self.query, message) {
                Ok(values) => match self.look_up(message, values).await {
                    Err(error) if error.is::<Refused>() => (Outcome::failure(&error), 0),
                    found => found?,
                },
                Err(error) => (Outcome::failure(&error), 0),
            };
            outcomes.push(outcome);
            held += bytes;
            if held >= BATCH_BYTES {
                break;
            }
        }
        Ok(())
    }

    fn window(&self) -> usize {
        WINDOW
    }

    /// An error here keeps the inputs from being acknowledged.
    async fn confirmed(&mut self) -> Result<()> {
        self.trouble.get().map_or(Ok(()), |trouble| Err(anyhow!("{trouble}")))
    }
}
