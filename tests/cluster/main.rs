//! Several nodes as processes on one machine.

mod failover;
mod joining;
mod replication;
#[path = "../support/mod.rs"]
mod support;
mod trial;
