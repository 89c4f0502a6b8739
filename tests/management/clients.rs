//! Connections, channels and consumers.

use serde_json::{Value, json};

use crate::support::client::{PREFETCH, next_delivery};
use crate::support::{Node, wait_until};
use crate::{assert_fields, column, escaped, expect, get, publish};

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_is_listed_with_its_channels_until_it_is_closed() {
    let node = Node::start();
    let client = node.client().await;
    client.declare("q").await;
    publish(&node, "q", "held");
    let mut consumer = client.consume("q").await;
    next_delivery(&mut consumer).await;

    let connection = get(&node, "/api/vhosts/%2f/connections")[0].clone();
    assert_fields(&connection, json!({ "port": node.amqp_port(), "channels": 1, "state": "running", "ssl": false }));
    let path = format!("/api/connections/{}", escaped(&connection["name"]));
    assert_eq!(get(&node, &path)["connected_at"], connection["connected_at"]);
    wait_until("the count", || get(&node, "/api/channels")[0]["messages_unacknowledged"] == 1);
    let channel = get(&node, &format!("{path}/channels"))[0].clone();
    assert_fields(&channel, json!({ "confirm": true, "prefetch_count": PREFETCH, "consumer_count": 1 }));

    let consumers = get(&node, "/api/consumers/%2f");
    assert_eq!(column(&consumers, "consumer_tag"), json!([consumer.tag().as_str()]));
    for detailed in [format!("/api/channels/{}", escaped(&channel["name"])), "/api/queues/%2f/q".into()] {
        assert_eq!(get(&node, &detailed)["consumer_details"], consumers);
    }

    expect(&node, 204, "DELETE", "/api/connections/username/guest", Value::Null);
    wait_until("the close", || node.http("GET", &path, None).0 == 404);
    assert_eq!([get(&node, "/api/channels"), get(&node, "/api/consumers")], [json!([]), json!([])]);
    wait_until("the message to return", || get(&node, "/api/queues/%2f/q")["messages_ready"] == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_one_consumer_of_a_single_active_consumer_queue_is_active() {
    let node = Node::start();
    expect(
        &node,
        201,
        "PUT",
        "/api/queues/%2f/q",
        json!({ "durable": true, "arguments": { "x-single-active-consumer": true } }),
    );
    let client = node.client().await;
    let _consumers = [client.consume("q").await, client.consume("q").await];
    let consumers = get(&node, "/api/consumers");
    assert_eq!(column(&consumers, "activity_status"), json!(["single_active", "waiting"]));
    assert_eq!(column(&consumers, "active"), json!([true, false]));
}
