//! AMQP against the real binary, beyond what `tests/compat` shares with RabbitMQ.

mod bad_input;
mod consuming;
mod direct_reply;
mod exchanges;
#[cfg(target_os = "linux")]
mod memory;
mod publishing;
mod random_sessions;
#[path = "../support/mod.rs"]
mod support;
mod timeouts;
mod waiting;
mod wire;
mod with_lapin;
