//! A cluster takes as many failures as it says that it can.

use std::time::Duration;

use serde_json::json;

use crate::observe::tolerance;
use crate::support::load::{Publisher, Reader, assert_sound};
use crate::support::{Node, cluster, in_time, wait_until};

const QUEUE: &str = "ha.orders";
const SENTENCES: [&str; 4] = [
    "The cluster can take no further failure of a node",
    "The cluster can take the failure of one more node",
    "The cluster can take the failure of 2 more nodes",
    "The cluster can take the failure of 3 more nodes",
];

fn wait_for_words(node: &Node, expected: &str) {
    wait_until(expected, || tolerance(node) == expected);
}

/// Each time the leader dies, unless it is the clients' node.
async fn lose_all_that_can_be_spared<const N: usize>() {
    let mut nodes: [Node; N] = cluster();
    let (witness, others) = nodes.split_last_mut().unwrap();
    witness.set_ha_policy();
    others[0].client().await.declare(QUEUE).await;
    let mut reader = Reader::start(witness, QUEUE).await;
    let mut publisher = Publisher::start(witness, QUEUE, 0, 100).await;
    let mut living = Vec::from_iter(0..N - 1);
    for spare in (1..=N / 2).rev() {
        wait_for_words(witness, SENTENCES[spare]);
        let leader = witness.wait_for_members(QUEUE, N);
        let victim = living.remove(living.iter().position(|index| *index == leader).unwrap_or(0));
        others[victim].kill();
        publisher.advance(300).await;
    }
    wait_for_words(witness, SENTENCES[0]);
    witness.client().await.declare_quorum("new").await;
    let end = publisher.finish().await;

    others[living[0]].kill();
    let client = witness.client().await;
    let mut confirm = client.send(QUEUE, end, 100).await.unwrap();
    wait_for_words(witness, "The cluster has no majority, as far as this node can tell");
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut confirm).await.is_err());
    // One that has missed messages.
    others[(0..N).find(|index| !living.contains(index)).unwrap()].up();
    assert!(in_time("the confirm", confirm).await.unwrap().is_ack());
    assert_eq!(assert_sound(&reader.until(end + 1).await), end + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn five_nodes_go_on_without_two() {
    lose_all_that_can_be_spared::<5>().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn seven_nodes_go_on_without_three() {
    lose_all_that_can_be_spared::<7>().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_that_can_take_less_than_its_cluster_is_named() {
    let [first, second] = cluster();
    let check = |count: &str| first.ctl(&["check_failure_tolerance", count]);
    first.client().await.declare("pair").await;
    first.ctl(&["set_policy", "pair", "pair", r#"{"ha-mode":"nodes","ha-params":["node1","node2"]}"#]).success();
    first.wait_for_members("pair", 2);
    assert!(check("0").success().contains(SENTENCES[0]));
    assert_eq!(check("1").code, Some(69));

    let mut third = Node::start_in(&first.home, "node3");
    third.join(&second);
    let but = |why| {
        let weakest = "The weakest is queue 'pair' in vhost '/'";
        format!("{}, but 1 replicated queue can take none. {weakest}, {why}", SENTENCES[1])
    };
    let words = but("which has 2 replicas");
    wait_for_words(&first, &words);
    assert!(third.ctl(&["cluster_status"]).success().contains(&words));
    check("1").fails_with(&words);
    let (status, report) = second.http("GET", "/api/health/checks/failure-tolerance/1", None);
    let found = ["status", "reason", "failures_tolerated", "queue_failures_tolerated"].map(|field| &report[field]);
    assert_eq!(json!([status, found]), json!([503, ["failed", words, 1, 0]]));
    assert_eq!(report["weakest_queues"][0]["name"], "pair");

    // A third replica that cannot catch up, in a cluster that could do without one more node.
    let spares = ["node4", "node5"].map(|name| Node::start_in(&first.home, name));
    spares.iter().for_each(|node| node.join(&first));
    wait_until("five nodes", || tolerance(&first).starts_with(SENTENCES[2]));
    third.kill();
    first
        .ctl(&["set_policy", "pair", "pair", r#"{"ha-mode":"nodes","ha-params":["node1","node2","node3"]}"#])
        .success();
    wait_for_words(&first, &but("with 2 of its 3 replicas up to date"));
    third.up();
    wait_until("the third replica", || check("1").code == Some(0));
    check("2").fails_with("1 replicated queue can take only 1");
}
