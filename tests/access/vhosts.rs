//! Default queue types and limits.

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_default_queue_type_applies_to_new_queues_that_can_have_it() {
    let node = Node::start();
    add_user(&node, "app", "%2f", [".*"; 3]);
    let connection = connect(&node, "app", "%2f").await.unwrap();
    declare(&connection, "earlier", &[]).await.unwrap();
    put(&node, "vhosts/%2f", json!({ "default_queue_type": "quorum" }));
    for queue in ["earlier", "later", "later"] {
        declare(&connection, queue, &[]).await.unwrap();
    }
    declare(&connection, "named", &[("x-queue-type", "classic")]).await.unwrap();
    channel(&connection).await.queue_declare("transient".into(), Default::default(), table(&[])).await.unwrap();
    let kinds =
        ["earlier", "later", "named", "transient"].map(|it| get(&node, &format!("queues/%2f/{it}"))["type"].take());
    assert_eq!(kinds, ["classic", "quorum", "classic", "classic"]);
    assert_eq!(get(&node, "vhosts/%2f")["description"], "Default virtual host");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_vhost_limits_its_connections_and_queues() {
    let node = Node::start();
    add_user(&node, "app", "%2f", [".*"; 3]);
    node.ctl(&["set_vhost_limits", r#"{"max-connections":1,"max-queues":1}"#]).success();
    let connection = connect(&node, "app", "%2f").await.unwrap();
    assert_refused(connect(&node, "app", "%2f").await, "connection limit (1) is reached");
    for _ in 0..2 {
        declare(&connection, "first", &[]).await.unwrap();
    }
    assert_refused(declare(&connection, "second", &[]).await, "queue limit in vhost '/' (1) is reached");
    delete(&node, "queues/%2f/first");
    declare(&connection, "second", &[]).await.unwrap();

    node.ctl(&["set_vhost_limits", r#"{"max-connections":-1}"#]).success();
    assert_eq!(get(&node, "vhost-limits"), json!([{ "vhost": "/", "value": { "max-connections": -1 } }]));
    declare(&connect(&node, "app", "%2f").await.unwrap(), "third", &[]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_is_limited_in_connections_and_in_channels_over_all_of_them() {
    let node = Node::start();
    add_user(&node, "app", "%2f", [".*"; 3]);
    node.ctl(&["set_user_limits", "app", r#"{"max-connections":2,"max-channels":1}"#]).success();
    let (first, second) = (connect(&node, "app", "%2f").await.unwrap(), connect(&node, "app", "%2f").await.unwrap());
    assert_refused(connect(&node, "app", "%2f").await, "user connection limit (2) is reached");
    let _held = first.create_channel().await.unwrap();
    assert_refused(second.create_channel().await, "maximum allowed user limit of (1)");
    node.client().await.declare("others-are-free").await;

    node.ctl(&["clear_user_limits", "app", "max-channels"]).success();
    first.create_channel().await.unwrap();
    assert_eq!(get(&node, "users/app")["limits"], json!({ "max-connections": 2 }));
}

#[test]
fn a_protected_vhost_cannot_be_deleted() {
    let (first, second) = (Node::start(), Node::start());
    put(&first, "vhosts/shop", json!({}));
    assert_eq!(first.http("POST", "/api/vhosts/shop/deletion/protection", None).0, 204);
    assert_eq!(first.http("POST", "/api/vhosts/absent/deletion/protection", None).0, 404);
    put(&first, "vhosts/shop", json!({ "description": "changed" }));
    assert_eq!(second.http("POST", "/api/definitions", Some(&get(&first, "definitions"))).0, 204);
    for node in [first, second] {
        assert_eq!(node.http("DELETE", "/api/vhosts/shop", None).0, 412);
        delete(&node, "vhosts/shop/deletion/protection");
        delete(&node, "vhosts/shop");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_vhost_and_exchange_counts_its_own_messages() {
    let node = Node::start();
    put(&node, "vhosts/idle", json!({}));
    let client = node.client().await;
    client.declare("jobs").await;
    client.publish("jobs", 0..3, 16).await;
    let counts = "vhosts?columns=name,messages,message_stats.publish&sort=messages";
    let expected =
        json!([{ "name": "idle", "messages": 0 }, { "name": "/", "messages": 3, "message_stats": { "publish": 3 } }]);
    wait_until("the counts", || get(&node, counts) == expected);
    assert_eq!(get(&node, "exchanges/%2f/amq.default")["message_stats"]["publish_in"], 3);
}
