//! The HTTP API and `leveretctl`, against real processes.

mod access;
mod api;
mod browsing;
mod clients;
mod health;
mod insight;
mod live_cluster;
mod live_queues;
mod logins;
mod membership;
mod messages;
mod parameters;
mod resources;
#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};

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

/// The body of the answer.
#[track_caller]
fn expect(node: &Node, status: u16, method: &str, path: &str, body: Value) -> Value {
    let (found, answer) = node.http(method, path, Some(&body).filter(|body| !body.is_null()));
    assert_eq!(found, status, "{method} {path}: {answer}");
    answer
}

/// Without properties, through the default exchange.
#[track_caller]
fn publish(node: &Node, queue: &str, payload: &str) {
    let body = json!({ "routing_key": queue, "properties": {}, "payload": payload, "payload_encoding": "string" });
    assert_eq!(expect(node, 200, "POST", "/api/exchanges/%2f/amq.default/publish", body), json!({ "routed": true }));
}

/// One field of each item of a list.
#[track_caller]
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Makes a name fit for a path.
fn escaped(name: &Value) -> String {
    name.as_str().unwrap().bytes().map(|byte| format!("%{byte:02X}")).collect()
}
