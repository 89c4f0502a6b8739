//! The HTTP API and `leveretctl`, against real processes.

mod access;
mod api;
mod ctl;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

use crate::support::Node;

#[track_caller]
fn get(node: &Node, path: &str) -> Value {
    let (status, body) = node.http("GET", path, None);
    assert_eq!(status, 200, "{path}: {body}");
    body
}

/// `NAME@host`.
fn full_name(node: &Node) -> String {
    get(node, "/api/overview")["node"].as_str().unwrap().to_owned()
}

/// Checks the fields that `expected` has. One that must be absent is given as `null`.
#[track_caller]
fn assert_fields(found: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&found[field], value, "{field} in {found}");
    }
}
