//! Where a source takes messages from, and where a sink puts them.

use leveret_broker::ops::Publication;
use leveret_protocol::FieldTable;

use super::endpoint::Endpoint;
use crate::message::Message;

pub struct SourceConfig {
    pub uris: Vec<Endpoint>,
    pub origin: Origin,
    pub prefetch: u16,
    pub consumer_name: Option<String>,
    pub consumer_arguments: FieldTable,
    pub delete_after: DeleteAfter,
    /// A position that a local stream has under the reader's name is that of an earlier namesake.
    pub starts_afresh: bool,
}

pub enum Origin {
    Queue(QueueConfig),
    Exchange { name: String, key: Option<String> },
}

#[derive(Default)]
pub struct QueueConfig {
    pub name: String,
    /// With which it is declared if it is missing. `None` if somebody else declares it.
    pub arguments: Option<FieldTable>,
    /// Exchanges and keys.
    pub bindings: Vec<(String, String)>,
    /// Those that are to go.
    pub old_bindings: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
pub enum DeleteAfter {
    Never,
    QueueLength,
    Count(u64),
}

#[derive(Default)]
pub struct DestinationConfig {
    pub uris: Vec<Endpoint>,
    pub queue: Option<QueueConfig>,
    /// Without them or a queue, a message keeps its own.
    pub exchange: Option<String>,
    pub key: Option<String>,
    /// Its user gives each message a key.
    pub sets_keys: bool,
    pub adds_timestamp_header: bool,
    pub properties: Overrides,
}

#[derive(Clone, Default, PartialEq)]
pub struct Overrides {
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<String>,
    pub reply_to: Option<String>,
    pub expiration: Option<String>,
    pub message_id: Option<String>,
    pub timestamp: Option<u64>,
    pub kind: Option<String>,
    pub user_id: Option<String>,
    pub app_id: Option<String>,
    pub cluster_id: Option<String>,
}

/// What takes the place of a message's own exchange and key.
#[derive(Clone, Default)]
pub struct Readdressing {
    exchange: Option<String>,
    key: Option<String>,
}

impl DestinationConfig {
    pub fn readdressing(&self) -> Readdressing {
        match &self.queue {
            Some(queue) => Readdressing { exchange: Some(String::new()), key: Some(queue.name.clone()) },
            None => Readdressing { exchange: self.exchange.clone(), key: self.key.clone() },
        }
    }
}

impl Readdressing {
    pub fn apply<'a>(&'a self, message: &'a Message) -> Publication<'a> {
        let [exchange, key] = [(&self.exchange, &message.exchange), (&self.key, &message.key)]
            .map(|(new, own)| new.as_ref().map_or(&**own, String::as_bytes));
        Publication { exchange, key, ..message.publication() }
    }
}

impl QueueConfig {
    pub fn replicated(name: String, is_stream: bool) -> Self {
        let arguments = FieldTable::new().with("x-queue-type", if is_stream { "stream" } else { "quorum" });
        Self { name, arguments: Some(arguments), ..Self::default() }
    }
}
