//! Several nodes as processes on one machine.

mod failover;
mod formation;
mod joining;
mod replication;
mod resetting;
#[path = "../support/mod.rs"]
mod support;
mod trial;
mod upkeep;
