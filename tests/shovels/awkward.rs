//! Messages that could loop, multiply, or break a connection.

use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable};
use serde_json::json;

use crate::support::client::{assert_numbers, body};
use crate::support::{Node, wait_until};
use crate::{LOCAL, between, bind, client_with, define, publish_raw, status, take_key};
use crate::{wait_for_length, wait_for_reason, wait_for_status};

fn with_headers(headers: &[u8]) -> Properties<'_> {
    Properties { headers: Some(RawTable(headers)), ..Properties::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cc_header_sends_no_copy_back_to_the_source() {
    let node = Node::start();
    let client = client_with(&node, &["archive"]).await;
    for (uri, queue) in [(LOCAL, "a"), (&node.uri(), "b")] {
        let headers = FieldTable::new().with("CC", FieldValue::Array(vec![queue.into()])).to_raw();
        publish_raw(&node, queue, (b"", b"nowhere"), with_headers(&headers), &body(0, 16));
        define(&node, queue, between((uri, queue), (uri, "archive"), json!({})));
        wait_for_status(&node, queue, |status| status["forwarded"] == 1);
        wait_for_length(&node, queue, 0);
        client.expect("archive", 0..1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_is_not_utf8_arrives_as_it_is() {
    for is_local in [true, false] {
        let node = Node::start();
        let uri = if is_local { LOCAL.to_owned() } else { node.uri() };
        client_with(&node, &["in", "out"]).await;
        bind(&node, "amq.fanout", "in", json!({}));
        bind(&node, "amq.topic", "out", json!({ "routing_key": "#" }));
        publish_raw(&node, "in", (b"amq.fanout", b"\xff\xfe"), Properties::default(), b"");
        define(&node, "s", json!({ "src-uri": uri, "src-queue": "in", "dest-uri": uri, "dest-exchange": "amq.topic" }));
        assert_eq!(take_key(&node, "out"), b"\xff\xfe");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_breaks_the_sink_is_delivered_once_and_logged_once() {
    let (near, far) = (Node::start(), Node::start());
    let client = client_with(&near, &[]).await;
    let arguments = json!({ "x-queue-type": "quorum", "x-delivery-limit": 1 });
    near.http("PUT", "/api/queues/%2f/in", Some(&json!({ "durable": true, "arguments": arguments })));
    client.publish("in", 0..1, 16).await;
    let value = json!({
        "src-uri": near.uri(), "src-queue": "in", "dest-uri": far.uri(), "dest-exchange": "late", "reconnect-delay": 0.01,
    });
    define(&near, "s", value);
    let stopped = wait_for_reason(&near, "s", "no exchange");
    wait_until("more tries", || far.log().matches("no exchange").count() > 10);
    assert_eq!(status(&near, "s"), stopped);
    let log = near.settled_log();
    assert_eq!(["a shovel is running", "a shovel has stopped"].map(|line| log.matches(line).count()), [1, 1]);

    let client = client_with(&far, &["out"]).await;
    far.http("PUT", "/api/exchanges/%2f/late", Some(&json!({ "type": "fanout" })));
    bind(&far, "late", "out", json!({}));
    wait_for_status(&near, "s", |status| status["state"] == "running" && status["forwarded"] == 1);
    client.expect("out", 0..1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_a_headers_exchange_returns_does_not_repeat_its_neighbours() {
    let node = Node::start();
    let client = client_with(&node, &["out"]).await;
    for number in 0..20 {
        let headers = FieldTable::new().with("kind", if number == 10 { "late" } else { "bound" }).to_raw();
        publish_raw(&node, "in", (b"", b"in"), with_headers(&headers), &body(number, 16));
    }
    bind(&node, "amq.headers", "out", json!({ "arguments": { "kind": "bound" } }));
    let value = json!({ "src-uri": LOCAL, "src-queue": "in", "dest-uri": node.uri(), "dest-exchange": "amq.headers" });
    define(&node, "s", value);
    wait_for_reason(&node, "s", "has no queue");
    bind(&node, "amq.headers", "out", json!({ "arguments": { "kind": "late" } }));
    wait_for_length(&node, "in", 0);
    let mut numbers = Vec::from_iter(client.drain("out").await.iter().map(|message| message.number));
    numbers.sort_unstable();
    assert_numbers(numbers, 0..20);
}
