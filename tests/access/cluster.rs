//! Changes made through one node hold on the others, and after restarts.

use crate::support::cluster;
use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn deleting_a_user_or_a_vhost_closes_connections_on_every_node() {
    let [first, second] = cluster();
    put(&first, "vhosts/shop", json!({}));
    add_user(&first, "tenant", "shop", [".*"; 3]);
    add_user(&first, "leaver", "%2f", [".*"; 3]);
    let tenant = connect(&second, "tenant", "shop").await.unwrap();
    let leaver = connect(&second, "leaver", "%2f").await.unwrap();
    declare(&tenant, "local", &[]).await.unwrap();
    declare(&tenant, "replicated", &[("x-queue-type", "quorum")]).await.unwrap();

    delete(&first, "users/leaver");
    wait_until_closed(&leaver);
    publish(&tenant, "", "replicated").await.unwrap();
    put(&first, "users/leaver", json!({ "password": PASSWORD, "tags": "" }));
    assert_eq!(get(&second, "users/leaver/permissions"), json!([]));

    delete(&first, "vhosts/shop");
    wait_until_closed(&tenant);
    put(&first, "vhosts/shop", json!({}));
    assert_eq!([get(&second, "queues"), get(&second, "users/tenant/permissions")], [json!([]), json!([])]);
}

#[tokio::test(flavor = "multi_thread")]
async fn all_is_kept_by_a_node_that_joins_later_and_across_a_crash() {
    let mut first = Node::start_in(&support::Home::new(), "node1");
    assert_eq!(first.http("POST", "/api/definitions", Some(&definitions::document())).0, 204);
    let before = get(&first, "definitions");
    let mut second = Node::start_in(&first.home, "node2");
    second.join(&first);
    for node in [&mut first, &mut second] {
        node.kill();
    }
    for node in [&mut first, &mut second] {
        node.spawn(&mut node.command());
    }
    for node in [&mut first, &mut second] {
        node.wait_until_serving();
        assert_eq!(get(node, "definitions"), before);
    }

    let connection = connect(&second, "app", "shop").await.unwrap();
    assert_refused(declare(&connection, "more", &[]).await, "configure access");
    assert_refused(publish(&connection, "events", "other").await, "write access to topic");
    for _ in 0..3 {
        publish(&connection, "events", "job.app").await.unwrap();
    }
    wait_until("the operator's length limit", || get(&second, "queues/shop/jobs")["messages"] == 2);
}
