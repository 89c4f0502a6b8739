//! Rates, samples, and the store that keeps them.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Home, Node, wait_for, wait_until};
use crate::{await_stats, get};

const QUEUE: &str = "queues/%2f/q?lengths_age=600&lengths_incr=5&msg_rates_age=600&msg_rates_incr=5";

fn samples(details: &Value) -> Vec<(u64, i64)> {
    let pair = |it: &Value| (it["timestamp"].as_u64().unwrap(), it["sample"].as_i64().unwrap());
    details["samples"].as_array().unwrap().iter().map(pair).collect()
}

/// Publishes 40 messages, and returns the queue once its newest samples have them all.
async fn sampled_queue(node: &Node) -> Value {
    let client = node.client().await;
    client.declare("q").await;
    client.publish("q", 0..40, 16).await;
    wait_for("the samples", || {
        let queue = get(node, QUEUE);
        let details = [&queue["messages_details"], &queue["message_stats"]["publish_details"]];
        details.iter().all(|it| it["samples"][0]["sample"] == 40).then_some(queue)
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rate_is_there_without_an_earlier_request_and_falls_back_to_zero() {
    let node = Node::start();
    let client = node.client().await;
    client.declare("q").await;
    // Asking about the queue itself would not show that no earlier request is needed.
    let rate = |path| get(&node, path)["message_stats"]["publish_details"]["rate"].as_f64().unwrap_or(0.0);
    client.publish("q", 0..50, 16).await;
    wait_until("the whole rate", || rate("overview") == 10.0);
    assert_eq!(rate("queues/%2f/q"), 10.0);
    wait_until("no rate", || rate("queues/%2f/q") == 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn samples_have_rabbitmqs_shape_and_outlast_a_restart() {
    let mut node = Node::start();
    let before = sampled_queue(&node).await;
    let (details, lengths) = (&before["messages_details"], samples(&before["messages_details"]));
    assert_eq!((lengths.len(), lengths[120].1), (121, 0));
    assert!(lengths[0].0.is_multiple_of(5000) && lengths.windows(2).all(|pair| pair[0].0 - pair[1].0 == 5000));
    assert_eq!(details["avg_rate"], 40.0 / 600.0);
    assert_eq!(details["avg"], lengths.iter().map(|it| it.1).sum::<i64>() as f64 / 121.0);
    let published = samples(&before["message_stats"]["publish_details"]);

    node.terminate();
    node.up();
    let after = get(&node, QUEUE);
    for (details, earlier) in
        [(&after["messages_details"], lengths), (&after["message_stats"]["publish_details"], published)]
    {
        let later = samples(details);
        assert!(later.windows(60).any(|part| part == &earlier[..60]), "{earlier:?} became {later:?}");
    }
    node.client().await.publish("q", 0..2, 16).await;
    await_stats(&node, "overview", json!({ "publish": 42 }));
}

#[test]
fn senseless_and_enormous_ranges_are_refused() {
    let node = Node::start();
    for (query, reason) in [
        ("lengths_age=60&lengths_incr=0", "lengths_incr must be"),
        ("msg_rates_age=soon&msg_rates_incr=5", "msg_rates_age"),
        ("msg_rates_age=99999999999&msg_rates_incr=1", "more than 50000"),
    ] {
        let (status, body) = node.http("GET", &format!("/api/overview?{query}"), None);
        assert!(status == 400 && body["reason"].as_str().unwrap().contains(reason), "{query}: {body}");
    }
    let day = get(&node, "overview?lengths_age=99999999999&lengths_incr=1800");
    assert_eq!(samples(&day["queue_totals"]["messages_details"]).len(), 49);
}

#[test]
fn an_unused_node_writes_no_history() {
    let mut node = Node::start();
    get(&node, "overview");
    node.terminate();
    assert!(!node.data_dir().join("history").exists());
}

fn rewrite(file: &Path, change: fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_store_costs_only_the_history_and_is_made_anew() {
    let damages: [fn(&Path); 4] = [
        |store| rewrite(&store.join("db"), |bytes| bytes.fill(0xff)),
        |store| {
            rewrite(&store.join("db"), |bytes| bytes.iter_mut().skip(30).step_by(41).for_each(|byte| *byte ^= 0x55))
        },
        |store| rewrite(&store.join("conf"), |bytes| bytes.truncate(9)),
        |store| fs::write(store.join("snap.0000000000FFFFFF"), [0xff; 100]).unwrap(),
    ];
    let mut node = Node::start();
    node.client().await.declare("q").await;
    for damage in damages {
        node.client().await.publish("q", 0..3, 16).await;
        node.terminate();
        damage(&node.data_dir().join("history/sled"));
        node.up();
        let client = node.client().await;
        client.publish("q", 3..5, 16).await;
        client.expect("q", 0..5).await;
        node.terminate();
        node.up();
        assert!(get(&node, "queues/%2f/q")["message_stats"]["ack"].as_u64() >= Some(5));
    }
    node.wait_for_log("cannot read the history");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_cannot_be_written_harms_nothing() {
    let mut node = Node::start();
    fs::write(node.data_dir().join("history"), "in the way").unwrap();
    node.client().await.declare("q").await;
    node.terminate();
    node.wait_for_log("cannot save the history");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_brings_no_history_into_a_cluster_whose_queues_have_the_same_ids() {
    let home = Home::new();
    let (seed, mut joiner) = (Node::start_in(&home, "node1"), Node::start_in(&home, "node2"));
    seed.client().await.declare("theirs").await;
    let client = joiner.client().await;
    client.declare("ours").await;
    client.publish("ours", 0..3, 16).await;
    client.expect("ours", 0..3).await;
    joiner.terminate();
    joiner.up();
    await_stats(&joiner, "queues/%2f/ours", json!({ "publish": 3 }));
    joiner.join(&seed);
    assert_eq!(get(&seed, "queues/%2f/theirs").get("message_stats"), None);
}
