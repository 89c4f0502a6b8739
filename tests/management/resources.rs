//! Queues, exchanges and bindings, and the options of lists.

use serde_json::{Value, json};

use crate::support::{Node, wait_until};
use crate::{assert_fields, column, escaped, expect, get, publish};

#[test]
fn declarations_take_loose_values_and_refuse_bad_ones() {
    let node = Node::start();
    expect(
        &node,
        201,
        "PUT",
        "/api/queues/%2f/q",
        json!({ "durable": "true", "auto_delete": "true", "arguments": [] }),
    );
    assert_fields(&get(&node, "/api/queues/%2f/q"), json!({ "durable": true, "auto_delete": true }));

    for (path, body, cause) in [
        ("queues/%2f/bad", json!({ "durable": "perhaps" }), "durable"),
        ("queues/%2f/bad", json!({ "arguments": { "x-max-length": "many" } }), "x-max-length"),
        ("queues/%2f/bad", json!({ "arguments": { "k".repeat(256): 1 } }), "255 bytes"),
        ("exchanges/%2f/bad", json!({ "type": "sideways" }), "unknown exchange type"),
        ("exchanges/%2f/amq.topic", json!({ "type": "direct", "durable": true }), "inequivalent arg 'type'"),
    ] {
        let error = expect(&node, 400, "PUT", &format!("/api/{path}"), body);
        assert!(error["reason"].as_str().unwrap().contains(cause), "{error}");
    }
    expect(&node, 404, "PUT", "/api/queues/absent/q", json!({}));
    expect(&node, 401, "DELETE", "/api/exchanges/%2f/amq.default", Value::Null);
    assert_eq!(column(&get(&node, "/api/queues"), "name"), json!(["q"]));
    assert_fields(&get(&node, "/api/exchanges/%2f/amq.default"), json!({ "name": "", "type": "direct" }));
}

#[test]
fn a_deletion_can_be_made_conditional() {
    let node = Node::start();
    expect(&node, 201, "PUT", "/api/queues/%2f/q", json!({}));
    expect(&node, 201, "PUT", "/api/exchanges/%2f/x", json!({ "type": "fanout" }));
    expect(&node, 201, "POST", "/api/bindings/%2f/e/x/q/q", json!({}));
    publish(&node, "q", "kept");

    let delete = |path: &str| node.http("DELETE", &format!("/api/{path}"), None).0;
    let (queue, exchange) = ("queues/%2f/q?if-empty=true", "exchanges/%2f/x?if-unused=true");
    assert_eq!([queue, exchange, "queues/%2f/q?if-empty=yes"].map(delete), [400; 3]);
    assert_eq!(["queues/%2f/q/contents", queue, exchange].map(delete), [204; 3]);
}

#[test]
fn bindings_are_listed_from_either_end() {
    let node = Node::start();
    expect(&node, 201, "PUT", "/api/queues/%2f/q", json!({}));
    expect(&node, 201, "PUT", "/api/exchanges/%2f/x", json!({ "type": "topic" }));
    expect(&node, 201, "POST", "/api/bindings/%2f/e/amq.topic/e/x", json!({ "routing_key": "in ~+é" }));
    expect(&node, 201, "POST", "/api/bindings/%2f/e/x/q/q", json!({ "routing_key": "out" }));
    for path in ["e/x/q/absent", "e/absent/q/q", "e/x/z/q"] {
        expect(&node, 404, "POST", &format!("/api/bindings/%2f/{path}"), json!({}));
    }

    for (path, keys) in [
        ("bindings", json!(["q", "in ~+é", "out"])),
        ("queues/%2f/q/bindings", json!(["q", "out"])),
        ("exchanges/%2f/x/bindings/source", json!(["out"])),
        ("exchanges/%2f/x/bindings/destination", json!(["in ~+é"])),
        ("exchanges/%2f/amq.default/bindings/source", json!(["q"])),
    ] {
        assert_eq!(column(&get(&node, &format!("/api/{path}")), "routing_key"), keys, "{path}");
    }
    let between = "/api/bindings/%2f/e/amq.topic/e/x";
    let one = format!("{between}/{}", escaped(&get(&node, between)[0]["properties_key"]));
    assert_eq!(["GET", "DELETE", "DELETE"].map(|method| node.http(method, &one, None).0), [200, 204, 404]);
}

#[test]
fn queues_can_be_paged_in_the_order_of_their_counts() {
    let node = Node::start();
    for (queue, messages) in [("a", 1), ("b", 3), ("c", 0), ("d", 2)] {
        expect(&node, 201, "PUT", &format!("/api/queues/%2f/{queue}"), json!({}));
        (0..messages).for_each(|_| publish(&node, queue, "m"));
    }
    let query = "page=1&page_size=2&sort=messages&sort_reverse=true&columns=name,message_stats.publish";
    let item = |name, published| json!({ "name": name, "message_stats": { "publish": published } });
    let expected = json!({
        "items": [item("b", 3), item("d", 2)],
        "page": 1, "page_size": 2, "page_count": 2, "item_count": 2, "filtered_count": 4, "total_count": 4,
    });
    assert_eq!(get(&node, &format!("/api/queues?{query}")), expected);
    assert_eq!(get(&node, "/api/exchanges?name=TOPIC&columns=name"), json!([{ "name": "amq.topic" }]));
    assert_eq!(expect(&node, 400, "GET", "/api/queues?page=2", Value::Null)["error"], "page_out_of_range");
}

#[test]
fn a_queue_shows_its_policies_its_drops_and_a_rate_once_there_is_one() {
    let node = Node::start();
    let policy = |definition| json!({ "pattern": "", "apply-to": "queues", "definition": definition });
    expect(&node, 201, "PUT", "/api/policies/%2f/p", policy(json!({ "max-length": 5, "message-ttl": 600_000 })));
    expect(&node, 201, "PUT", "/api/operator-policies/%2f/o", policy(json!({ "max-length": 1 })));
    expect(&node, 201, "PUT", "/api/queues/%2f/q", json!({}));
    assert_eq!(get(&node, "/api/queues/%2f/q")["message_stats"], Value::Null);

    ["dropped", "kept"].into_iter().for_each(|payload| publish(&node, "q", payload));
    let second = get(&node, "/api/queues/%2f/q");
    let expected = json!({
        "policy": "p", "operator_policy": "o", "effective_policy_definition": { "max-length": 1, "message-ttl": 600_000 },
        "messages": 1, "message_bytes": 4, "messages_dropped": { "maxlen": 1 },
    });
    assert_fields(&second, expected);
    let rate = || get(&node, "/api/queues/%2f/q")["message_stats"]["publish_details"]["rate"].as_f64().unwrap();
    wait_until("a rate", || rate() > 0.0);
    assert_eq!(get(&node, "/api/overview")["message_stats"]["publish"], 2);
}
