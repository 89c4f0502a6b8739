//! The leveretctl command.

pub mod perf;
