//! Whether a redeclaration agrees with what exists.

use std::fmt::Display;

use leveret_protocol::{FieldTable, FieldValue};

use super::{ALTERNATE_EXCHANGE, ExchangeDef, NewQueue, Plain, QUEUE_TYPE, QueueDef, Resource};
use crate::Error;

/// As in RabbitMQ, but for the stream settings that it lacks, no other argument counts.
const QUEUE_ARGUMENTS: [&str; 28] = [
    "x-expires",
    "x-message-ttl",
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-dead-letter-strategy",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-max-priority",
    "x-overflow",
    "x-queue-mode",
    "x-queue-version",
    "x-single-active-consumer",
    "x-quorum-initial-group-size",
    "x-max-age",
    "x-stream-max-segment-size-bytes",
    "x-initial-cluster-size",
    "x-queue-leader-locator",
    "x-stream-filter-size-bytes",
    "x-stream-cleanup-policy",
    "x-stream-compression",
    "x-stream-key-source",
    "x-stream-segment-ms",
    "x-stream-min-dirty-ratio",
    "x-stream-tombstone-retention-ms",
    "x-stream-min-compaction-lag-ms",
    "x-stream-max-compaction-lag-ms",
];

pub fn check_queue(received: &NewQueue, current: &QueueDef) -> Result<(), Error> {
    let queue = current.resource();
    same(queue, "durable", received.durable, current.durable)?;
    same(queue, "auto_delete", received.auto_delete, current.auto_delete)?;
    same(queue, QUEUE_TYPE, received.kind.name(), current.kind.name())?;
    QUEUE_ARGUMENTS.iter().try_for_each(|name| same_argument(queue, name, &received.arguments, &current.arguments))
}

pub fn check_exchange(vhost: &str, received: &ExchangeDef, current: &ExchangeDef) -> Result<(), Error> {
    let exchange = Resource::exchange(vhost, &current.name);
    same(exchange, "type", received.kind.name(), current.kind.name())?;
    same(exchange, "durable", received.durable, current.durable)?;
    same(exchange, "auto_delete", received.auto_delete, current.auto_delete)?;
    same(exchange, "internal", received.internal, current.internal)?;
    same_argument(exchange, ALTERNATE_EXCHANGE, &received.arguments, &current.arguments)
}

fn same<T: PartialEq + Display>(resource: Resource, name: &str, received: T, current: T) -> Result<(), Error> {
    if received == current {
        return Ok(());
    }
    Err(inequivalent(resource, name, format!("'{received}'"), format!("'{current}'")))
}

fn same_argument(resource: Resource, name: &str, received: &FieldTable, current: &FieldTable) -> Result<(), Error> {
    let with_type = |value: Option<&FieldValue>| match value {
        Some(value) => format!("the value '{}' of type '{}'", Plain(value), value.type_name()),
        None => "none".to_owned(),
    };
    match (received.get(name), current.get(name)) {
        (received, current) if received == current => Ok(()),
        (Some(received), Some(current)) if received.type_name() == current.type_name() => {
            Err(inequivalent(resource, name, format!("'{}'", Plain(received)), format!("'{}'", Plain(current))))
        }
        (received, current) => Err(inequivalent(resource, name, with_type(received), with_type(current))),
    }
}

fn inequivalent(resource: Resource, name: &str, received: String, current: String) -> Error {
    Error::precondition_failed(format!(
        "inequivalent arg '{name}' for {resource}: received {received} but current is {current}"
    ))
}
