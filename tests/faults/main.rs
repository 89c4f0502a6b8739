//! Faults that take root on Linux to stage: partitions, full disks and power cuts. `tests/faults/run` runs them.

#![cfg(target_os = "linux")]

mod disks;
mod networks;
#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code, unused_imports, reason = "these tests use a part of it")]
#[path = "../amqp/wire.rs"]
mod wire;

use std::process::Command;

use support::Finished;

/// Runs a shell script that must succeed.
#[track_caller]
fn sh(script: &str) {
    Finished::run(Command::new("sh").args(["-ec", script])).success();
}

/// Runs a shell script when dropped, even if the test has failed.
struct Undo(String);

impl Drop for Undo {
    fn drop(&mut self) {
        Command::new("sh").args(["-c", &self.0]).status().ok();
    }
}
