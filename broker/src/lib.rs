//! Leveret's connections, routing, queues and metadata.

pub mod engine;
pub mod id_set;
pub mod ids;
pub mod message;
