//! Dead letters arrive at least once, and cycles end.

use lapin::BasicProperties;
use lapin::options::{BasicNackOptions, QueueDeclareOptions};
use lapin::types::AMQPValue;

use crate::case::{BODY, Case, DEAD, KINDS, Kind, header, number, reject, table, text};
use crate::support::client::next_delivery;

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_letter_waits_for_a_target_that_is_full() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[("x-dead-letter-routing-key", text("narrow"))]).await;
        let narrow = table(&[("x-max-length", 1.into()), ("x-overflow", text("reject-publish"))]);
        case.client.declare_with("narrow", QueueDeclareOptions::durable(), narrow).await.unwrap();
        case.client.publish("narrow", 9..10, BODY).await;
        assert!(case.send(0, Default::default()).await);
        reject(&case.get().await.unwrap(), false).await;
        case.wait_for("/messages_dropped/rejected", 1);
        case.disturb().await;
        assert!(case.get().await.is_none());

        let mut consumer = case.client.consume("narrow").await;
        assert_eq!(number(&next_delivery(&mut consumer).await), 9);
        let letter = next_delivery(&mut consumer).await;
        assert_eq!((number(&letter), header(&letter, "x-first-death-queue")), (0, Some(text(case.queue))));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn refused_letters_keep_their_order_and_one_that_can_never_fit_blocks_none() {
    for kind in KINDS {
        let case = Case::new(kind, &[("x-dead-letter-routing-key", text("narrow")), ("x-message-ttl", 0.into())]).await;
        let narrow = table(&[("x-max-length-bytes", 100.into()), ("x-overflow", text("reject-publish"))]);
        case.client.declare_with("narrow", QueueDeclareOptions::durable(), narrow).await.unwrap();
        for (number, size) in [(0, 60), (1, 101), (2, 60), (3, 20)] {
            assert!(case.send_to("", number, size, Default::default()).await);
        }
        case.wait_for("/messages_dropped/expired", 4);
        let mut consumer = case.client.consume("narrow").await;
        let mut arrived = Vec::new();
        while arrived.last() != Some(&3) {
            arrived.push(number(&next_delivery(&mut consumer).await));
        }
        // A consumer that is waiting takes a message of any size.
        arrived.retain(|&number| number != 1);
        assert_eq!(arrived, [0, 2, 3]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deletion_waits_for_the_dead_letters() {
    for kind in KINDS {
        let case = Case::new(kind, &[]).await;
        assert!(case.send(0, Default::default()).await);
        reject(&case.get().await.unwrap(), false).await;
        case.client.channel.queue_delete(case.queue.into(), Default::default()).await.unwrap();
        case.graveyard().await.expect(0, "rejected").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_dead_letters_of_an_exclusive_queue_outlive_its_connection() {
    let case = Case::new(Kind::Local, &[]).await;
    let (owner, options) =
        (case.nodes[0].client().await, QueueDeclareOptions { exclusive: true, ..Default::default() });
    let arguments = table(&[("x-dead-letter-exchange", text("")), ("x-dead-letter-routing-key", text(DEAD))]);
    owner.declare_with("own", options, arguments).await.unwrap();
    owner.publish("own", 0..100, 50_000).await;
    let mut last = None;
    for _ in 0..100 {
        last = owner.channel.basic_get("own".into(), Default::default()).await.unwrap();
    }
    last.unwrap().nack(BasicNackOptions { multiple: true, requeue: false }).await.unwrap();
    owner.connection.close(200, "".into()).await.unwrap();
    case.client.expect(DEAD, 0..100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_loop_passes_deduplication() {
    for kind in KINDS {
        let arguments = [("x-message-deduplication", true.into()), ("x-dead-letter-routing-key", text("wait"))];
        let case = Case::new(kind, &arguments).await;
        let back = [
            ("x-message-ttl", 1.into()),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(case.queue)),
        ];
        case.client.declare_with("wait", QueueDeclareOptions::durable(), table(&back)).await.unwrap();
        let keyed = BasicProperties::default().with_headers(table(&[("x-deduplication-header", text("a"))]));
        assert!(case.send(0, keyed).await);
        let mut consumer = case.client.consume(case.queue).await;
        reject(&next_delivery(&mut consumer).await, false).await;
        assert_eq!(number(&next_delivery(&mut consumer).await), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_target_it_is_counted_or_by_its_strategy_kept() {
    for kind in KINDS {
        let nowhere = ("x-dead-letter-routing-key", text("not yet"));
        let case = Case::new(kind, &[nowhere.clone(), ("x-message-ttl", 0.into())]).await;
        assert!(case.send(0, Default::default()).await);
        case.wait_for("/messages_dropped/dead_letter_unroutable", 1);

        let case =
            Case::new(kind, &[nowhere, ("x-message-ttl", 0.into()), ("x-dead-letter-strategy", text("at-least-once"))])
                .await;
        assert!(case.send(0, Default::default()).await);
        case.wait_for("/messages_dropped/expired", 1);
        case.client.declare("not yet").await;
        assert_eq!(number(&next_delivery(&mut case.client.consume("not yet").await).await), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cycle_without_a_rejection_ends() {
    for kind in KINDS {
        let case = Case::new(kind, &[("x-message-ttl", 1.into()), ("x-dead-letter-routing-key", text("back"))]).await;
        let back = [
            ("x-message-ttl", 1.into()),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(case.queue)),
        ];
        case.client.declare_with("back", QueueDeclareOptions::durable(), table(&back)).await.unwrap();
        case.client.publish("back", 0..1, BODY).await;
        case.wait_for("/messages_dropped/dead_letter_unroutable", 1);
        assert_eq!(case.status()["messages_dropped"]["expired"], 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_republished_history_is_no_cycle() {
    for kind in KINDS {
        let case = Case::new(kind, &[("x-message-ttl", 1.into())]).await;
        let death =
            AMQPValue::FieldTable(table(&[("queue", text(DEAD)), ("reason", text("expired")), ("count", 1.into())]));
        let headers = table(&[("x-death", AMQPValue::FieldArray(vec![death].into()))]);
        assert!(case.send(0, BasicProperties::default().with_headers(headers)).await);
        let letter = case.graveyard().await.expect(0, "expired").await;
        assert_eq!(header(&letter, "x-death").unwrap().as_array().unwrap().as_slice().len(), 2);
    }
}
