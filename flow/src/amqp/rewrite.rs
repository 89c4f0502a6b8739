//! What is changed in each message's properties on its way to a destination.

use std::future::ready;
use std::time::SystemTime;

use anyhow::{Context, Error, Result, ensure};
use async_trait::async_trait;

use leveret_broker::ops::Published;
use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable};

use super::config::{DestinationConfig, Overrides};
use crate::engine::pump::{Outcomes, Sink};
use crate::message::{Batch, Message};

/// They add routing keys. Where the definition gives the key, they would send copies elsewhere, even back to the source.
const COPIES: [&[u8]; 2] = [b"CC", b"BCC"];
const HOPS: &str = "x-shovelled";
const TIMESTAMP: &str = "x-shovelled-timestamp";

pub struct Rewriting {
    sink: Box<dyn Sink>,
    is_for_queue: bool,
    has_overrides: bool,
    overrides: Overrides,
    drops_copies: bool,
    /// Describes a shovel, for its forward header.
    pub hop: Option<FieldTable>,
    adds_timestamp: bool,
}

impl Rewriting {
    pub fn new(sink: Box<dyn Sink>, config: &DestinationConfig) -> Self {
        Self {
            sink,
            is_for_queue: config.queue.is_some(),
            drops_copies: config.queue.is_some() || config.key.is_some() || config.sets_keys,
            has_overrides: config.properties != Overrides::default(),
            overrides: config.properties.clone(),
            hop: None,
            adds_timestamp: config.adds_timestamp_header,
        }
    }

    fn changes(&self, message: &Message) -> bool {
        self.hop.is_some()
            || self.adds_timestamp
            || self.has_overrides
            || self.has_unwanted_headers(&message.properties)
    }

    fn rewrite(&self, message: &Message) -> Result<Message> {
        if !self.changes(message) {
            return Ok(message.clone());
        }
        let properties = self.properties(&message.properties).context("cannot read a message's properties")?;
        Ok(Message { properties: properties.into(), ..message.clone() })
    }

    fn unwanted_headers(&self) -> &[&[u8]] {
        if self.drops_copies { &COPIES } else { &[] }
    }

    fn has_unwanted_headers(&self, properties: &[u8]) -> bool {
        let headers = Properties::decode(properties).ok().and_then(|it| it.headers).unwrap_or_default();
        headers.entries().any(|(name, _)| self.unwanted_headers().contains(&name))
    }

    fn properties(&self, old: &[u8]) -> Result<Vec<u8>> {
        fn or<'a>(new: &'a Option<String>, old: Option<&'a [u8]>) -> Option<&'a [u8]> {
            new.as_ref().map(String::as_bytes).or(old)
        }
        let (old, new) = (Properties::decode(old)?, &self.overrides);
        let headers = self.headers(old.headers.unwrap_or_default())?;
        let properties = Properties {
            content_type: or(&new.content_type, old.content_type),
            content_encoding: or(&new.content_encoding, old.content_encoding),
            headers: (old.headers.is_some() || !headers.is_empty()).then_some(RawTable(&headers)),
            delivery_mode: new.delivery_mode.or(old.delivery_mode),
            priority: new.priority.or(old.priority),
            correlation_id: or(&new.correlation_id, old.correlation_id),
            reply_to: or(&new.reply_to, old.reply_to),
            expiration: or(&new.expiration, old.expiration),
            message_id: or(&new.message_id, old.message_id),
            timestamp: new.timestamp.or(old.timestamp),
            kind: or(&new.kind, old.kind),
            user_id: or(&new.user_id, old.user_id),
            app_id: or(&new.app_id, old.app_id),
            cluster_id: or(&new.cluster_id, old.cluster_id),
        };
        Ok(properties.to_bytes())
    }

    /// The application's own headers stay byte for byte.
    fn headers(&self, old: RawTable) -> Result<Vec<u8>> {
        old.validate()?;
        let mut added = FieldTable::new();
        if let Some(hop) = &self.hop {
            let mut hops = vec![FieldValue::Table(hop.clone())];
            if let Some(FieldValue::Array(earlier)) = old.get(HOPS.as_bytes()).map(|it| it.decode()).transpose()? {
                hops.extend(earlier);
            }
            added.insert(HOPS, FieldValue::Array(hops));
        }
        if self.adds_timestamp {
            added.insert(TIMESTAMP, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64);
        }
        let removed = added.iter().map(|(name, _)| name.as_bytes()).chain(self.unwanted_headers().iter().copied());
        let kept = removed.fold(old.0.to_vec(), |kept, name| RawTable(&kept).without(name));
        Ok([kept, added.to_raw()].concat())
    }
}

#[async_trait]
impl Sink for Rewriting {
    fn send(&mut self, batch: &Batch) -> Outcomes {
        if !batch.iter().any(|message| self.changes(message)) {
            return self.sink.send(batch);
        }
        match batch.iter().map(|message| self.rewrite(message)).collect::<Result<Vec<_>>>() {
            Ok(batch) => self.sink.send(&batch.into()),
            Err(error) => Box::pin(ready(Err(error))),
        }
    }

    fn most_flights(&self) -> usize {
        self.sink.most_flights()
    }

    /// Connecting again declares the queue again.
    fn check_retry(&self, outcome: Published) -> Result<()> {
        ensure!(!(self.is_for_queue && outcome == Published::Unroutable), "the queue does not exist");
        Ok(())
    }

    async fn failure(&mut self) -> Error {
        self.sink.failure().await
    }

    async fn close(&mut self) {
        self.sink.close().await;
    }
}
