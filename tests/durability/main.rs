//! One node as a process: how it starts and stops, and what it keeps.

mod process;
mod restarts;
#[path = "../support/mod.rs"]
mod support;
