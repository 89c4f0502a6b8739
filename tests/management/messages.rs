//! Publishing and getting over HTTP.

use serde_json::{Value, json};

use crate::support::{Node, cluster, wait_for, wait_until};
use crate::{assert_fields, column, expect, get, publish};

const PUBLISH: &str = "/api/exchanges/%2f/amq.default/publish";

fn message(key: &str, properties: Value) -> Value {
    json!({ "routing_key": key, "properties": properties, "payload": "text", "payload_encoding": "string" })
}

fn declare(node: &Node, queue: &str, arguments: Value) {
    expect(node, 201, "PUT", &format!("/api/queues/%2f/{queue}"), json!({ "durable": true, "arguments": arguments }));
}

fn take(node: &Node, queue: &str, count: u64, ackmode: &str) -> Value {
    let wanted = json!({ "count": count, "ackmode": ackmode, "encoding": "auto" });
    expect(node, 200, "POST", &format!("/api/queues/%2f/{queue}/get"), wanted)
}

#[test]
fn a_routed_message_survives_a_kill_with_every_property() {
    let mut node = Node::start();
    declare(&node, "q", json!({}));
    let properties = json!({
        "content_type": "a", "content_encoding": "b", "headers": { "n": [1, 2.5, { "deep": true }] },
        "delivery_mode": 2, "priority": 3, "correlation_id": "c", "reply_to": "d", "expiration": "600000",
        "message_id": "e", "timestamp": 1_700_000_000, "type": "f", "user_id": "guest", "app_id": "g", "cluster_id": "h",
    });
    expect(&node, 200, "POST", PUBLISH, message("q", properties.clone()));
    node.kill();
    node.up();

    let wanted = json!({ "count": "9", "ackmode": "ack_requeue_false", "encoding": "base64", "truncate": "3" });
    let got = expect(&node, 200, "POST", "/api/queues/%2f/q/get", wanted);
    assert_fields(&got[0], json!({ "properties": properties, "payload": "dGV4", "payload_bytes": 4 }));
    assert_eq!(get(&node, "/api/queues/%2f/q")["messages"], 0);
}

#[test]
fn what_a_channel_would_refuse_is_refused() {
    let node = Node::start();
    declare(&node, "q", json!({ "x-max-length": 1, "x-overflow": "reject-publish" }));
    for (field, value, cause) in [
        ("routing_key", json!("k".repeat(256)), "the limit is 255"),
        ("payload", json!(1), "payload"),
        ("payload_encoding", json!("hex"), "base64"),
        ("properties", json!({ "expiration": "soon" }), "invalid expiration"),
        ("properties", json!({ "user_id": "someone" }), "authenticated user was 'guest'"),
        ("properties", json!({ "priority": 256 }), "priority"),
        ("properties", json!({ "message_id": "m".repeat(256) }), "message_id"),
        ("properties", json!({ "headers": { "CC": "q" } }), "CC"),
        ("properties", json!({ "headers": { "big": "h".repeat(200_000) } }), "larger than"),
    ] {
        let mut body = message("q", json!({}));
        body[field] = value;
        let error = expect(&node, 400, "POST", PUBLISH, body);
        assert!(error["reason"].as_str().unwrap().contains(cause), "{error}");
    }
    expect(&node, 404, "POST", "/api/exchanges/%2f/absent/publish", message("q", json!({})));
    expect(&node, 400, "POST", "/api/exchanges/%2f/amq.rabbitmq.trace/publish", message("q", json!({})));

    publish(&node, "q", "fits");
    expect(&node, 400, "POST", PUBLISH, message("q", json!({})));
    assert_eq!(column(&take(&node, "q", 9, "ack_requeue_false"), "payload"), json!(["fits"]));
}

#[test]
fn expiry_delays_and_blind_copies_work_as_on_a_channel() {
    let node = Node::start();
    ["brief", "later", "copy"].into_iter().for_each(|queue| declare(&node, queue, json!({})));
    expect(&node, 200, "POST", PUBLISH, message("brief", json!({ "expiration": "1" })));
    wait_until("the expiry", || get(&node, "/api/queues/%2f/brief")["messages_dropped"] == json!({ "expired": 1 }));

    expect(&node, 200, "POST", PUBLISH, message("nowhere", json!({ "headers": { "BCC": ["copy"], "n": 1 } })));
    assert_eq!(take(&node, "copy", 1, "ack_requeue_false")[0]["properties"], json!({ "headers": { "n": 1 } }));

    let delayed = json!({ "type": "x-delayed-message", "arguments": { "x-delayed-type": "fanout" } });
    expect(&node, 201, "PUT", "/api/exchanges/%2f/delayed", delayed);
    expect(&node, 201, "POST", "/api/bindings/%2f/e/delayed/q/later", json!({}));
    let body = message("", json!({ "headers": { "x-delay": 600_000 } }));
    expect(&node, 200, "POST", "/api/exchanges/%2f/delayed/publish", body);
    let waiting = json!({ "messages": 1, "messages_ready": 0, "messages_delayed": 1 });
    assert_fields(&get(&node, "/api/queues/%2f/later"), waiting);
}

#[test]
fn each_ackmode_settles_as_it_says() {
    let node = Node::start();
    declare(&node, "dead", json!({}));
    declare(&node, "q", json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" }));
    ["1", "2", "3"].into_iter().for_each(|payload| publish(&node, "q", payload));
    for (count, ackmode, payloads) in [
        (9, "ack_requeue_true", json!(["1", "2", "3"])),
        (2, "reject_requeue_true", json!(["1", "2"])),
        (1, "ack_requeue_false", json!(["1"])),
        (1, "reject_requeue_false", json!(["2"])),
        (9, "ack_requeue_false", json!(["3"])),
    ] {
        assert_eq!(column(&take(&node, "q", count, ackmode), "payload"), payloads, "{ackmode}");
    }
    let dead =
        wait_for("the dead letter", || Some(take(&node, "dead", 9, "ack_requeue_false")).filter(|it| *it != json!([])));
    assert_eq!(column(&dead, "payload"), json!(["2"]));
}

#[test]
fn a_queue_on_another_node_is_reached_and_is_not_called_missing_when_down() {
    let [mut home, other, _third] = cluster();
    declare(&home, "q", json!({}));
    publish(&other, "q", "far");
    assert_eq!(column(&take(&other, "q", 9, "ack_requeue_true"), "payload"), json!(["far"]));

    home.kill();
    wait_until("the queue to be down", || get(&other, "/api/queues/%2f/q")["state"] == "down");
    for path in ["/api/queues/%2f/q?if-empty=true", "/api/queues/%2f/q/contents"] {
        expect(&other, 503, "DELETE", path, Value::Null);
    }
    assert_ne!(other.http("POST", PUBLISH, Some(&message("q", json!({})))).0, 200);
    expect(&other, 204, "DELETE", "/api/queues/%2f/q", Value::Null);
}
