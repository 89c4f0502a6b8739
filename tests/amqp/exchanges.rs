//! `CC` and `BCC`, and the consistent-hash and delayed-message exchanges.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use leveret_protocol::{FieldTable, FieldValue, Method, Properties};
use serde_json::json;

use crate::support::{Node, cluster, wait_for};
use crate::wire::{Wire, expect_method, headers, message, message_with, method};

const HASH: &str = "x-consistent-hash";
const DELAYED: &str = "x-delayed-message";
const HOUR: i32 = 3_600_000;

fn send_declare(wire: &mut Wire, exchange: &str, kind: &str, arguments: FieldTable) {
    let (passive, durable, auto_delete, internal, no_wait) = (false, true, false, false, false);
    wire.send(Method::ExchangeDeclare { exchange, kind, passive, durable, auto_delete, internal, no_wait, arguments });
}

/// Declares the exchange, and each queue with its binding key.
fn set_up(wire: &mut Wire, exchange: &str, kind: &str, arguments: FieldTable, bindings: &[(&str, &str)]) {
    send_declare(wire, exchange, kind, arguments);
    expect_method!(wire, Method::ExchangeDeclareOk);
    for (queue, key) in bindings {
        wire.declare_durable(queue, FieldTable::new());
        wire.bind(queue, exchange, key);
    }
}

fn one(name: &str, value: impl Into<FieldValue>) -> FieldTable {
    FieldTable::new().with(name, value)
}

fn keys(key: &str) -> FieldValue {
    FieldValue::Array(vec![key.into()])
}

/// Empties the queues, and tells which one had each body. No body may be in two.
fn homes(wire: &mut Wire, queues: &[&'static str]) -> BTreeMap<Vec<u8>, &'static str> {
    let mut homes = BTreeMap::new();
    for &queue in queues {
        while let Some(content) = wire.get(queue) {
            assert_eq!(*homes.entry(content.body).or_insert(queue), queue);
        }
    }
    homes
}

#[test]
fn copies_go_only_with_the_message_that_names_them() {
    let node = Node::start();
    let (mut wire, large) = (Wire::open(&node), vec![7; 300_000]);
    set_up(&mut wire, "x", "direct", FieldTable::new(), &[("to", "to"), ("cc", "cc"), ("bcc", "bcc")]);
    let sent = headers(&one("BCC", keys("bcc")).with("n", 1).with("CC", keys("cc")));
    let plain = message("x", "to", b"plain");
    wire.write(&[&plain[..], &message_with("x", "to", &sent, b"small"), &plain].concat());
    wire.write(&message_with("x", "to", &sent, &large));
    assert_eq!(std::iter::from_fn(|| wire.get("to")).count(), 4);
    for queue in ["cc", "bcc"] {
        for body in [&b"small"[..], &large] {
            let content = wire.get(queue).unwrap();
            assert_eq!(content.headers(), one("n", 1).with("CC", keys("cc")));
            assert!(content.body == body);
        }
        assert!(wire.get(queue).is_none());
    }
    wire.write(&message_with("x", "to", &headers(&one("BCC", "bcc")), b""));
    let refusal = "PRECONDITION_FAILED - invalid message: {unacceptable_type_in_header,\"BCC\",longstr}";
    assert_eq!(wire.channel_refusal(), refusal);
}

#[test]
fn a_topic_permission_covers_the_copies() {
    let node = Node::start();
    let rights = json!({"exchange": "amq.topic", "write": "^open$", "read": ".*"});
    assert_eq!(node.http("PUT", "/api/topic-permissions/%2F/guest", Some(&rights)).0, 201);
    let mut wire = Wire::open(&node);
    wire.ready("q");
    wire.bind("q", "amq.topic", "#");
    for header in ["CC", "BCC"] {
        let with_copy = |key| message_with("amq.topic", "open", &headers(&one(header, keys(key))), b"");
        wire.write(&[with_copy("open"), with_copy("secret")].concat());
        assert!(wire.channel_refusal().starts_with("ACCESS_REFUSED - write access to topic 'secret'"));
    }
    assert_eq!(wire.ready("q"), 2);
}

#[test]
fn keys_hash_alike_on_every_node_and_after_a_restart() {
    let mut nodes = cluster::<2>();
    set_up(&mut Wire::open(&nodes[0]), "x", HASH, FieldTable::new(), &[("a", "1"), ("b", "1"), ("c", "2")]);
    let spread = |node: &Node| {
        let mut wire = Wire::open(node);
        (0..60).map(|key| key.to_string()).for_each(|key| wire.write(&message("x", &key, key.as_bytes())));
        homes(&mut wire, &["a", "b", "c"])
    };
    let first = spread(&nodes[0]);
    assert_eq!(first.len(), 60);
    assert!(["a", "b", "c"].iter().all(|queue| first.values().any(|home| home == queue)));
    assert_eq!(spread(&nodes[1]), first);
    nodes[1].terminate();
    nodes[1].up();
    assert_eq!(spread(&nodes[1]), first);
}

#[test]
fn a_header_or_a_property_can_be_hashed_in_place_of_the_key() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    set_up(&mut wire, "header", HASH, one("hash-header", "n"), &[("a", "1"), ("b", "1")]);
    set_up(&mut wire, "property", HASH, one("hash-property", "message_id"), &[("a", "1"), ("b", "1")]);
    for exchange in ["header", "property"] {
        let publish = |key, number: u8, value: FieldValue| {
            let with_id = Properties { message_id: Some(&[number]), ..Default::default() }.to_bytes();
            let properties = if exchange == "header" { headers(&one("n", value)) } else { with_id };
            message_with(exchange, key, &properties, &[number])
        };
        wire.write(&Vec::from_iter((0..30).flat_map(|n| publish("one", n, FieldValue::U8(n)))));
        wire.write(&Vec::from_iter((0..30).flat_map(|n| publish("other", n, FieldValue::I64(n.into())))));
        let homes = homes(&mut wire, &["a", "b"]);
        assert!(homes.len() == 30 && ["a", "b"].iter().all(|queue| homes.values().any(|home| home == queue)));
    }
}

#[test]
fn bad_arguments_and_weights_are_refused() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    for (kind, arguments, reason) in [
        (HASH, one("hash-property", "colour"), "Unsupported property: colour"),
        (HASH, one("hash-property", "timestamp").with("hash-header", "n"), "mutually exclusive"),
        (HASH, one("hash-header", 1), "invalid type 'signedint'"),
        (DELAYED, FieldTable::new(), "'x-delayed-type' must be an existing exchange type"),
        (DELAYED, one("x-delayed-type", "sideways"), "'x-delayed-type' must be an existing exchange type"),
        (DELAYED, one("x-delayed-type", DELAYED), "can't be x-delayed-message"),
    ] {
        send_declare(&mut wire, "x", kind, arguments);
        let refusal = wire.channel_refusal();
        assert!(refusal.starts_with("PRECONDITION_FAILED") && refusal.contains(reason), "{refusal}");
    }
    set_up(&mut wire, "x", DELAYED, one("x-delayed-type", HASH), &[("q", "1000000000")]);
    for (weight, reason) in [("0", "greater than 0"), ("heavy", "an integer: <<\"heavy\">>")] {
        wire.send_bind("q", "x", weight);
        assert_eq!(wire.channel_refusal(), format!("PRECONDITION_FAILED - The binding key must be {reason}"));
    }
}

#[test]
fn delayed_messages_come_when_they_are_due_and_others_at_once() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    set_up(&mut wire, "x", DELAYED, one("x-delayed-type", "topic"), &[("q", "a.*")]);
    wire.consume("q", true);
    let delayed = |delay: FieldValue, body| message_with("x", "a.b", &headers(&one("x-delay", delay)), body);
    let since = Instant::now();
    let later = [delayed(HOUR.into(), b"never"), delayed("900".into(), b"last"), delayed(300.into(), b"soon")];
    let at_once = [delayed(0.into(), b"zero"), delayed((-5).into(), b"negative"), message("x", "a.b", b"none")];
    wire.write(&[at_once, later].concat().concat());
    for body in ["zero", "negative", "none"] {
        assert_eq!(wire.delivery().body, body.as_bytes());
    }
    for (body, millis) in [("soon", 300), ("last", 900)] {
        expect_method!(wire, Method::BasicDeliver { exchange: b"x", routing_key: b"a.b", .. });
        let content = wire.content();
        assert_eq!((content.headers(), &content.body[..]), (one("x-delay", -millis), body.as_bytes()));
        // The broker counts whole milliseconds.
        assert!(since.elapsed() >= Duration::from_millis(millis as u64 - 2));
    }
}

#[test]
fn a_queue_beside_a_delayed_exchange_does_not_wait_even_in_a_transaction() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    set_up(&mut wire, "front", "fanout", FieldTable::new(), &[("beside", "")]);
    set_up(&mut wire, "x", DELAYED, one("x-delayed-type", "fanout"), &[("behind", "")]);
    let (routing_key, no_wait, arguments) = ("", true, FieldTable::new());
    wire.send(Method::ExchangeBind { destination: "x", source: "front", routing_key, no_wait, arguments });
    wire.send(Method::TxSelect);
    expect_method!(wire, Method::TxSelectOk);
    let delayed = |delay: i32, body| message_with("front", "", &headers(&one("x-delay", delay)), body);
    wire.write(&[delayed(HOUR, b"never"), delayed(100, b"soon"), method(1, Method::TxCommit)].concat());
    expect_method!(wire, Method::TxCommitOk);
    assert_eq!([(); 2].map(|()| wire.get("beside").unwrap().body), [&b"never"[..], b"soon"]);
    assert_eq!(wait_for("the delayed message", || wire.get("behind")).body, b"soon");
    assert!(wire.get("behind").is_none());
}
