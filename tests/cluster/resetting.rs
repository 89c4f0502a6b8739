//! `reset` and `force_reset`.

use crate::support::{Node, cluster, wait_until};

fn run(node: &Node, commands: &[&str]) {
    commands.iter().for_each(|command| drop(node.ctl(&[command]).success()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_single_node_must_be_stopped_and_is_new_afterwards_even_if_it_is_killed() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("old").await;
    client.publish("old", 0..5, 16).await;
    node.ctl(&["add_user", "ann", "secret"]).success();
    node.ctl(&["reset"]).fails_with("stop_app");
    node.ctl(&["force_reset"]).fails_with("stop_app");
    assert_eq!(client.count("old").await.unwrap(), 5);

    run(&node, &["stop_app", "reset", "reset"]);
    node.kill();
    node.up();
    assert!(node.client().await.count("old").await.is_err());
    assert!(!node.ctl(&["list_users"]).success().contains("ann"));
    let files = std::fs::read_dir(node.data_dir()).unwrap().flatten();
    assert_eq!(files.filter(|file| file.file_name().to_string_lossy().starts_with("store-")).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn members_hand_their_queues_over_as_they_leave_and_can_join_again() {
    let [first, second, third] = cluster();
    let client = first.client().await;
    client.declare("local").await;
    client.declare_quorum("replicated").await;
    for queue in ["local", "replicated"] {
        client.publish(queue, 0..200, 1000).await;
    }
    for (leaver, remaining) in [(&first, 2), (&second, 1)] {
        run(leaver, &["stop_app", "reset", "start_app"]);
        assert!(leaver.client().await.count("local").await.is_err());
        leaver.wait_for_cluster(1);
        third.wait_for_cluster(remaining);
    }
    first.join(&third);
    for queue in ["local", "replicated"] {
        first.client().await.expect(queue, 0..200).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_does_not_leave_the_others_without_a_majority_unless_forced() {
    let [first, second, mut third] = cluster();
    let client = second.client().await;
    client.declare("kept").await;
    client.publish("kept", 0..5, 16).await;
    third.kill();
    run(&second, &["stop_app"]);
    second.ctl(&["reset"]).fails_with("a majority of the other members");
    run(&second, &["start_app"]);
    first.client().await.expect("kept", 0..5).await;

    run(&second, &["stop_app", "force_reset", "start_app"]);
    second.wait_for_cluster(1);
}

#[test]
fn a_node_that_was_forgotten_stops_serving_until_it_is_reset() {
    let [first, _second, mut third] = cluster();
    first.set_ha_policy();
    third.terminate();
    first.ctl(&["forget_cluster_node", "node3"]).success();
    third.spawn(&mut third.command());
    wait_until("node3 to learn of it", || third.log().contains("has been removed") && !third.is_serving());
    run(&third, &["reset"]);
    third.join(&first);
    first.wait_for_cluster(3);
}
