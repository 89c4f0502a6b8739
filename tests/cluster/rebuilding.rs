//! Members that lose their data, or a part of it, and get it back with no operator.

use std::fs;
use std::process::Command;

use crate::support::load::{Publisher, Reader, assert_sound};
use crate::support::{Finished, Node, cluster, wait_until};

/// Shows that the node has its replica back, by taking away the others'.
async fn expect_own_copy(node: &Node, size: usize, count: u64) {
    node.wait_for_cluster(size);
    node.wait_for_members("ha.orders", size);
    let policy = format!(r#"{{"ha-mode":"nodes","ha-params":["{}"]}}"#, node.name);
    node.ctl(&["set_policy", "ha-all", "^ha", &policy]).success();
    node.wait_for_members("ha.orders", 1);
    node.client().await.expect("ha.orders", 0..count).await;
}

async fn filled<const N: usize>() -> [Node; N] {
    let nodes: [Node; N] = cluster();
    nodes[0].set_ha_policy();
    let client = nodes[0].client().await;
    client.declare("ha.orders").await;
    client.declare("local").await;
    client.publish("ha.orders", 0..100, 300).await;
    client.publish("local", 0..100, 100).await;
    nodes
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_journal_is_rebuilt_under_load_and_keeps_the_local_queues() {
    let [mut first, second, _third] = filled().await;
    second.client().await.declare_quorum("busy").await;
    let mut reader = Reader::start(&second, "busy").await;
    let mut publisher = Publisher::start(&second, "busy", 0, 100).await;
    first.terminate();
    first.damage_message("journal-", 50, 300);
    first.up();
    expect_own_copy(&first, 3, 100).await;
    second.client().await.expect("local", 0..100).await;
    publisher.advance(200).await;
    let end = publisher.finish().await;
    assert_eq!(assert_sound(&reader.until(end).await), end);
}

#[tokio::test(flavor = "multi_thread")]
async fn either_of_two_nodes_is_rebuilt_from_the_other() {
    let [mut first, _second] = filled().await;
    first.kill();
    fs::remove_dir_all(first.store()).unwrap();
    first.up();
    expect_own_copy(&first, 2, 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wiped_node_is_called_back_and_its_old_folder_can_still_be_salvaged() {
    let [mut first, second, _third] = filled().await;
    first.kill();
    let mut rescue = Node::new(&first.home, "rescue");
    fs::rename(first.data_dir(), rescue.data_dir()).unwrap();
    first.up();
    wait_until("its return", || first.log().contains("joined the cluster") && first.is_serving());
    expect_own_copy(&first, 3, 100).await;
    let client = second.client().await;
    client.publish("local", 100..105, 100).await;
    client.expect("local", 100..105).await;

    rescue.spawn(&mut rescue.command());
    rescue.wait_for_log("has been removed");
    rescue.terminate();
    Finished::run(rescue.command().arg("salvage")).success();
    rescue.up();
    rescue.client().await.expect("local", 0..100).await;
    first.wait_for_cluster(3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wiped_node_that_already_serves_goes_back_only_if_nobody_has_used_it() {
    let [mut first, second, third] = filled().await;
    for has_queue in [true, false] {
        first.kill();
        fs::remove_dir_all(first.data_dir()).unwrap();
        [&second, &third].into_iter().for_each(Node::freeze);
        first.up();
        if has_queue {
            first.client().await.declare("new").await;
        }
        [&second, &third].into_iter().for_each(Node::thaw);
        let awaited = if has_queue { "serves apart from that cluster" } else { "joined the cluster" };
        first.wait_for_log(awaited);
    }
    first.wait_until_serving();
    expect_own_copy(&first, 3, 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_starts_from_an_old_copy_of_its_folder_is_found_out() {
    let [mut first, mut second, mut third] = filled().await;
    let old = third.home.path().join("old");
    third.terminate();
    assert!(Command::new("cp").arg("-a").arg(third.data_dir()).arg(&old).status().unwrap().success());
    third.up();
    third.client().await.publish("ha.orders", 100..200, 300).await;
    third.terminate();
    fs::remove_dir_all(third.data_dir()).unwrap();
    fs::rename(old, third.data_dir()).unwrap();
    // New leaders know nothing of what it had acknowledged.
    [&mut first, &mut second].into_iter().for_each(Node::kill);
    // Nor does a start that meets nobody cover its tracks.
    third.up();
    third.kill();
    [&mut first, &mut second].into_iter().for_each(|node| node.spawn(&mut node.command()));
    third.spawn(&mut third.command());
    wait_until("its rebuild", || third.log().contains("the old journal is kept") && third.is_serving());
    third.client().await.publish("ha.orders", 200..300, 300).await;
    expect_own_copy(&third, 3, 300).await;
}
