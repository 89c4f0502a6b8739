//! Faults that take root on Linux to stage: partitions, full disks and power cuts. `tests/faults/run` runs them.

#![cfg(target_os = "linux")]

mod disks;
mod networks;
mod rig;
mod soak;
#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code, unused_imports, reason = "these tests use a part of it")]
#[path = "../amqp/wire.rs"]
mod wire;
