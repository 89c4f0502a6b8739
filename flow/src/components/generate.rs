//! Makes messages on a schedule.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use leveret_protocol::Properties;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::set::render_headers;
use crate::component::{Category, Component, Context, Feed, Headers, Id, Input, Message, Part, Size};
use crate::expression::Template;
use crate::message::check_header_name;
use crate::named::Named;

const BATCH_MESSAGES: u64 = 2048;
const BATCH_BYTES: usize = 1 << 20;
const MOST_RANDOM: Size = Size(64 << 20);

/// Makes messages, one a second unless `every` or `cron` says otherwise.
///
/// Each has a timestamp and the header `generate_index`, which counts from 0 each time that the component starts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Generate {
    /// The body. It can use the headers.
    text: Template,
    /// In place of `text`: a body of this many random bytes.
    random: Option<Size>,
    /// Headers for each message.
    headers: Named<Template>,
    /// How many messages to make each time.
    count: u64,
    /// Make no more than this many, until the component starts again.
    limit: Option<u64>,
}

impl Default for Generate {
    fn default() -> Self {
        Self { text: Template::default(), random: None, headers: Named::default(), count: 1, limit: None }
    }
}

#[async_trait]
impl Component for Generate {
    const TYPE: &str = "generate";
    const CATEGORY: Category = Category::Basics;
    const INPUT: Input = Input::Never;

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.count > 0, "count must be 1 or more");
        ensure!(self.random.is_none() || self.text.source().is_empty(), "give text or random, not both");
        ensure!(self.random <= Some(MOST_RANDOM), "random is at most {MOST_RANDOM}");
        self.headers.names().try_for_each(check_header_name)?;
        self.message(0, 0).map(drop)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let mut ticker = context.ticker(Duration::from_secs(1));
        Ok(Feed::spawn(|feed| async move {
            let (mut made, limit) = (0, self.limit.unwrap_or(u64::MAX));
            while made < limit && feed.unless_stopped(ticker.tick()).await.is_some() {
                let end = limit.min(made.saturating_add(self.count));
                while made < end {
                    let settings = self.clone();
                    let batch = spawn_blocking(move || settings.batch(made, end)).await??;
                    made += batch.len() as u64;
                    if !feed.store(batch).await {
                        return Ok(());
                    }
                }
            }
            Ok(())
        }))
    }
}

impl Generate {
    fn batch(&self, first: u64, end: u64) -> Result<Vec<Message>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for index in first..end.min(first + BATCH_MESSAGES) {
            let message = self.message(index, self.random.map_or(0, |size| size.0 as usize))?;
            bytes += message.size();
            batch.push(message);
            if bytes > BATCH_BYTES {
                break;
            }
        }
        Ok(batch)
    }

    fn message(&self, index: u64, random_bytes: usize) -> Result<Message> {
        let (mut headers, mut body) = (Headers::default(), vec![0; random_bytes]);
        rand::fill(&mut body[..]);
        let mut message = Message::new("").with_properties(Properties {
            delivery_mode: Some(Properties::PERSISTENT),
            timestamp: Some(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()),
            headers: Some(headers.id(Id::random()).integer("generate_index", index.cast_signed()).table()),
            ..Properties::default()
        });
        if !self.headers.is_empty() {
            render_headers(&self.headers, &message, headers.clear())?;
            message = message.with_headers(&headers);
        }
        self.text.render_into(&message, &mut body).context("text")?;
        Ok(Message { body: body.into(), ..message })
    }
}
