//! What permissions and topic permissions allow over AMQP.

use lapin::{BasicProperties, ExchangeKind};

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn dead_letter_and_alternate_exchanges_need_the_rights_to_move_messages() {
    let node = Node::start();
    add_user(&node, "app", "%2f", [".*", "^open$", "^own"]);
    let connection = connect(&node, "app", "%2f").await.unwrap();
    let with_dlx = async |queue, exchange| declare(&connection, queue, &[("x-dead-letter-exchange", exchange)]).await;
    assert_refused(with_dlx("other", "open").await, "read access to queue 'other' in vhost '/' refused for user 'app'");
    assert_refused(with_dlx("own", "closed").await, "write access to exchange 'closed'");
    assert_refused(with_dlx("own", "").await, "write access to exchange 'amq.default'");
    with_dlx("own", "open").await.unwrap();

    let with_alternate = async |name: &str, alternate| {
        let (channel, arguments) = (channel(&connection).await, table(&[("alternate-exchange", alternate)]));
        channel.exchange_declare(name.into(), ExchangeKind::Direct, Default::default(), arguments).await
    };
    assert_refused(with_alternate("other", "open").await, "read access to exchange 'other'");
    assert_refused(with_alternate("own", "closed").await, "write access to exchange 'closed'");
    with_alternate("own", "open").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn deleting_needs_the_right_to_configure_and_looking_needs_none() {
    let node = Node::start();
    node.client().await.declare("jobs").await;
    add_user(&node, "app", "%2f", ["", ".*", ".*"]);
    let connection = connect(&node, "app", "%2f").await.unwrap();
    let deleted = channel(&connection).await.queue_delete("jobs".into(), Default::default()).await;
    assert_refused(deleted, "configure access to queue 'jobs'");
    let deleted = channel(&connection).await.exchange_delete("events".into(), Default::default()).await;
    assert_refused(deleted, "configure access to exchange 'events'");
    assert_refused(declare(&connection, "", &[]).await, "configure access to queue 'amq.gen-");

    permit(&node, "app", "%2f", ["", "", ""]);
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    channel(&connection).await.queue_declare("jobs".into(), passive, table(&[])).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_right_to_publish_is_not_remembered_past_its_change() {
    let node = Node::start();
    add_user(&node, "app", "%2f", ["", "direct", ""]);
    let connection = connect(&node, "app", "%2f").await.unwrap();
    publish(&connection, "amq.direct", "").await.unwrap();
    assert_refused(publish(&connection, "amq.fanout", "").await, "write access to exchange 'amq.fanout'");
    permit(&node, "app", "%2f", ["", "fanout", ""]);
    assert_refused(publish(&connection, "amq.direct", "").await, "write access to exchange 'amq.direct'");
    publish(&connection, "amq.fanout", "").await.unwrap();

    delete(&node, "permissions/%2f/app");
    assert_refused(publish(&connection, "amq.fanout", "").await, "write access");
    assert_refused(connect(&node, "app", "%2f").await, "access to vhost '/' refused for user 'app'");
}

#[tokio::test(flavor = "multi_thread")]
async fn topic_permissions_restrict_keys_and_take_names_literally() {
    let node = Node::start();
    put(&node, "vhosts/shop", json!({}));
    add_user(&node, "a.b", "shop", [".*"; 3]);
    let connection = connect(&node, "a.b", "shop").await.unwrap();
    declare(&connection, "q", &[]).await.unwrap();
    publish(&connection, "amq.topic", "any").await.unwrap();
    for exchange in ["amq.topic", "amq.direct"] {
        let body = json!({ "exchange": exchange, "write": "^{vhost}-{username}$", "read": r"^{username}\." });
        put(&node, "topic-permissions/shop/a.b", body);
    }

    publish(&connection, "amq.topic", "shop-a.b").await.unwrap();
    publish(&connection, "amq.direct", "any").await.unwrap();
    let refusal = "write access to topic 'shop-axb' in exchange 'amq.topic' in vhost 'shop' refused for user 'a.b'";
    assert_refused(publish(&connection, "amq.topic", "shop-axb").await, refusal);
    let bind = async |key: &str| {
        let channel = channel(&connection).await;
        channel.queue_bind("q".into(), "amq.topic".into(), key.into(), Default::default(), table(&[])).await
    };
    bind("a.b.#").await.unwrap();
    assert_refused(bind("#").await, "read access to topic '#'");

    delete(&node, "topic-permissions/shop/a.b/amq.topic");
    bind("#").await.unwrap();
    assert_eq!(get(&node, "topic-permissions/shop/a.b")[0]["exchange"], "amq.direct");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_impersonator_tag_counts_as_it_is_now() {
    let node = Node::start();
    add_user(&node, "app", "%2f", [".*"; 3]);
    let connection = connect(&node, "app", "%2f").await.unwrap();
    let impersonate = async || {
        let (channel, properties) = (channel(&connection).await, BasicProperties::default().with_user_id("x".into()));
        channel.basic_publish("".into(), "".into(), Default::default(), b"", properties).await?.await
    };
    put(&node, "users/app", json!({ "password": PASSWORD, "tags": "impersonator" }));
    impersonate().await.unwrap();
    put(&node, "users/app", json!({ "password": PASSWORD, "tags": [] }));
    assert_refused(impersonate().await, "user_id property set to 'x'");
}
