//! Brokers that die under a shovel. Every message arrives, the first copies in order.

use serde_json::json;

use crate::support::client::{Received, assert_numbers};
use crate::support::load::Publisher;
use crate::support::{Node, cluster, wait_until};
use crate::{LOCAL, between, client_with, define, status, wait_for_length, wait_for_reason, wait_for_status};

const PREFETCH: u64 = 50;

/// Returns the number of repeats.
fn assert_all_came(received: &[Received], count: u64) -> u64 {
    let mut end = 0;
    let first_copies = received.iter().map(|message| message.number).filter(|&number| {
        let is_new = number >= end;
        end = end.max(number + 1);
        is_new
    });
    assert_numbers(first_copies, 0..count);
    received.len() as u64 - count
}

fn wait_for_progress(node: &Node) {
    let before = status(node, "s")["forwarded"].as_u64().unwrap_or(0);
    wait_for_status(node, "s", |status| status["forwarded"].as_u64() > Some(before + 200));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_source_the_destination_and_the_shovels_node_are_killed_in_turn() {
    const COUNT: u64 = 40_000;
    let mut nodes = [Node::start(), Node::start(), Node::start()];
    client_with(&nodes[0], &["in"]).await.publish("in", 0..COUNT, 100).await;
    let more = json!({ "src-prefetch-count": PREFETCH });
    define(&nodes[2], "s", between((&nodes[0].uri(), "in"), (&nodes[1].uri(), "out"), more));
    for (victim, end) in [(0, Some("source")), (1, Some("destination")), (2, None)] {
        wait_for_progress(&nodes[2]);
        nodes[victim].kill();
        if let Some(end) = end {
            assert_eq!(wait_for_reason(&nodes[2], "s", end)["state"], "terminated");
        }
        nodes[victim].up();
    }
    wait_for_progress(&nodes[2]);
    wait_for_length(&nodes[0], "in", 0);
    assert_all_came(&nodes[1].client().await.drain("out").await, COUNT);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_and_a_clean_stop_repeat_nothing() {
    const COUNT: u64 = 40_000;
    let (mut near, far) = (Node::start(), Node::start());
    client_with(&near, &["in"]).await.publish("in", 0..COUNT, 100).await;
    define(&near, "s", between((LOCAL, "in"), (&far.uri(), "out"), json!({ "src-prefetch-count": PREFETCH })));
    wait_for_progress(&near);
    near.ctl(&["restart_shovel", "s"]).success();
    wait_until("the restart", || near.log().matches("a shovel is running").count() == 2);
    wait_for_progress(&near);
    near.terminate();
    near.up();
    wait_for_length(&near, "in", 0);
    far.client().await.expect("out", 0..COUNT).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shovel_follows_the_majority_of_its_cluster() {
    let (mut nodes, far) = (cluster::<3>(), Node::start());
    nodes[0].client().await.declare_quorum("in").await;
    define(&nodes[0], "s", between((LOCAL, "in"), (&far.uri(), "out"), json!({ "src-prefetch-count": PREFETCH })));
    let runner = |asked: &Node| wait_for_status(asked, "s", |status| status["state"] == "running")["node"].clone();
    let runs = |node: &Node, name: &serde_json::Value| name.as_str().unwrap().starts_with(&format!("{}@", node.name));
    let first = runner(&nodes[0]);
    let home = nodes.iter().position(|node| runs(node, &first)).unwrap();
    nodes.swap(0, home);

    let mut publisher = Publisher::start(&nodes[1], "in", 0, 100).await;
    wait_for_progress(&nodes[1]);
    nodes[0].kill();
    let second = runner(&nodes[1]);
    assert_ne!(second, first);
    wait_for_progress(&nodes[1]);
    nodes[0].up();
    wait_until("the shovel to come back", || runner(&nodes[1]) == first);
    publisher.advance(500).await;
    let count = publisher.finish().await;
    wait_for_length(&nodes[1], "in", 0);
    let repeats = assert_all_came(&far.client().await.drain("out").await, count);
    assert!(repeats <= 4 * PREFETCH, "{repeats} repeats");

    nodes[1].kill();
    nodes[2].kill();
    wait_for_status(&nodes[0], "s", |status| status["state"] == "starting" && status["node"].is_null());
    wait_until("it to hang up", || far.http("GET", "/api/connections", None).1 == json!([]));
    nodes[2].up();
    assert_eq!(runner(&nodes[2]), first);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_that_has_joined_and_not_started_stops_no_shovel() {
    let node = Node::start();
    let (joiner, client) = (Node::start_in(&node.home, "joiner"), client_with(&node, &["in"]).await);
    define(&node, "s", between((LOCAL, "in"), (LOCAL, "out"), json!({})));
    joiner.ctl(&["stop_app"]).success();
    joiner.ctl(&["join_cluster", &node.name]).success();
    define(&node, "t", between((LOCAL, "out"), (LOCAL, "end"), json!({})));
    client.publish("in", 0..10, 16).await;
    wait_for_length(&node, "end", 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_uri_is_tried_and_a_delay_of_zero_waits_for_a_restart() {
    let (near, mut far, down) = (Node::start(), Node::start(), crate::unstarted());
    let client = client_with(&near, &["in"]).await;
    let more = json!({ "dest-uri": [down.uri(), far.uri()], "reconnect-delay": 0 });
    define(&near, "s", between((LOCAL, "in"), ("", "out"), more));
    wait_for_status(&near, "s", |status| status["state"] == "running");
    far.kill();
    wait_for_reason(&near, "s", "destination");
    far.up();
    client.publish("in", 0..10, 16).await;
    assert_eq!((client.count("in").await.unwrap(), &status(&near, "s")["state"]), (10, &json!("terminated")));
    near.ctl(&["restart_shovel", "s"]).success();
    wait_for_length(&far, "out", 10);
}
