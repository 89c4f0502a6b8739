//! Each thing that a client does is counted once, and stays counted.

use lapin::options::{BasicConsumeOptions, BasicGetOptions, BasicNackOptions, BasicPublishOptions};
use serde_json::json;

use crate::support::client::next_delivery;
use crate::support::{Node, cluster};
use crate::{await_fields, await_stats, get};

async fn publish(channel: &lapin::Channel, exchange: &str, mandatory: bool) {
    let options = BasicPublishOptions { mandatory, ..Default::default() };
    channel
        .basic_publish(exchange.into(), "".into(), options, b"body", Default::default())
        .await
        .unwrap()
        .await
        .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_traffic_is_counted_and_outlasts_its_channel_and_its_queue() {
    let node = Node::start();
    let client = node.client().await;
    let channel = &client.channel;
    for queue in ["a", "b", "empty"] {
        client.declare(queue).await;
    }
    for queue in ["a", "b"] {
        node.http("POST", &format!("/api/bindings/%2f/e/amq.fanout/q/{queue}"), Some(&json!({})));
    }
    for (exchange, mandatory) in
        [("amq.fanout", false); 5].into_iter().chain([false, false, true].map(|it| ("amq.direct", it)))
    {
        publish(channel, exchange, mandatory).await;
    }
    let fetch = async |queue: &str, no_ack| channel.basic_get(queue.into(), BasicGetOptions { no_ack }).await.unwrap();
    assert!(fetch("empty", true).await.is_none() && fetch("a", true).await.is_some());
    fetch("a", false).await.unwrap().nack(BasicNackOptions { requeue: true, multiple: false }).await.unwrap();
    let mut consumer = client.consume("a").await;
    for _ in 0..4 {
        next_delivery(&mut consumer).await.ack(Default::default()).await.unwrap();
    }
    let automatic = BasicConsumeOptions { no_ack: true, ..Default::default() };
    let _other = channel.basic_consume("b".into(), "".into(), automatic, Default::default()).await.unwrap();

    let all = json!({
        "publish": 8, "confirm": 8, "drop_unroutable": 2, "return_unroutable": 1, "get": 1, "get_no_ack": 1,
        "get_empty": 1, "deliver": 4, "deliver_no_ack": 5, "deliver_get": 11, "redeliver": 1, "ack": 4,
    });
    await_fields(&node, "channels", "/0/message_stats", all.clone());
    await_stats(&node, "queues/%2f/a", json!({ "publish": 5, "deliver_get": 6, "redeliver": 1, "ack": 4 }));
    await_stats(&node, "queues/%2f/b", json!({ "publish": 5, "deliver_no_ack": 5, "ack": 0 }));
    await_stats(&node, "exchanges/%2f/amq.fanout", json!({ "publish_in": 5, "publish_out": 10 }));
    await_stats(&node, "exchanges/%2f/amq.direct", json!({ "publish_in": 3, "publish_out": 0 }));
    assert_eq!(get(&node, "exchanges/%2f/amq.topic").get("message_stats"), None);
    let bytes = get(&node, "connections")[0].clone();
    assert!(bytes["recv_oct"].as_u64() > Some(8 * 40) && bytes["send_oct"].as_u64() > Some(11 * 40), "{bytes}");

    client.connection.close(200, "".into()).await.unwrap();
    assert_eq!(node.http("DELETE", "/api/queues/%2f/a", None).0, 204);
    let churn = json!({
        "connection_created": 1, "connection_closed": 1, "channel_created": 1, "channel_closed": 1,
        "queue_declared": 3, "queue_created": 3, "queue_deleted": 1,
    });
    await_fields(&node, "overview", "/churn_rates", churn);
    await_stats(&node, "overview", all.clone());
    await_stats(&node, "vhosts/%2f", all);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_counts_when_it_is_committed_and_http_counts_too() {
    let node = Node::start();
    let connection = node.connect().await;
    let channel = connection.create_channel().await.unwrap();
    channel.tx_select().await.unwrap();
    publish(&channel, "amq.direct", false).await;
    channel.tx_rollback().await.unwrap();
    publish(&channel, "amq.topic", false).await;
    channel.tx_commit().await.unwrap();
    await_stats(&node, "overview", json!({ "publish": 1, "confirm": 0 }));

    node.http("PUT", "/api/queues/%2f/q", Some(&json!({})));
    let message = json!({ "routing_key": "q", "properties": {}, "payload": "", "payload_encoding": "string" });
    node.http("POST", "/api/exchanges/%2f/amq.default/publish", Some(&message));
    node.http(
        "POST",
        "/api/queues/%2f/q/get",
        Some(&json!({ "count": 5, "ackmode": "ack_requeue_false", "encoding": "auto" })),
    );
    await_stats(&node, "queues/%2f/q", json!({ "publish": 1, "get_no_ack": 1, "get_empty": 0 }));
    await_stats(&node, "exchanges/%2f/amq.default", json!({ "publish_in": 1, "publish_out": 1 }));
    await_stats(&node, "overview", json!({ "publish": 2, "confirm": 1, "deliver_get": 1 }));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_declared_again_begins_at_zero() {
    let node = Node::start();
    let (client, paths) = (node.client().await, ["exchanges/%2f/x", "queues/%2f/q"]);
    let change =
        |method| paths.map(|path| node.http(method, &format!("/api/{path}"), Some(&json!({ "type": "fanout" }))).0);
    assert_eq!(change("PUT"), [201; 2]);
    publish(&client.channel, "x", false).await;
    client.publish("q", 0..1, 16).await;
    assert_eq!((change("DELETE"), change("PUT")), ([204; 2], [201; 2]));
    await_stats(&node, "overview", json!({ "publish": 2 }));
    assert_eq!(paths.map(|path| get(&node, path).get("message_stats").cloned()), [None, None]);
}

#[tokio::test(flavor = "multi_thread")]
async fn any_node_adds_up_the_cluster_and_no_total_falls_with_a_leader() {
    let mut nodes: [Node; 3] = cluster();
    nodes[0].client().await.declare_quorum("q").await;
    assert_eq!(nodes[1].wait_for_members("q", 3), 0);
    for node in &nodes {
        node.client().await.publish("q", 0..10, 16).await;
    }
    assert_eq!(nodes[0].client().await.drain("q").await.len(), 30);
    let expect = |node, published| {
        for path in ["overview", "vhosts/%2f", "queues/%2f/q"] {
            await_stats(node, path, json!({ "publish": published, "deliver": 30, "ack": 30 }));
        }
    };
    nodes.iter().for_each(|node| expect(node, 30));
    await_fields(&nodes[2], "overview", "/churn_rates", json!({ "queue_created": 1 }));

    let [first, second, _] = &mut nodes;
    first.kill();
    second.client().await.publish("q", 0..5, 16).await;
    await_stats(second, "queues/%2f/q", json!({ "publish": 35, "ack": 30 }));
    first.up();
    await_stats(second, "overview", json!({ "publish": 35, "ack": 30 }));
}
