//! `queue-in` and `queue-out` with exchanges, streams and other brokers.

use serde_json::json;

use crate::flows::{Flow, header, text, with_headers};
use crate::support::{Node, get, start_with, unstarted, wait_until};

#[tokio::test(flavor = "multi_thread")]
async fn an_exchange_feeds_the_partitions_of_a_super_stream_and_they_are_read_on_after_a_stop() {
    let mut node = Node::start();
    assert!(node.http("PUT", "/api/streams/%2f/parts", Some(&json!({ "partitions": 15 }))).0 < 300);
    let flow = Flow::run(
        &node,
        r#"name = "keyed"
        components.listen = { type = "queue-in", exchange = "amq.topic", binding_keys = ["orders.*"] }
        components.spread = { type = "queue-out", stream = "parts", key = "${customer}" }
        components.gather = { type = "queue-in", stream = "parts" }
        components.write = { type = "queue-out", queue = "gathered" }
        connections = [{ from = "listen", to = "spread" }, { from = "gather", to = "write" }]"#,
    );
    let publish = |node: &Node, body: &str| {
        let properties = json!({ "delivery_mode": 2, "headers": { "customer": "TT0124" } });
        let message = json!({ "routing_key": "orders.new", "payload": body, "payload_encoding": "string", "properties": properties });
        node.http("POST", "/api/exchanges/%2f/amq.topic/publish", Some(&message)).1["routed"] == true
    };
    wait_until("the binding", || publish(&node, "first"));
    let first = node.client().await.take("gathered", 1).await.remove(0);
    assert_eq!((text(&first), header(&first, "x-stream-key").unwrap().as_str()), ("first", "TT0124"));
    assert_eq!(get(&node, "streams/%2f/parts")["partitions"][10]["records"], 1);

    flow.stop(&[]);
    assert!(publish(&node, "second"));
    node.terminate();
    node.up();
    Flow::at(&node, "keyed").start(&[]);
    let second = node.client().await.take("gathered", 1).await.remove(0);
    assert_eq!((text(&second), header(&second, "x-stream-offset").unwrap().as_str()), ("second", "1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_broker_is_reached_when_it_is_allowed_and_its_password_stays_hidden() {
    let mut far = Node::start();
    let near = start_with(unstarted(), &format!("flow.allow.hosts.1 = 127.0.0.1:{}", far.amqp_port()));
    let uri = format!("amqp://guest:guest@127.0.0.1:{}", far.amqp_port());
    let flow = Flow::run(
        &near,
        &format!(
            r#"name = "far"
            components.read = {{ type = "queue-in", queue = "here" }}
            components.send = {{ type = "queue-out", stream = "there", uri = "{uri}", backoff = "20ms", max_backoff = "100ms" }}
            components.fetch = {{ type = "queue-in", stream = "there", uri = "{uri}", backoff = "20ms", max_backoff = "100ms" }}
            components.write = {{ type = "queue-out", queue = "back" }}
            connections = [{{ from = "read", to = "send" }}, {{ from = "fetch", to = "write" }}]"#
        ),
    );
    let client = near.client().await;
    client.put("here", "first", with_headers(&[])).await;
    assert_eq!(text(&client.take("back", 1).await[0]), "first");

    far.kill();
    client.put("here", "second", with_headers(&[])).await;
    flow.wait_for_bulletin("send", "cannot connect");
    far.up();
    assert_eq!(text(&client.take("back", 1).await[0]), "second");
    for shown in
        [flow.get("").to_string(), flow.get("/status").to_string(), flow.get("/events").to_string(), near.settled_log()]
    {
        assert!(!shown.contains("guest:guest"), "{shown}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_flow_of_an_old_name_reads_afresh_and_a_key_that_is_dropped_is_unbound() {
    let node = Node::start();
    let with_keys = |keys: &str| {
        format!(
            r#"name = "again"
            components.read = {{ type = "queue-in", stream = "log", exchange = "amq.topic", binding_keys = {keys} }}
            components.write = {{ type = "queue-out", queue = "copies" }}
            connections = [{{ from = "read", to = "write" }}]"#
        )
    };
    let keys = || {
        Vec::from_iter(
            get(&node, "exchanges/%2f/amq.topic/bindings/source")
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["routing_key"].clone()),
        )
    };
    let flow = Flow::run(&node, &with_keys(r#"["a", "b"]"#));
    flow.wait_for("read", |read| read["state"] == "running");
    Flow::apply(&node, &with_keys(r#"["b", "c"]"#));
    wait_until("the new bindings", || keys() == ["b", "c"]);

    let client = node.client().await;
    assert_eq!(node.post_text("/api/streams/%2f/log/lines", "only").0, 200);
    assert_eq!(text(&client.take("copies", 1).await[0]), "only");
    wait_until("its position", || get(&node, "streams/%2f/log")["partitions"][0]["positions"][0]["offset"] == 1);
    assert_eq!(flow.http("DELETE", "?discard=true", None).0, 204);
    Flow::run(&node, &with_keys(r#"["b"]"#));
    assert_eq!(text(&client.take("copies", 1).await[0]), "only");
}
