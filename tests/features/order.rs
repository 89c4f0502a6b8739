//! Priorities and the single active consumer.

use lapin::BasicProperties;

use crate::case::{Case, KINDS, Kind, number};
use crate::support::client::next_delivery;

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_comes_by_priority_and_then_by_age() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[("x-max-priority", 3.into())]).await;
        let priority = |number: u64| (number * 7 % 5) as u8;
        // Enough to go to segments.
        for number in 0..120 {
            assert!(case.send_to("", number, 60_000, BasicProperties::default().with_priority(priority(number))).await);
        }
        case.disturb().await;
        let mut expected: Vec<u64> = (0..120).collect();
        expected.sort_by_key(|&number| 3 - priority(number).min(3));
        assert_eq!(case.drain().await, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_single_active_consumer_stays_active_until_it_leaves() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[("x-single-active-consumer", true.into())]).await;
        let first = case.nodes[2].client().await;
        let (mut active, mut standby) = (first.consume(case.queue).await, case.client.consume(case.queue).await);
        for expected in 0..6 {
            // A local queue's consumers are cancelled when its node goes.
            if expected == 3 && case.kind != Kind::Local {
                case.disturb().await;
            }
            assert!(case.send(expected, Default::default()).await);
            assert_eq!(number(&next_delivery(&mut active).await), expected);
        }
        first.channel.close(200, "".into()).await.unwrap();
        for expected in 0..6 {
            let delivery = next_delivery(&mut standby).await;
            assert_eq!((number(&delivery), delivery.redelivered), (expected, true));
        }
    }
}
