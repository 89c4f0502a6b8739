//! Replicas follow what their queues ask for, as members and policies change.

use serde_json::json;

use crate::observe::{members, unnoticed};
use crate::support::{Node, cluster, wait_until};

/// The policy is named after its pattern.
fn set_policy(node: &Node, pattern: &str, definition: &str) {
    node.ctl(&["set_policy", pattern, pattern, definition]).success();
}

/// `expected` has the digits of the nodes' names.
fn wait_for_replicas(node: &Node, queue: &str, expected: &str) {
    wait_until(&format!("{queue} on {expected}"), || members(node, queue).concat().replace("node", "") == expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_follow_the_members_as_they_join_and_leave() {
    let [first, second] = cluster();
    set_policy(&first, "all", r#"{"ha-mode":"all"}"#);
    set_policy(&first, "exactly", r#"{"ha-mode":"exactly","ha-params":2}"#);
    set_policy(&first, "nodes", r#"{"ha-mode":"nodes","ha-params":["node2","node4"]}"#);
    let queues = [
        ("all", json!({})),
        ("exactly", json!({})),
        ("nodes", json!({})),
        ("argument", json!({ "x-ha-policy": "all" })),
        ("quorum", json!({ "x-queue-type": "quorum", "x-quorum-initial-group-size": 3 })),
    ];
    for (queue, arguments) in &queues {
        let declaration = json!({ "durable": true, "arguments": arguments });
        assert_eq!(second.http("PUT", &format!("/api/queues/%2f/{queue}"), Some(&declaration)).0, 201);
    }
    let queues = queues.map(|(queue, _)| queue);
    let expect =
        |replicas: [&str; 5]| queues.iter().zip(replicas).for_each(|(it, on)| wait_for_replicas(&first, it, on));
    let [third, fourth] = ["node3", "node4"].map(|name| Node::start_in(&first.home, name));
    unnoticed(&first, &queues, || {
        expect(["12", "12", "2", "12", "12"]);
        third.join(&first);
        expect(["123", "123", "2", "123", "123"]);
        fourth.join(&first);
        expect(["1234", "123", "24", "1234", "123"]);
        second.ctl(&["stop_app"]).success();
        second.ctl(&["reset"]).success();
        expect(["134", "134", "4", "134", "134"]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queue_moves_with_its_policy_and_shrinks_without_it() {
    let [first, second, _third, _fourth] = cluster();
    let client = first.client().await;
    for queue in ["busy", "backlog"] {
        client.declare(queue).await;
    }
    client.publish("backlog", 0..2000, 1000).await;
    unnoticed(&second, &["busy"], || {
        for (definition, expected) in [
            (r#"{"ha-mode":"nodes","ha-params":["node3"]}"#, "3"),
            (r#"{"ha-mode":"nodes","ha-params":["node1","node2","node4"]}"#, "124"),
            (r#"{"ha-mode":"exactly","ha-params":3}"#, "124"),
            (r#"{"ha-mode":"all"}"#, "1234"),
        ] {
            // Replaced before the replicas can have followed it.
            set_policy(&second, "b", r#"{"ha-mode":"nodes","ha-params":["node1","node2","node4"]}"#);
            set_policy(&second, "b", definition);
            ["busy", "backlog"].iter().for_each(|queue| wait_for_replicas(&first, queue, expected));
        }
        second.ctl(&["clear_policy", "b"]).success();
        wait_until("one replica of each", || ["busy", "backlog"].map(|it| members(&first, it).len()) == [1, 1]);
    })
    .await;
    client.expect("backlog", 0..2000).await;
}
