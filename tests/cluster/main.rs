//! Several nodes as processes on one machine.

mod absence;
mod distance;
mod failover;
mod formation;
mod joining;
mod observe;
mod placement;
mod replication;
mod resetting;
#[path = "../support/mod.rs"]
mod support;
mod tolerance;
mod trial;
mod upkeep;
