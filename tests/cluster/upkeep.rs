//! Draining nodes, moving leaders and replicas under load, and going on without nodes that are gone.

use std::net::TcpStream;

use serde_json::json;

use crate::observe::{members, short, unnoticed};
use crate::support::{Home, Node, cluster, wait_until};

fn leaders(node: &Node) -> Vec<String> {
    node.http("GET", "/api/queues", None).1.as_array().unwrap().iter().map(|queue| short(&queue["leader"])).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drained_node_leads_and_serves_nothing_until_it_is_revived_and_rebalanced() {
    let [first, second, _third] = cluster();
    let client = first.client().await;
    for number in 0..6 {
        client.declare_quorum(&format!("q{number}")).await;
    }
    unnoticed(&second, &["q0"], || {
        first.ctl(&["drain"]).success();
        let led_by = |node: &str| leaders(&second).iter().filter(|leader| *leader == node).count();
        assert_eq!(led_by("node1"), 0);
        wait_until("both others to lead", || led_by("node2") > 0 && led_by("node3") > 0);
        assert!(TcpStream::connect(first.amqp_address()).is_err());
        assert_eq!(first.http("GET", "/api/health/checks/is-in-service", None).0, 503);
        assert!(second.ctl(&["cluster_status"]).success().contains("is drained"));

        first.ctl(&["revive"]).success();
        wait_until("the AMQP port", || TcpStream::connect(first.amqp_address()).is_ok());
        second.ctl(&["rebalance"]).success();
        wait_until("an even spread", || {
            let mut all = leaders(&second);
            all.sort();
            all == ["node1", "node1", "node2", "node2", "node3", "node3"]
        });
        let shares = second.ctl(&["rebalance", "-s"]).success();
        assert_eq!(shares.lines().map(|line| line.rsplit('\t').next()).collect::<Vec<_>>(), [Some("2"); 3]);
    })
    .await;
    assert!(client.count("q0").await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_go_where_the_operator_puts_them() {
    let [first, second, _third] = cluster();
    let client = first.client().await;
    client.declare_quorum("q").await;
    client.declare("classic").await;
    unnoticed(&second, &["q"], || {
        for (command, expected) in [
            (&["delete_member", "q", "node1"][..], &["node2", "node3"][..]),
            (&["shrink", "node2"], &["node3"]),
            (&["add_member", "q", "node1"], &["node1", "node3"]),
            (&["grow", "node2", "even"], &["node1", "node2", "node3"]),
            (&["shrink", "node3"], &["node1", "node2"]),
            (&["delete_member", "q", "node2"], &["node1"]),
        ] {
            first.ctl(command).success();
            wait_until(&format!("{command:?}"), || members(&first, "q") == expected);
        }
    })
    .await;
    first.ctl(&["delete_member", "q", "node1"]).fails_with("last replica");
    first.ctl(&["add_member", "classic", "node2"]).fails_with("policy");
    first.ctl(&["add_member", "q", "node9"]).fails_with("not a member");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_stays_away_is_replaced_by_a_spare() {
    let home = Home::new();
    let mut nodes = [1, 2, 3, 4].map(|number| {
        let mut node = Node::new(&home, &format!("node{number}"));
        node.spawn(&mut node.command_with("replica_replacement_delay = 1\n"));
        node.wait_until_serving();
        node
    });
    nodes[1..].iter().for_each(|node| node.join(&nodes[0]));
    let tolerated = |node: &Node| node.http("GET", "/api/cluster-status", None).1["failures_tolerated"].clone();
    wait_until("four nodes", || tolerated(&nodes[1]) == json!(1));
    let client = nodes[0].client().await;
    client.declare_quorum("q").await;
    client.publish("q", 0..1000, 100).await;

    nodes[0].kill();
    wait_until("the spare", || members(&nodes[1], "q") == ["node2", "node3", "node4"]);
    assert!(nodes[1].ctl(&["cluster_status"]).success().contains("no further failure"));
    nodes[1].client().await.expect("q", 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_voter_of_a_queue_goes_on_once_the_others_are_forgotten() {
    let mut nodes: [Node; 5] = cluster();
    let policy = r#"{"ha-mode":"nodes","ha-params":["node1","node2","node3"]}"#;
    nodes[0].ctl(&["set_policy", "ha", "^ha", policy]).success();
    let client = nodes[0].client().await;
    client.declare("local").await;
    client.declare("ha.orders").await;
    client.publish("ha.orders", 0..1000, 100).await;
    wait_until("every copy", || {
        let (_, queue) = nodes[4].http("GET", "/api/queues/%2f/ha.orders", None);
        queue["replica_lag"].as_object().is_some_and(|lag| lag.len() == 2 && lag.values().all(|behind| behind == 0))
    });
    nodes[4].ctl(&["forget_cluster_node", "node1"]).fails_with("the node is running");

    nodes[..2].iter_mut().for_each(Node::kill);
    wait_until("the loss to show", || nodes[4].http("GET", "/api/cluster-status", None).1["failures_tolerated"] == 0);
    assert!(nodes[4].ctl(&["forget_cluster_node", "node1"]).stderr.contains("deleted queue 'local'"));
    nodes[4].ctl(&["forget_cluster_node", "node2"]).success();
    nodes[3].client().await.publish("ha.orders", 1000..1100, 100).await;

    nodes[2].kill();
    nodes[2].up();
    wait_until("its one replica", || members(&nodes[3], "ha.orders") == ["node3"]);
    nodes[4].client().await.expect("ha.orders", 0..1100).await;
}
