//! Several nodes as processes on one machine.

mod absence;
mod disaster;
mod distance;
mod failover;
mod formation;
mod joining;
mod observe;
mod placement;
mod rebuilding;
mod replication;
mod resetting;
#[path = "../support/mod.rs"]
mod support;
mod tolerance;
mod trial;
mod upkeep;
