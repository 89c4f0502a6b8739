//! A majority that is lost for good, and a cluster brought back from one node's backup.

use crate::support::{Finished, Node, cluster, wait_until};

fn wait_for_every_copy(node: &Node, queue: &str, followers: usize) {
    wait_until("every copy", || {
        let (_, queue) = node.http("GET", &format!("/api/queues/%2f/{queue}"), None);
        queue["replica_lag"]
            .as_object()
            .is_some_and(|lag| lag.len() == followers && lag.values().all(|behind| behind == 0))
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn one_of_three_goes_on_after_it_has_said_what_may_be_lost() {
    let [mut first, mut second, mut third] = cluster();
    let client = first.client().await;
    client.declare_quorum("orders").await;
    client.declare("local").await;
    client.publish("orders", 0..500, 100).await;
    client.publish("local", 0..5, 100).await;
    wait_for_every_copy(&third, "orders", 2);
    third.ctl(&["recover_cluster", "--yes"]).fails_with("has its majority");
    first.kill();
    second.kill();
    wait_until("the loss to show", || third.http("GET", "/api/cluster-status", None).1["has_majority"] == false);

    let Finished { code, stdout, stderr } = third.ctl(&["recover_cluster"]);
    assert!(code == Some(64) && stderr.contains("nothing was changed"), "{stderr}");
    assert!(
        stdout.contains("all their messages:\n  queue 'local'") && stdout.contains("again:\n  queue 'orders'"),
        "{stdout}"
    );
    third.ctl(&["recover_cluster", "--yes"]).success();
    third.client().await.publish("orders", 500..600, 100).await;
    third.kill();
    third.up();
    third.wait_for_cluster(1);

    for old in [&mut first, &mut second] {
        old.spawn(&mut old.command());
    }
    for old in [&first, &second] {
        wait_until("the dismissal", || old.log().contains("has been removed") && !old.is_serving());
        old.ctl(&["reset"]).success();
        old.join(&third);
    }
    third.wait_for_members("orders", 3);
    third.kill();
    first.client().await.expect("orders", 0..600).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_followers_backup_brings_back_a_cluster() {
    let ([first, second, _third], [new, spare]) = (cluster(), ["node1", "node2"].map(Node::apart));
    first.set_ha_policy();
    let client = first.client().await;
    client.declare("ha.orders").await;
    client.declare("local").await;
    client.publish("ha.orders", 0..500, 100).await;
    wait_for_every_copy(&second, "ha.orders", 2);
    let file = second.home.path().join("backup.tar").to_str().unwrap().to_owned();
    assert!(second.ctl(&["backup", &file]).stderr.contains("stored on other nodes only (1)"));
    second.ctl(&["restore", "--force", &file]).fails_with("reset it first");

    let [new, spare] = [new, spare].map(|mut node| {
        node.up();
        node
    });
    new.ctl(&["restore", &file]).success();
    spare.join_at(&format!("node1@127.0.0.1:{}", new.cluster_port()));
    spare.wait_for_members("ha.orders", 2);
    assert_eq!(spare.client().await.count("local").await.unwrap(), 0);
    spare.client().await.expect("ha.orders", 0..500).await;
    first.wait_for_cluster(3);
}
