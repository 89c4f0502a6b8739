//! Forming a cluster, and the joins that are refused.

use serde_json::json;

use crate::support::{Home, Node, cluster};

fn assert_lists_all(asked: &Node, nodes: &[Node]) {
    let status = asked.ctl(&["cluster_status"]).success();
    assert!(nodes.iter().all(|node| status.contains(&format!("{}@", node.name))), "{status}");
}

#[tokio::test(flavor = "multi_thread")]
async fn four_nodes_form_a_cluster_with_rabbitmqs_commands() {
    let home = Home::new();
    let nodes = ["node1", "node2", "node3", "node4"].map(|name| Node::start_in(&home, name));
    let seed = format!("node1@{}", leveret_cluster::home::short_host_name());
    for node in &nodes[1..] {
        node.ctl(&["stop_app"]).success();
        node.ctl(&["join_cluster", &seed]).success();
        node.ctl(&["start_app"]).success();
    }
    nodes.iter().for_each(|node| assert_lists_all(node, &nodes));

    nodes[0].set_ha_policy();
    let policy = json!({"pattern": r"^web\.", "definition": {"ha-mode": "all"}});
    assert_eq!(nodes[1].http("PUT", "/api/policies/%2f/ha-web", Some(&policy)).0, 201);
    let client = nodes[3].client().await;
    for queue in ["ha.orders", "web.orders"] {
        client.declare(queue).await;
        client.publish(queue, 0..10, 16).await;
        nodes[2].wait_for_members(queue, 4);
        nodes[0].client().await.expect(queue, 0..10).await;
    }
}

#[test]
fn a_wrong_cookie_is_refused_and_both_sides_say_why() {
    let (seed, stranger) = (Node::start_in(&Home::new(), "node1"), Node::start_in(&Home::new(), "node2"));
    stranger.ctl(&["stop_app"]).success();
    let address = format!("node1@127.0.0.1:{}", seed.cluster_port());
    stranger.ctl(&["join_cluster", &address]).fails_with("different cookie");
    seed.wait_for_log("its cookie differs");
    assert!(!seed.ctl(&["cluster_status"]).success().contains("node2"));
}

#[test]
fn nodes_in_different_homes_join_by_address_with_a_shared_cookie() {
    let (seed, home) = (Node::start_in(&Home::new(), "node1"), Home::new());
    std::fs::copy(seed.home.path().join("cookie"), home.path().join("cookie")).unwrap();
    let (address, joiner) = (format!("node1@localhost:{}", seed.cluster_port()), Node::start_in(&home, "node2"));
    for command in [&["stop_app"][..], &["join_cluster", &address], &["start_app"]] {
        joiner.ctl(command).success();
    }
    let nodes = [seed, joiner];
    assert_lists_all(&nodes[1], &nodes);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_with_messages_joins_only_by_force() {
    let home = Home::new();
    let (_seed, joiner) = (Node::start_in(&home, "node1"), Node::start_in(&home, "node2"));
    let client = joiner.client().await;
    client.declare("precious").await;
    client.publish("precious", 0..7, 16).await;

    joiner.ctl(&["stop_app"]).success();
    joiner.ctl(&["join_cluster", "node1"]).fails_with("holds 7 messages");
    joiner.ctl(&["start_app"]).success();
    assert_eq!(joiner.client().await.count("precious").await.unwrap(), 7);

    for command in [&["stop_app"][..], &["join_cluster", "--force", "node1"], &["start_app"]] {
        joiner.ctl(command).success();
    }
    assert!(joiner.client().await.count("precious").await.is_err());
    let files = std::fs::read_dir(joiner.data_dir()).unwrap().flatten();
    assert_eq!(files.filter(|file| file.path().is_dir()).count(), 1, "the old store is removed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_that_cannot_work_says_why_and_changes_nothing() {
    let [first, second] = cluster();
    let mut loner = Node::start_in(&first.home, "loner");
    let client = second.client().await;
    client.declare("kept").await;
    client.publish("kept", 0..5, 16).await;

    loner.ctl(&["join_cluster", "node1"]).fails_with("stop_app");
    loner.ctl(&["stop_app"]).success();
    loner.ctl(&["join_cluster", "loner"]).fails_with("cannot join itself");
    loner.ctl(&["join_cluster", "nobody"]).fails_with("no node named nobody");

    second.ctl(&["stop_app"]).success();
    loner.ctl(&["join_cluster", "node2"]).fails_with("is stopped");
    second.ctl(&["join_cluster", "--force", "loner"]).fails_with("member of another cluster");
    second.ctl(&["join_cluster", "node1"]).success();
    loner.kill();
    second.ctl(&["join_cluster", "loner"]).fails_with("is not running");

    second.ctl(&["start_app"]).success();
    first.client().await.expect("kept", 0..5).await;
}

#[test]
fn a_join_that_found_no_majority_can_be_tried_again() {
    let [first, mut second, mut third] = cluster();
    let joiner = Node::start_in(&first.home, "node4");
    // With a confirmed change on every node, they all vote.
    first.set_ha_policy();
    second.kill();
    third.kill();
    joiner.ctl(&["stop_app"]).success();
    joiner.ctl(&["join_cluster", "node1"]).fails_with("majority");

    second.up();
    joiner.join(&first);
    assert!(joiner.ctl(&["list_policies"]).success().contains("ha-all"));
}

#[test]
fn a_node_that_died_after_joining_serves_only_once_it_has_the_metadata() {
    let home = Home::new();
    let (mut seed, mut joiner) = (Node::start_in(&home, "node1"), Node::start_in(&home, "node2"));
    seed.set_ha_policy();
    joiner.ctl(&["stop_app"]).success();
    joiner.ctl(&["join_cluster", "node1"]).success();
    joiner.kill();
    seed.kill();

    joiner.spawn(&mut joiner.command());
    joiner.wait_for_log("waiting for the cluster's metadata");
    assert!(!joiner.is_serving());
    joiner.ctl(&["stop_app"]).success();
    seed.up();
    joiner.ctl(&["start_app"]).success();
    assert!(joiner.ctl(&["list_policies"]).success().contains("ha-all"));
}
