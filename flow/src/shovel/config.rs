//! A shovel's definition, from RabbitMQ's keys.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use leveret_protocol::FieldTable;
use serde_json::{Map, Value};

use crate::amqp::config::{DeleteAfter, DestinationConfig, Origin, Overrides, QueueConfig, SourceConfig};
use crate::amqp::endpoint::Endpoint;

const DEFAULT_PREFETCH: u16 = 1000;
const DEFAULT_RECONNECT_DELAY: Duration = Duration::from_secs(1);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_NAME_BYTES: usize = 255;

pub struct Config {
    pub source: SourceConfig,
    pub destination: DestinationConfig,
    /// `None` means that the first failure ends the shovel.
    pub reconnect_delay: Option<Duration>,
    pub adds_forward_headers: bool,
}

impl Config {
    pub fn parse(value: &Value) -> Result<Self> {
        let mut keys = Keys(object(value.clone()).context("a shovel is defined by an object")?);
        for (old, new) in [
            ("prefetch-count", "src-prefetch-count"),
            ("delete-after", "src-delete-after"),
            ("add-forward-headers", "dest-add-forward-headers"),
            ("publish-properties", "dest-publish-properties"),
        ] {
            if let Some(value) = keys.0.remove(old) {
                keys.0.entry(new).or_insert(value);
            }
        }
        for key in ["src-protocol", "dest-protocol"] {
            keys.choice(key, &["amqp091", "local"])?;
        }
        let (source, destination) = (SourceConfig::parse(&mut keys)?, DestinationConfig::parse(&mut keys)?);
        // The other modes only allow messages to be lost, so all run as `on-confirm`.
        let ack_mode = keys.choice("ack-mode", &["on-confirm", "on-publish", "no-ack"])?;
        let is_counted = matches!(source.delete_after, DeleteAfter::Count(_));
        ensure!(!(is_counted && ack_mode == Some("no-ack")), "Cannot specify 'no-ack' and numerical 'delete-after'");
        let delay = keys.take("reconnect-delay", "a number of seconds, up to a year", |value| {
            Duration::try_from_secs_f64(value.as_f64()?).ok().filter(|delay| *delay <= MAX_RECONNECT_DELAY)
        })?;
        let reconnect_delay = Some(delay.unwrap_or(DEFAULT_RECONNECT_DELAY)).filter(|delay| !delay.is_zero());
        let adds_forward_headers = keys.flag("dest-add-forward-headers")?;
        keys.finish("the shovel")?;
        Ok(Self { source, destination, reconnect_delay, adds_forward_headers })
    }

    /// Where it takes messages from and where it puts them, by RabbitMQ's keys.
    pub fn route(&self) -> Vec<(String, String)> {
        let (queue, exchange, key) = match &self.source.origin {
            Origin::Queue(queue) => (Some(&queue.name), None, None),
            Origin::Exchange { name, key } => (None, Some(name), key.as_ref()),
        };
        let all = [
            ("src-queue", queue),
            ("src-exchange", exchange),
            ("src-exchange-key", key),
            ("dest-queue", self.destination.queue.as_ref().map(|queue| &queue.name)),
            ("dest-exchange", self.destination.exchange.as_ref()),
            ("dest-exchange-key", self.destination.key.as_ref()),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.clone()))).collect()
    }
}

impl SourceConfig {
    fn parse(keys: &mut Keys) -> Result<Self> {
        let uris = keys.uris("src-uri")?;
        let origin = match (keys.queue("src")?, keys.name("src-exchange")?, keys.name("src-exchange-key")?) {
            (Some(queue), None, _) => Origin::Queue(queue),
            (None, Some(name), key) => Origin::Exchange { name, key },
            (None, None, _) => bail!("Must specify 'src-exchange' or 'src-queue'"),
            (Some(_), Some(_), _) => bail!("Cannot specify 'src-exchange' and 'src-queue'"),
        };
        let expected = r#"a number greater than or equal to 0, "never" or "queue-length""#;
        let delete_after = keys.take("src-delete-after", expected, |value| match value.as_str() {
            Some("never") => Some(DeleteAfter::Never),
            Some("queue-length") => Some(DeleteAfter::QueueLength),
            _ => value.as_u64().map(DeleteAfter::Count),
        })?;
        let prefetch = keys.number::<u16>("src-prefetch-count", "a number from 0 to 65535")?;
        Ok(Self {
            uris,
            origin,
            // No limit at all would let a backlog into memory.
            prefetch: prefetch.map_or(DEFAULT_PREFETCH, |count| if count == 0 { u16::MAX } else { count }),
            consumer_name: keys.name("src-consumer-name")?,
            consumer_arguments: keys.table("src-consumer-args")?,
            delete_after: delete_after.unwrap_or(DeleteAfter::Never),
            starts_afresh: false,
        })
    }
}

impl DestinationConfig {
    fn parse(keys: &mut Keys) -> Result<Self> {
        let (uris, queue, exchange) = (keys.uris("dest-uri")?, keys.queue("dest")?, keys.name("dest-exchange")?);
        ensure!(queue.is_none() || exchange.is_none(), "Cannot specify 'dest-exchange' and 'dest-queue'");
        let properties = keys.take("dest-publish-properties", "an object", object)?.unwrap_or_default();
        Ok(Self {
            uris,
            key: keys.name("dest-exchange-key")?.filter(|_| queue.is_none()),
            queue,
            exchange,
            sets_keys: false,
            adds_timestamp_header: keys.flag("dest-add-timestamp-header")?,
            properties: Overrides::parse(Keys(properties))?,
        })
    }
}

impl Overrides {
    fn parse(mut keys: Keys) -> Result<Self> {
        let millis = |value: Value| Some(value.as_str()?.parse::<u32>().ok()?.to_string());
        let overrides = Self {
            content_type: keys.name("content_type")?,
            content_encoding: keys.name("content_encoding")?,
            delivery_mode: keys.number("delivery_mode", "a number from 0 to 255")?,
            priority: keys.number("priority", "a number from 0 to 255")?,
            correlation_id: keys.name("correlation_id")?,
            reply_to: keys.name("reply_to")?,
            expiration: keys.take("expiration", "a string of milliseconds", millis)?,
            message_id: keys.name("message_id")?,
            timestamp: keys.number("timestamp", "a number of seconds")?,
            kind: keys.name("type")?,
            user_id: keys.name("user_id")?,
            app_id: keys.name("app_id")?,
            cluster_id: keys.name("cluster_id")?,
        };
        keys.finish("dest-publish-properties").map(|()| overrides)
    }
}

/// Those that have not been read yet. Errors quote no value, since a misplaced one may hold a password.
struct Keys(Map<String, Value>);

impl Keys {
    fn take<T>(&mut self, key: &str, expected: &str, read: impl FnOnce(Value) -> Option<T>) -> Result<Option<T>> {
        self.0.remove(key).map(|value| read(value).with_context(|| format!("{key} should be {expected}"))).transpose()
    }

    fn name(&mut self, key: &str) -> Result<Option<String>> {
        let read = |value: Value| value.as_str().filter(|text| text.len() <= MAX_NAME_BYTES).map(str::to_owned);
        self.take(key, "a string of up to 255 bytes", read)
    }

    fn number<T: TryFrom<u64>>(&mut self, key: &str, expected: &str) -> Result<Option<T>> {
        self.take(key, expected, |value| value.as_u64()?.try_into().ok())
    }

    fn flag(&mut self, key: &str) -> Result<bool> {
        Ok(self.take(key, "true or false", |value| value.as_bool())?.unwrap_or(false))
    }

    fn choice(&mut self, key: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        self.take(key, &format!("one of {choices:?}"), |value| choices.iter().copied().find(|it| value == *it))
    }

    fn table(&mut self, key: &str) -> Result<FieldTable> {
        Ok(self.take(key, "an object", object)?.into_iter().flatten().collect())
    }

    fn queue(&mut self, end: &str) -> Result<Option<QueueConfig>> {
        let (name, arguments) = (self.name(&format!("{end}-queue"))?, self.table(&format!("{end}-queue-args"))?);
        ensure!(name.as_deref() != Some(""), "{end}-queue should not be empty");
        let arguments = (!self.flag(&format!("{end}-predeclared"))?).then_some(arguments);
        Ok(name.map(|name| QueueConfig { name, arguments, ..QueueConfig::default() }))
    }

    fn uris(&mut self, key: &str) -> Result<Vec<Endpoint>> {
        let texts = self.take(key, "a URI or a list of URIs", |value| match value {
            Value::String(text) => Some(vec![text]),
            list => serde_json::from_value(list).ok().filter(|texts: &Vec<String>| !texts.is_empty()),
        })?;
        let texts = texts.with_context(|| format!("Key \"{key}\" not found"))?;
        texts.iter().map(|text| Endpoint::parse(text).with_context(|| format!("{key} is not valid"))).collect()
    }

    fn finish(self, place: &str) -> Result<()> {
        ensure!(self.0.is_empty(), "Unrecognised terms {:?} in {place}", Vec::from_iter(self.0.keys()));
        Ok(())
    }
}

/// RabbitMQ exports an empty object as an empty list.
fn object(value: Value) -> Option<Map<String, Value>> {
    match value {
        Value::Object(entries) => Some(entries),
        Value::Array(items) if items.is_empty() => Some(Map::new()),
        _ => None,
    }
}
