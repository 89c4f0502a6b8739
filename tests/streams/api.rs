//! Streams over HTTP.

mod declaring;
mod elsewhere;
mod latest;
mod records;

use serde_json::{Value, json};

use crate::support::Node;

/// The answer of a route below `/api/streams/%2f`.
#[track_caller]
fn expect(node: &Node, status: u16, method: &str, path: &str, body: Value) -> Value {
    let (found, answer) =
        node.http(method, &format!("/api/streams/%2f/{path}"), Some(&body).filter(|it| !it.is_null()));
    assert_eq!(found, status, "{method} {path}: {answer}");
    answer
}

#[track_caller]
fn get(node: &Node, path: &str) -> Value {
    expect(node, 200, "GET", path, Value::Null)
}

#[track_caller]
fn assert_refused(node: &Node, method: &str, path: &str, body: Value, cause: &str) {
    let answer = expect(node, 400, method, path, body);
    assert!(answer["reason"].as_str().unwrap().contains(cause), "no {cause:?} in {answer}");
}

#[track_caller]
fn declare(node: &Node, name: &str, body: Value) {
    expect(node, 201, "PUT", name, body);
}

/// Lines of `key,value`, where the value `-` makes a tombstone.
#[track_caller]
fn produce(node: &Node, stream: &str, lines: &str) {
    let answer = node.post_text(&format!("/api/streams/%2f/{stream}/lines?separator=,&tombstone=-"), lines);
    assert_eq!(answer, (200, json!({ "stored": lines.lines().count() })));
}

/// One field of each item of a list.
#[track_caller]
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
