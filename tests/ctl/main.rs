//! `leveretctl` against real processes. The expected texts and exit codes are those of RabbitMQ 4.2's tools.

mod clients;
mod health;
mod lifecycle;
mod output;
mod perf;
mod resources;
#[path = "../support/mod.rs"]
mod support;
mod terminal;

use serde_json::Value;

use crate::support::{Finished, Node, expect_failures};

/// `NAME@host`.
fn full_name(node: &Node) -> String {
    node.http("GET", "/api/overview", None).1["node"].as_str().unwrap().to_owned()
}

/// Arguments are separated by spaces.
fn ctl(node: &Node, line: &str) -> Finished {
    node.ctl(&Vec::from_iter(line.split(' ')))
}

#[track_caller]
fn ctl_json(node: &Node, line: &str) -> Value {
    serde_json::from_str(&ctl(node, &format!("{line} --formatter json")).success()).unwrap()
}

/// Each line must succeed, and print exactly its text.
#[track_caller]
fn expect_output(node: &Node, script: &[(&str, &str)]) {
    for (line, expected) in script {
        assert_eq!(ctl(node, line).success(), *expected, "{line}");
    }
}

#[track_caller]
fn put(node: &Node, path: &str, body: Value) {
    let (status, answer) = node.http("PUT", &format!("/api/{path}"), Some(&body));
    assert!(status < 300, "{path}: {answer}");
}
