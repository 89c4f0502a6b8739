//! Flows, against real processes.

mod engine;
mod failover;
mod flows;
mod queues;
#[path = "../support/mod.rs"]
mod support;
