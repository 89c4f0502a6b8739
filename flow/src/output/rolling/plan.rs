//! Decides which file each message goes to, and when a file is complete. It does no I/O.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use leveret_broker::stream::OFFSET;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::component::Message;
use crate::compression::Compression;
use crate::expression::Template;
use crate::output::ledger::{Role, Unfinished};
use crate::store::{Store, check_new_path, split_extension};

/// One round completes no more files than this.
const MOST_COMPLETE: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Naming {
    #[default]
    Time,
    Offset,
}

pub struct Rules {
    pub store: Arc<dyn Store>,
    pub path: Template,
    pub naming: Naming,
    pub node: String,
    pub compression: Compression,
    pub delimiter: Vec<u8>,
    pub max_bytes: u64,
    pub max_count: u64,
    pub max_age: Duration,
    pub max_idle: Option<Duration>,
    pub max_open: usize,
}

pub struct Roll {
    /// What `path` gives for its messages.
    bucket: Vec<u8>,
    pub file: Unfinished,
    pub address: Arc<str>,

    /// The records of this round, and the places of their messages in it.
    pub pending: Vec<u8>,
    pub members: Vec<usize>,
    /// Before compression.
    bytes: u64,
    count: u64,
    opened_at: Instant,
    written_at: Instant,
}

pub struct Plan {
    rules: Arc<Rules>,
    /// The one that was last written to comes last.
    pub open: Vec<Roll>,
    /// They take no more messages, and are published once this round is stored.
    pub complete: Vec<Roll>,
    run: u32,
    files: u64,
}

impl Plan {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self { rules, open: Vec::new(), complete: Vec::new(), run: rand::random(), files: 0 }
    }

    /// The address that each of the first messages will have, or what is wrong with it.
    pub fn add(&mut self, messages: &[Message], now: Instant) -> Result<Vec<Result<Arc<str>>>> {
        let (mut addresses, mut bucket) = (Vec::with_capacity(messages.len()), Vec::new());
        for (place, message) in messages.iter().enumerate() {
            if self.complete.len() >= MOST_COMPLETE {
                break;
            }
            bucket.clear();
            let rendered = self.rules.path.render_into(message, &mut bucket).context("path");
            addresses.push(rendered.and_then(|()| self.add_one(place, message, &bucket, now)));
        }
        let compression = self.rules.compression;
        let written = self.complete.iter_mut().chain(&mut self.open).filter(|roll| !roll.pending.is_empty());
        for roll in written.filter(|_| compression != Compression::None) {
            roll.pending = compression.compress(&roll.pending)?;
        }
        Ok(addresses)
    }

    fn add_one(&mut self, place: usize, message: &Message, bucket: &[u8], now: Instant) -> Result<Arc<str>> {
        let mut roll = match self.open.iter().rposition(|roll| roll.bucket == bucket) {
            Some(index) => self.open.remove(index),
            None => self.begin(bucket, message, now)?,
        };
        if self.open.len() >= self.rules.max_open {
            self.complete.push(self.open.remove(0));
        }
        roll.pending.extend_from_slice(&message.body);
        roll.pending.extend_from_slice(&self.rules.delimiter);
        roll.members.push(place);
        roll.bytes += (message.body.len() + self.rules.delimiter.len()) as u64;
        (roll.count, roll.written_at) = (roll.count + 1, now);
        let (address, is_full) =
            (roll.address.clone(), roll.bytes >= self.rules.max_bytes || roll.count >= self.rules.max_count);
        if is_full { &mut self.complete } else { &mut self.open }.push(roll);
        Ok(address)
    }

    fn begin(&mut self, bucket: &[u8], first: &Message, now: Instant) -> Result<Roll> {
        let rules = &self.rules;
        let plain = str::from_utf8(bucket).context("the path is not UTF-8")?;
        check_new_path(plain)?;
        let mark = match rules.naming {
            Naming::Time => {
                let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%3fZ");
                format!("{time}-{}-{:08x}-{:06}", rules.node, self.run, self.files)
            }
            Naming::Offset => {
                let offset = first.header(OFFSET).and_then(|value| value.decode().ok()?.as_integer());
                format!("{:020}", offset.with_context(|| format!("naming by offset needs the header {OFFSET}"))?)
            }
        };
        let (stem, extension) = split_extension(plain);
        let path = format!("{stem}-{mark}{extension}{}", rules.compression.extension());
        check_new_path(&path).and_then(|()| rules.store.check_path(&path))?;
        self.files += 1;
        Ok(Roll {
            bucket: bucket.to_vec(),
            address: rules.store.address(&path).into(),
            file: Unfinished::new(path, Role::Rolled(rules.naming)),
            pending: Vec::new(),
            members: Vec::new(),
            bytes: 0,
            count: 0,
            opened_at: now,
            written_at: now,
        })
    }

    pub fn due(&self) -> Option<Instant> {
        self.open.iter().map(|roll| roll.due(&self.rules)).min()
    }

    pub fn complete_those_due(&mut self, now: Instant) {
        self.complete.extend(self.open.extract_if(.., |roll| roll.due(&self.rules) <= now));
    }
}

impl Roll {
    fn due(&self, rules: &Rules) -> Instant {
        let aged = self.opened_at + rules.max_age;
        rules.max_idle.map_or(aged, |idle| aged.min(self.written_at + idle))
    }
}
