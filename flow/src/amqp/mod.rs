//! A queue as a source and as a sink, in this cluster (`local`) or at any AMQP 0-9-1 broker (`remote`).

pub mod config;
pub mod conveyor;
pub mod endpoint;
pub mod ends;
pub mod local;
pub mod remote;
pub mod rewrite;
