//! Streams, against real processes.

mod api;
mod compaction;
mod ctl;
mod groups;
mod reading;
mod records;
mod retention;
#[path = "../support/mod.rs"]
mod support;
