//! What must hold of each parser for any input. The property tests and the fuzzer in `fuzz/` run the same [`TARGETS`].
//!
//! A parser that is private to its crate is compiled once more from its source file, so that no API exists for this.

mod amqp;
mod backup;
mod configuration;
mod damage;
mod encoded;
mod journal;
mod link;
mod message;
mod metadata;
mod node;
mod proxy;
mod segment;

#[allow(unused)]
#[path = "../../../src/bin/leveret"]
mod binary {
    pub mod command;
    pub mod config;
    pub mod log;
    pub mod trial;
}
#[allow(dead_code, reason = "only the parsers of these sources are used")]
#[path = "../../../cluster/src/ids.rs"]
mod ids;

use std::panic;

// The borrowed files look for each other here.
use binary::{command, config, log, trial};
use ids::{NodeId, ReplicaId};

pub const TARGETS: &[Target] = &[
    amqp::TARGET,
    proxy::TARGET,
    configuration::TARGET,
    message::TARGET,
    link::TARGET,
    node::TARGET,
    metadata::CHANGE,
    metadata::TOPOLOGY,
    journal::TARGET,
    segment::TARGET,
    backup::TARGET,
];

/// A byte may stand for a whole value, and a check holds several copies of what it has read.
const MEMORY_PER_BYTE: usize = 512;
/// Compiling a regular expression may take this much before the library gives up on it.
const PATTERN_MEMORY: usize = 64 << 20;

pub struct Target {
    pub name: &'static str,
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics at a fault. Returns whether the parser took the input for valid.
    check: fn(&[u8]) -> bool,
    /// What the check may allocate however short the input is.
    fixed_memory: usize,
}

impl Target {
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// Panics if the check fails or takes more memory than the input justifies. Returns whether the input was valid.
    pub fn run(&self, input: &[u8]) -> bool {
        // The counter must not be unwound through, or it breaks while a property test shrinks its failure.
        let mut outcome = Ok(false);
        let counted = allocation_counter::measure(|| outcome = panic::catch_unwind(|| (self.check)(input)));
        let (is_valid, peak) = (outcome.unwrap_or_else(|it| panic::resume_unwind(it)), counted.bytes_max as usize);
        let allowed = self.fixed_memory + MEMORY_PER_BYTE * input.len();
        assert!(peak <= allowed, "{} bytes of input took {peak} bytes of memory", input.len());
        is_valid
    }
}
