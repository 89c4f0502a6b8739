//! One node as a process: how it starts and stops, and what it keeps.

mod backups;
mod damage;
mod process;
mod restarts;
#[path = "../support/mod.rs"]
mod support;
