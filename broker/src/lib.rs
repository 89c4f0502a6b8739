//! Leveret's connections, routing, queues and metadata.

pub mod amqp;
pub mod backup;
pub mod engine;
mod error;
mod house_rules;
pub mod id_set;
pub mod ids;
pub mod message;
pub mod meta;
pub mod node;
pub mod ops;
mod queue;
pub mod registry;
pub mod routing;
pub mod runtime;
pub mod salvage;
mod spares;
pub mod stream;
mod time;
pub mod transport;

pub use error::Error;
pub use house_rules::HouseRules;
pub use queue::{Command as QueueCommand, Machine as QueueMachine};
pub use runtime::Broker;

/// The `tracing` target of an event after which the process exits. A subscriber must write it out before it returns.
pub const LAST_WORDS: &str = "leveret::last_words";
