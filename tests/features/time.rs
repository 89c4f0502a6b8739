//! Expiry, delays and retries.

use std::time::{Duration, Instant};

use lapin::options::{BasicNackOptions, ExchangeDeclareOptions};
use lapin::types::AMQPValue;
use lapin::{BasicProperties, ExchangeKind};

use crate::case::{BODY, Case, KINDS, Kind, header, number, reject, table, text};
use crate::support::client::next_delivery;
use crate::support::wait_until;

fn expiring(millis: &str) -> BasicProperties {
    BasicProperties::default().with_expiration(millis.into())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_expires_behind_one_that_lives_longer() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[("x-message-ttl", 3_600_000.into())]).await;
        let (mut graveyard, began) = (case.graveyard().await, Instant::now());
        assert!(case.send(0, Default::default()).await);
        assert!(case.send(1, expiring("1500")).await && case.send(2, expiring("50")).await);
        graveyard.expect(2, "expired").await;
        case.disturb().await;
        graveyard.expect(1, "expired").await;
        assert!(began.elapsed() >= Duration::from_millis(1490));
        assert_eq!(case.drain().await, [0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_is_out_expires_only_when_it_comes_back() {
    for kind in KINDS {
        let case = Case::new(kind, &[("x-message-ttl", 0.into())]).await;
        let (mut graveyard, mut consumer) = (case.graveyard().await, case.client.consume(case.queue).await);
        assert!(case.send(0, Default::default()).await);
        let delivery = next_delivery(&mut consumer).await;
        case.wait_for("/messages_unacknowledged", 1);
        reject(&delivery, true).await;
        graveyard.expect(0, "expired").await;
        case.wait_for("/messages_dropped/expired", 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn delayed_messages_are_counted_and_come_in_the_order_of_their_times() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[]).await;
        let (channel, options) = (&case.client.channel, ExchangeDeclareOptions { durable: true, ..Default::default() });
        let (delayed, arguments) =
            (ExchangeKind::Custom("x-delayed-message".into()), table(&[("x-delayed-type", text("fanout"))]));
        channel.exchange_declare("later".into(), delayed, options, arguments).await.unwrap();
        channel
            .queue_bind(case.queue.into(), "later".into(), "".into(), Default::default(), Default::default())
            .await
            .unwrap();
        let began = Instant::now();
        for (number, delay) in [(0, 3_600_000), (1, 2000), (2, 1000)] {
            let properties = BasicProperties::default().with_headers(table(&[("x-delay", AMQPValue::LongInt(delay))]));
            assert!(case.send_to("later", number, BODY, properties).await);
        }
        case.disturb().await;
        let mut consumer = case.client.consume(case.queue).await;
        for (expected, not_before) in [(2, 990), (1, 1990)] {
            assert_eq!(number(&next_delivery(&mut consumer).await), expected);
            assert!(began.elapsed() >= Duration::from_millis(not_before));
        }
        case.wait_for("/messages_delayed", 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_message_is_retried_later_each_time_and_a_returned_one_at_once() {
    for kind in KINDS {
        let retry = [
            ("x-delayed-retry-type", text("failed")),
            ("x-delayed-retry-min", 100.into()),
            ("x-delayed-retry-max", 250.into()),
        ];
        let case = Case::new(kind, &retry).await;
        let mut consumer = case.client.consume(case.queue).await;
        assert!(case.send(0, Default::default()).await);
        let mut delivery = next_delivery(&mut consumer).await;
        for (count, not_before) in [(1, 100), (2, 200), (3, 250)] {
            let began = Instant::now();
            reject(&delivery, true).await;
            delivery = next_delivery(&mut consumer).await;
            assert!(began.elapsed() >= Duration::from_millis(not_before - 2));
            assert_eq!(header(&delivery, "x-delivery-count"), Some(AMQPValue::LongLongInt(count)));
        }
        case.client.channel.basic_cancel(consumer.tag(), Default::default()).await.unwrap();
        delivery.nack(BasicNackOptions { requeue: true, multiple: false }).await.unwrap();
        assert!(case.get().await.is_some());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_expires_while_it_waits_for_a_retry() {
    let retry = [("x-delayed-retry-type", text("all")), ("x-delayed-retry-min", 3_600_000.into())];
    for kind in KINDS {
        let case = Case::new(kind, &retry).await;
        let mut consumer = case.client.consume(case.queue).await;
        assert!(case.send(0, expiring("200")).await);
        reject(&next_delivery(&mut consumer).await, true).await;
        case.graveyard().await.expect(0, "expired").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_time_of_an_expires_policy_starts_with_the_policy() {
    let case = Case::new(Kind::Local, &[]).await;
    // Lets more than the policy's time pass since the queue was last used.
    assert!(case.send(0, expiring("1000")).await);
    case.wait_for("/messages_dropped/expired", 1);
    let began = Instant::now();
    case.nodes[0].ctl(&["set_policy", "brief", "^jobs$", r#"{"expires":900}"#]).success();
    wait_until("the queue to go", || case.status()["error"].is_string());
    assert!(began.elapsed() >= Duration::from_millis(890));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unused_queue_expires() {
    for kind in KINDS {
        let case = Case::new(kind, &[("x-expires", 1500.into())]).await;
        let consumer = case.client.consume(case.queue).await;
        let began = Instant::now();
        case.client.channel.basic_cancel(consumer.tag(), Default::default()).await.unwrap();
        // Watching it over HTTP is no use of it.
        wait_until("the queue to go", || case.status()["error"].is_string());
        assert!(began.elapsed() >= Duration::from_millis(1490));
    }
}
