//! `stream consume`.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::{Duration, Instant};

use clap::Args;
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use hyper::Method;
use serde::Deserialize;
use serde_json::Value;

use super::lookup::{Partition, Stream, missing};
use super::positions;
use super::records::Layout;
use crate::client::{Call, Client};
use crate::commands::waiting::stop_signal;
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};

const MOST_AT_ONCE: u64 = 5000;
const LONGEST_WAIT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Consume {
    stream: Name,
    /// first, last, next, an offset, an age such as 1h, or a time such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "START", default_value = "first")]
    from: String,
    /// Only this one: its name, binding key or number
    #[arg(long)]
    partition: Option<String>,
    /// Only the records with this key
    #[arg(long)]
    key: Option<String>,
    /// Wait for new records at the end, as --from next and --idle do too
    #[arg(short, long)]
    follow: bool,
    /// Stop after this many
    #[arg(short, long)]
    count: Option<u64>,
    /// Stop when none has come for this long
    #[arg(long, value_name = "SECONDS")]
    idle: Option<u32>,
    /// Go on from the position of this name if there is one, and store it after printing
    #[arg(long, value_name = "NAME")]
    position: Option<Name>,
    #[command(flatten)]
    layout: Layout,
}

/// How far one partition has been read.
struct Cursor {
    partition: String,
    from: String,
    stored: Option<u64>,
    /// Where the partition ended when it was first asked.
    end: Option<u64>,
}

#[derive(Deserialize)]
struct Page {
    records: Vec<Value>,
    next_offset: u64,
    end_offset: u64,
}

impl Consume {
    /// Partitions are read one after the other, or all at once when following, and then each has a connection.
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let partitions = Stream::find(&mut context, &self.stream).await?.choose(self.partition.as_deref())?;
        let mut waiting = partitions.into_iter().map(|it| self.cursor(it)).collect::<Result<VecDeque<_>, _>>()?;
        let Context { client, vhost, output, .. } = context;
        let mut follows = self.follow || self.idle.is_some() || self.from == "next";
        let (longest_wait, mut clients) = (LONGEST_WAIT.min(client.timeout() / 2), vec![client]);
        while follows && clients.len() < waiting.len() {
            clients.push(Client::connect(&clients[0].address, clients[0].chosen_timeout()).await?);
        }
        // Only between printing a page and storing its position would a sudden end do harm.
        let mut stop = pin!(OptionFuture::from(self.position.as_ref().map(|_| stop_signal()).transpose()?));
        let (mut left, mut last_came) = (self.count.unwrap_or(u64::MAX), Instant::now());
        let patience = |since: Instant| {
            self.idle.map_or(Duration::MAX, |idle| Duration::from_secs(idle.into()).saturating_sub(since.elapsed()))
        };
        let mut asked = FuturesUnordered::new();
        while left > 0 {
            let turns = clients.len().min(waiting.len());
            for (client, cursor) in clients.drain(..turns).zip(waiting.drain(..turns)) {
                // The first answer comes at once, so that a position is stored before any wait.
                let waits = follows && cursor.end.is_some();
                let wait = if waits { longest_wait.min(patience(last_came)) } else { Duration::ZERO };
                asked.push(self.fetch(client, vhost, cursor, left, wait));
            }
            let answer = tokio::select! {
                biased;
                Some(()) = &mut stop, if self.position.is_some() => None,
                answer = asked.next() => answer,
            };
            let Some((mut client, mut cursor, page)) = answer.transpose()? else { break };
            let end = *cursor.end.get_or_insert(page.end_offset);
            let Page { records, next_offset, end_offset } = page.cut(left, if follows { u64::MAX } else { end });
            let count = records.len() as u64;
            if !self.layout.print(&cursor.partition, records, output)? {
                break;
            }
            // --from may name an offset that is yet to come, where no position can be.
            let has_moved = cursor.stored != Some(next_offset) && next_offset <= end_offset;
            if let Some(name) = self.position.as_ref().filter(|_| has_moved) {
                let call =
                    positions::store(vhost, &self.stream, name, &next_offset.to_string(), Some(&cursor.partition));
                client.call(call).await.map_err(missing(&self.stream, vhost))?;
                cursor.stored = Some(next_offset);
            }
            left -= count;
            if count > 0 {
                last_came = Instant::now();
            } else if next_offset >= end_offset && patience(last_came).is_zero() {
                follows = false;
            }
            clients.push(client);
            if follows || next_offset < end {
                waiting.push_front(Cursor { from: next_offset.to_string(), ..cursor });
            }
        }
        Ok(())
    }

    fn cursor(&self, partition: Partition) -> Result<Cursor, Failure> {
        let position = self.position.as_ref().and_then(|name| partition.position(name));
        let obstacle = match position {
            Some(position) if position.readers > 0 => Some("a consumer is using it"),
            None if self.position.is_some() && partition.positions.is_none() => Some("no leader answers"),
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            let text = format!("cannot take the position on '{}': {obstacle}", partition.name);
            return Err(Failure::new(Exit::Unavailable, text));
        }
        let stored = position.map(|position| position.offset);
        let from = stored.map_or_else(|| self.from.clone(), |offset| offset.to_string());
        Ok(Cursor { partition: partition.name, from, stored, end: None })
    }

    async fn fetch(
        &self,
        mut client: Client,
        vhost: &str,
        cursor: Cursor,
        most: u64,
        wait: Duration,
    ) -> Result<(Client, Cursor, Page), Failure> {
        let call = Call::new(Method::GET, &["streams", vhost, &self.stream, "records"])
            .query("partition", &cursor.partition)
            .query("from", &cursor.from)
            .query("count", most.min(MOST_AT_ONCE))
            .query("wait", wait.as_millis())
            .query_if_given(("key", self.key.as_ref()));
        let page = client.fetch(call).await.map_err(missing(&self.stream, vhost))?;
        Ok((client, cursor, page))
    }
}

impl Page {
    /// Keeps at most `most` records, and none from the offset `end` on.
    fn cut(mut self, most: u64, end: u64) -> Self {
        let offsets = self.records.iter().filter_map(|record| record["offset"].as_u64());
        if let Some((kept, offset)) = offsets.enumerate().find(|&(index, offset)| index as u64 >= most || offset >= end)
        {
            self.records.truncate(kept);
            self.next_offset = offset;
        }
        self
    }
}
