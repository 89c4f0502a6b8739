//! Stored positions, and groups that share partitions.

use lapin::Consumer;
use lapin::types::AMQPValue;
use serde_json::json;

use crate::records::{offset, offsets, text};
use crate::support::client::{Client, next_delivery};
use crate::support::{Node, cluster};

fn wait_for_position(node: &Node, stream: &str, offset: u64, readers: u32) {
    let holds =
        |it: &serde_json::Value| it["positions"][0]["offset"] == offset && it["positions"][0]["readers"] == readers;
    node.wait_for_stream(stream, "the position", holds);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_named_reader_goes_on_at_its_first_unacknowledged_record() {
    let mut node = Node::start();
    let arguments =
        [("x-stream-offset", text("first")), ("x-stream-automatic-offset-tracking", AMQPValue::Boolean(true))];
    let client = node.client().await;
    client.stream("s", &[]).await;
    client.publish("s", 0..10, 16).await;
    let mut named = client.try_reader("s", "billing", &arguments).await.unwrap();
    // Another reader of the same connection acknowledges the same offsets.
    offsets(&mut client.reader("s", text("first")).await, 10).await;
    offsets(&mut named, 4).await;
    let _held = next_delivery(&mut named).await;
    offsets(&mut named, 5).await;
    wait_for_position(&node, "s", 4, 1);
    let reset = |node: &Node| node.http("PUT", "/api/streams/%2f/s/positions/billing", Some(&json!({ "to": "8" })));
    assert!(reset(&node).1["reason"].as_str().unwrap().contains("stop its readers first"));

    node.kill();
    node.up();
    let client = node.client().await;
    let mut named = client.try_reader("s", "billing", &arguments).await.unwrap();
    assert_eq!(offsets(&mut named, 6).await, [4, 5, 6, 7, 8, 9]);
    client.connection.close(200, "".into()).await.unwrap();
    wait_for_position(&node, "s", 10, 0);
    assert!(reset(&node).0 < 300);
    let client = node.client().await;
    assert_eq!(offsets(&mut client.try_reader("s", "billing", &arguments).await.unwrap(), 2).await, [8, 9]);
}

async fn member(client: &Client, partitions: &[String]) -> Vec<Consumer> {
    let mut consumers = Vec::new();
    for partition in partitions {
        consumers.push(client.try_reader(partition, "", &[("x-stream-group", text("g"))]).await.unwrap());
    }
    consumers
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_splits_the_partitions_and_takes_over_from_a_lost_member() {
    let mut nodes = cluster::<3>();
    assert!(nodes[0].http("PUT", "/api/streams/%2f/orders", Some(&json!({ "partitions": 4 }))).0 < 300);
    let partitions = [0, 1, 2, 3].map(|index| format!("orders-{index}"));
    let (staying, leaving) = (nodes[1].client().await, nodes[2].client().await);
    let mut members = [member(&staying, &partitions).await, member(&leaving, &partitions).await];

    let mut shares = [0, 0];
    for (index, partition) in partitions.iter().enumerate() {
        // The second round is sure to come after the turn has been passed.
        for round in 0..2 {
            staying.publish(partition, round..round + 1, 16).await;
            let [first, second] = &mut members;
            let (who, record) = tokio::select! {
                record = next_delivery(&mut first[index]) => (0, record),
                record = next_delivery(&mut second[index]) => (1, record),
            };
            assert_eq!(offset(&record), round as i64);
            record.ack(Default::default()).await.unwrap();
            wait_for_position(&nodes[1], partition, round + 1, 2);
            shares[who] += round;
        }
    }
    assert_eq!(shares, [2, 2]);

    nodes[2].kill();
    for (partition, consumer) in partitions.iter().zip(&mut members[0]) {
        staying.publish(partition, 2..4, 16).await;
        assert_eq!(offsets(consumer, 2).await, [2, 3]);
    }
}
