//! Networks and disks that belong to one test, and go with it.

pub mod disk;
pub mod network;

use std::process::Command;

use crate::support::Finished;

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
