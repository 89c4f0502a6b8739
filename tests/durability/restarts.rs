//! What survives a clean stop and `kill -9`, and what must not.

use std::net::TcpListener;

use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::{BasicProperties, ExchangeKind};

use crate::support::client::{Client, Received, assert_numbers, body, next_delivery};
use crate::support::load::{Publisher, Reader, assert_kills_lose_no_confirm, assert_sound};
use crate::support::{Node, in_time, wait_for};

const ENDINGS: [fn(&mut Node); 2] = [Node::terminate, Node::kill];

async fn declare_exchange(client: &Client, name: &str, options: ExchangeDeclareOptions) -> lapin::Result<()> {
    client.channel.exchange_declare(name.into(), ExchangeKind::Topic, options, Default::default()).await
}

async fn publish(client: &Client, exchange: &str, key: &str, number: u64, delivery_mode: u8) {
    let (body, properties) = (body(number, 16), BasicProperties::default().with_delivery_mode(delivery_mode));
    let sent = client.channel.basic_publish(exchange.into(), key.into(), Default::default(), &body, properties).await;
    assert!(in_time("a confirm", sent.unwrap()).await.unwrap().is_ack());
}

fn is_not_found<T>(outcome: lapin::Result<T>) -> bool {
    outcome.is_err_and(|error| error.to_string().contains("NOT_FOUND"))
}

#[tokio::test(flavor = "multi_thread")]
async fn durable_definitions_and_persistent_messages_survive() {
    for end in ENDINGS {
        let mut node = Node::start();
        let client = node.client().await;
        let channel = &client.channel;
        declare_exchange(&client, "events", ExchangeDeclareOptions { durable: true, ..Default::default() })
            .await
            .unwrap();
        for queue in ["classic", "deleted", "purged"] {
            client.declare(queue).await;
            client.publish(queue, 0..500, 300).await;
        }
        client.declare_quorum("quorum").await;
        client.publish("quorum", 0..3, 3 << 20).await;
        let bind =
            channel.queue_bind("classic".into(), "events".into(), "a.*".into(), Default::default(), Default::default());
        bind.await.unwrap();
        channel.queue_delete("deleted".into(), Default::default()).await.unwrap();
        channel.queue_purge("purged".into(), Default::default()).await.unwrap();
        node.set_ha_policy();
        end(&mut node);
        node.up();

        let client = node.client().await;
        publish(&client, "events", "a.b", 500, 2).await;
        client.expect("classic", 0..501).await;
        client.expect("quorum", 0..3).await;
        assert_eq!(client.count("purged").await.unwrap(), 0);
        assert!(is_not_found(client.count("deleted").await));
        assert!(node.ctl(&["list_policies"]).success().contains("ha-all"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn transient_things_do_not_survive() {
    for end in ENDINGS {
        let mut node = Node::start();
        let client = node.client().await;
        declare_exchange(&client, "passing", Default::default()).await.unwrap();
        let exclusive = QueueDeclareOptions { exclusive: true, ..QueueDeclareOptions::durable() };
        for (queue, options) in [("transient", Default::default()), ("exclusive", exclusive)] {
            client.declare_with(queue, options, Default::default()).await.unwrap();
            client.publish(queue, 0..10, 16).await;
        }
        client.declare("mixed").await;
        for number in 0..20 {
            publish(&client, "", "mixed", 99, 1).await;
            publish(&client, "", "mixed", number, 2).await;
        }
        end(&mut node);
        node.up();

        node.client().await.expect("mixed", 0..20).await;
        for queue in ["transient", "exclusive"] {
            assert!(is_not_found(node.client().await.count(queue).await), "{queue}");
        }
        let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
        assert!(is_not_found(declare_exchange(&node.client().await, "passing", passive).await));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_confirmed_message_survives_kill_after_kill() {
    assert_kills_lose_no_confirm(&mut Node::start(), &[16, 20_000, 700], || {}).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_while_consuming_loses_nothing_and_flags_what_comes_again() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("classic").await;
    client.declare_quorum("quorum").await;
    for queue in ["classic", "quorum"] {
        let reader = Reader::start(&node, queue).await;
        let mut publisher = Publisher::start(&node, queue, 0, 200).await;
        publisher.advance(2000).await;
        node.kill();
        let (confirmed, mut received) = (publisher.cut_off().await, reader.cut_off().await);
        node.up();
        received.extend(node.client().await.drain(queue).await);
        assert!(assert_sound(&received) >= confirmed, "{queue} lost confirmed messages");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_clean_stop_just_the_unacknowledged_are_redelivered() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("work").await;
    client.publish("work", 0..10, 16).await;
    for number in 0..5 {
        let message = client.channel.basic_get("work".into(), Default::default()).await.unwrap().unwrap();
        if number < 3 {
            message.ack(Default::default()).await.unwrap();
        }
    }
    assert_eq!(client.count("work").await.unwrap(), 5);
    node.terminate();
    node.up();

    let expected: Vec<_> = (3..10).map(|number| Received { number, redelivered: number < 5 }).collect();
    assert_eq!(node.client().await.drain("work").await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_unacknowledged_message_outlasts_all_that_flowed_past_it() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("work").await;
    client.publish("work", 0..1, 16).await;
    let mut consumer = client.consume("work").await;
    next_delivery(&mut consumer).await;
    for number in 1..400 {
        client.publish("work", number..number + 1, 200_000).await;
        next_delivery(&mut consumer).await.ack(Default::default()).await.unwrap();
    }
    // Its confirm says that the acks before it are on disk too.
    client.publish("work", 1..2, 16).await;
    node.kill();
    node.up();

    let received = node.client().await.drain("work").await;
    assert_numbers(received.iter().map(|message| message.number), 0..2);
    assert!(received[0].redelivered);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_alone_does_not_trigger_auto_delete() {
    for end in ENDINGS {
        let mut node = Node::start();
        let client = node.client().await;
        let options = QueueDeclareOptions { auto_delete: true, ..QueueDeclareOptions::durable() };
        client.declare_with("jobs", options, Default::default()).await.unwrap();
        client.publish("jobs", 0..10, 16).await;
        let mut consumer = client.consume("jobs").await;
        next_delivery(&mut consumer).await;
        end(&mut node);
        node.up();
        assert_eq!(node.client().await.count("jobs").await.unwrap(), 10);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revive_that_finds_its_port_taken_loses_nothing() {
    let node = Node::start();
    let client = node.client().await;
    client.declare("q").await;
    client.publish("q", 0..5, 16).await;
    node.ctl(&["drain"]).success();
    let squatter = wait_for("the port", || TcpListener::bind(node.amqp_address()).ok());
    node.ctl(&["revive"]).success();
    node.wait_for_log("stopped serving");
    drop(squatter);
    node.ctl(&["start_app"]).success();
    node.client().await.expect("q", 0..5).await;
}
