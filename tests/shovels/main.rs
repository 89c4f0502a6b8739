//! Shovels within and between real nodes.

#[allow(dead_code, reason = "the transport tests use the rest")]
#[path = "../transport/authority.rs"]
mod authority;
mod awkward;
mod failures;
#[allow(dead_code, unused_imports, reason = "the transport tests use the rest")]
#[path = "../transport/link.rs"]
mod link;
mod migration;
mod moving;
mod rights;
#[path = "../support/mod.rs"]
mod support;

use std::io::Write;

use leveret_protocol::{Method, Properties, frame};
use link::{Link, dial};
use serde_json::{Value, json};
use support::client::Client;
use support::{Node, start_with, unstarted, wait_for};

const LOCAL: &str = "amqp://";

/// A shovel from one queue to another, with `more` keys.
fn between(source: (&str, &str), destination: (&str, &str), more: Value) -> Value {
    let mut value = json!({
        "src-uri": source.0, "src-queue": source.1, "dest-uri": destination.0, "dest-queue": destination.1,
        "reconnect-delay": 0.1,
    });
    value.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    value
}

#[track_caller]
fn define(node: &Node, name: &str, value: Value) {
    let (status, body) =
        node.http("PUT", &format!("/api/parameters/shovel/%2f/{name}"), Some(&json!({ "value": value })));
    assert!(status < 300, "{status} {body}");
}

fn status(node: &Node, name: &str) -> Value {
    node.http("GET", &format!("/api/shovels/vhost/%2f/{name}"), None).1
}

#[track_caller]
fn wait_for_status(node: &Node, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for("the shovel's status", || Some(status(node, name)).filter(&holds))
}

#[track_caller]
fn wait_for_reason(node: &Node, name: &str, part: &str) -> Value {
    wait_for_status(node, name, |status| status["reason"].as_str().is_some_and(|reason| reason.contains(part)))
}

/// Counts the unacknowledged too.
#[track_caller]
fn wait_for_length(node: &Node, queue: &str, length: u64) {
    let path = format!("/api/queues/%2f/{queue}");
    support::wait_until("the queue's length", || node.http("GET", &path, None).1["messages"] == length);
}

#[track_caller]
fn bind(node: &Node, exchange: &str, queue: &str, binding: Value) {
    assert_eq!(node.http("POST", &format!("/api/bindings/%2f/e/{exchange}/q/{queue}"), Some(&binding)).0, 201);
}

/// Through a bare socket, which takes any key and properties. `queue` is declared, and has the message afterwards.
fn publish_raw(node: &Node, queue: &str, (exchange, routing_key): (&[u8], &[u8]), properties: Properties, body: &[u8]) {
    let (mut link, mut frames) = (Link::guest(dial(node.amqp_port())), Vec::new());
    let before = link.declare(queue);
    link.send(Method::BasicPublish { exchange, routing_key, mandatory: false, immediate: false });
    frame::encode_content(1, &properties.to_bytes(), body, 4096, &mut frames);
    link.stream.write_all(&frames).unwrap();
    support::wait_until("the message", || link.declare(queue) > before);
}

/// The routing key of the queue's first message, which is taken.
fn take_key(node: &Node, queue: &str) -> Vec<u8> {
    let mut link = Link::guest(dial(node.amqp_port()));
    link.consume(queue);
    link::expect_method!(link, Method::BasicDeliver { routing_key, .. } => routing_key.to_vec())
}

async fn client_with(node: &Node, queues: &[&str]) -> Client {
    let client = node.client().await;
    for queue in queues {
        client.declare(queue).await;
    }
    client
}
