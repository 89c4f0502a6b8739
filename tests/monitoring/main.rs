//! Counts, rates, history and metrics, against real processes.

mod counts;
mod history;
mod metrics;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

use crate::support::{Node, get, wait_until};

/// A connection shows its counts just after it has answered, so a client can be a moment ahead of them.
#[track_caller]
fn await_fields(node: &Node, path: &str, pointer: &str, expected: Value) {
    wait_until(&format!("{expected} at {pointer} in {path}"), || {
        let body = get(node, path);
        let has = |(field, value): (&String, &Value)| body.pointer(pointer).is_some_and(|found| found[field] == *value);
        expected.as_object().unwrap().iter().all(has)
    });
}

#[track_caller]
fn await_stats(node: &Node, path: &str, expected: Value) {
    await_fields(node, path, "/message_stats", expected);
}
