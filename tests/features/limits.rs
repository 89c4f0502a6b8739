//! Length limits, the delivery limit and deduplication.

use lapin::BasicProperties;
use lapin::types::AMQPValue;

use crate::case::{BODY, Case, KINDS, Kind, header, reject, table, text};
use crate::support::in_time;

#[tokio::test(flavor = "multi_thread")]
async fn a_limit_in_bytes_drops_just_enough_from_the_head() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[("x-max-length-bytes", 1000.into())]).await;
        let mut graveyard = case.graveyard().await;
        for (number, size) in [(0, 100), (1, 500), (2, 20), (3, 380)] {
            assert!(case.send_to("", number, size, Default::default()).await);
        }
        case.disturb().await;
        assert_eq!((&case.status()["messages_ready"], &case.status()["message_bytes"]), (&4.into(), &1000.into()));
        assert!(case.send_to("", 4, 101, Default::default()).await);
        graveyard.expect(0, "maxlen").await;
        graveyard.expect(1, "maxlen").await;
        assert_eq!(case.drain().await, [2, 3, 4]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_queue_nacks_exactly_what_it_does_not_take() {
    for (kind, overflow) in KINDS.into_iter().flat_map(|kind| [(kind, "reject-publish"), (kind, "reject-publish-dlx")])
    {
        let mut case = Case::new(kind, &[("x-max-length", 30.into()), ("x-overflow", text(overflow))]).await;
        let mut confirms = Vec::new();
        for number in 0..100 {
            confirms.push(case.client.send(case.queue, number, BODY).await.unwrap());
        }
        for (number, confirm) in confirms.into_iter().enumerate() {
            assert_eq!(in_time("a confirm", confirm).await.unwrap().is_ack(), number < 30, "message {number}");
        }
        case.disturb().await;
        assert!(!case.send(100, Default::default()).await);
        if overflow == "reject-publish-dlx" {
            let mut graveyard = case.graveyard().await;
            for number in 30..=100 {
                graveyard.expect(number, "maxlen").await;
            }
        }
        case.client.expect(case.queue, 0..30).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publish_that_matches_no_queue_is_counted() {
    let case = Case::new(Kind::Local, &[]).await;
    assert!(case.send_to("amq.direct", 0, BODY, Default::default()).await && case.send(1, Default::default()).await);
    let stats = &case.nodes[1].http("GET", "/api/overview", None).1["message_stats"];
    assert_eq!((&stats["drop_unroutable"], &stats["return_unroutable"]), (&1.into(), &0.into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_delivery_count_outlives_the_leader() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[("x-delivery-limit", 2.into())]).await;
        assert!(case.send(0, Default::default()).await);
        reject(&case.get().await.unwrap(), true).await;
        // The count is logged no later than the next publish.
        assert!(case.send(1, Default::default()).await);
        case.disturb().await;
        for count in [1, 2] {
            let delivery = case.get().await.unwrap();
            assert_eq!(header(&delivery, "x-delivery-count"), Some(AMQPValue::LongLongInt(count)));
            reject(&delivery, true).await;
        }
        case.graveyard().await.expect(0, "delivery_limit").await;
        assert_eq!(case.drain().await, [1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_duplicate_is_confirmed_and_dropped_within_the_window() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[("x-message-deduplication", true.into()), ("x-cache-size", 2.into())]).await;
        let keyed = |key| BasicProperties::default().with_headers(table(&[("x-deduplication-header", text(key))]));
        assert!(case.send(0, keyed("a")).await && case.send(1, keyed("a")).await && case.send(2, keyed("b")).await);
        case.wait_for("/messages_dropped/duplicate", 1);
        case.disturb().await;
        for (number, key) in [(3, "a"), (4, "b"), (5, "c"), (6, "a")] {
            assert!(case.send(number, keyed(key)).await);
        }
        assert!(case.send(7, Default::default()).await && case.send(8, Default::default()).await);
        assert_eq!(case.drain().await, [0, 2, 5, 6, 7, 8]);
    }
}
