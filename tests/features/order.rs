//! Priorities, and which consumer gets a message.

use lapin::BasicProperties;
use lapin::options::BasicConsumeOptions;

use crate::case::{Case, KINDS, Kind, number, table};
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

#[tokio::test(flavor = "multi_thread")]
async fn a_consumer_keeps_its_priority() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[]).await;
        let (other, _low) = (case.nodes[2].client().await, case.client.consume(case.queue).await);
        let (queue, arguments) = (case.queue.into(), table(&[("x-priority", 5.into())]));
        let mut high = other.channel.basic_consume(queue, "".into(), Default::default(), arguments).await.unwrap();
        for expected in 0..6 {
            if expected == 3 && case.kind != Kind::Local {
                case.disturb().await;
            }
            assert!(case.send(expected, Default::default()).await);
            assert_eq!(number(&next_delivery(&mut high).await), expected);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exclusive_consumer_keeps_out_those_of_other_nodes() {
    for kind in KINDS {
        let mut case = Case::new(kind, &[]).await;
        let (queue, exclusive) = (case.queue, BasicConsumeOptions { exclusive: true, ..Default::default() });
        let _only = case.client.channel.basic_consume(queue.into(), "".into(), exclusive, table(&[])).await.unwrap();
        if case.kind != Kind::Local {
            case.disturb().await;
        }
        let other = case.nodes[2].client().await;
        let refused = other.channel.basic_consume(queue.into(), "".into(), Default::default(), table(&[])).await;
        assert!(refused.unwrap_err().to_string().contains("in exclusive use"));
    }
}
