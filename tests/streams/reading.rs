//! Declaring and reading streams over AMQP.

use lapin::options::{BasicQosOptions, QueueDeclareOptions, QueueDeleteOptions};
use lapin::types::{AMQPValue, FieldArray};

use crate::records::{header, number, offset, offsets, table, take, text};
use crate::support::client::{Received, assert_numbers, body, next_delivery};
use crate::support::{Node, cluster};

#[track_caller]
fn assert_refused<T>(result: lapin::Result<T>, reason: &str) {
    let error = result.err().expect(reason).to_string();
    assert!(error.contains(reason), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_stream_cannot_do_is_refused_with_the_reason() {
    let node = Node::start();
    node.client().await.stream("s", &[]).await;
    for (name, value, reason) in [
        ("x-max-age", text("5d"), "such as 7D"),
        ("x-max-age", number(5), "such as 7D"),
        ("x-message-ttl", number(5), "of queue type stream"),
        ("x-stream-compression", text("brotli"), "one of none, gzip, lz4, snappy, zstd"),
        ("x-stream-min-dirty-ratio", AMQPValue::Double(1.5), "from 0 to 1"),
        ("x-stream-max-segment-size-bytes", number(3_000_000_001), "max_value_exceeded"),
        ("x-stream-cleanup-policy", text("compact"), "inequivalent arg"),
    ] {
        assert_refused(node.client().await.try_stream("s", &[(name, value)]).await, reason);
    }
    let transient = node
        .client()
        .await
        .declare_with("t", QueueDeclareOptions::default(), table(&[("x-queue-type", text("stream"))]))
        .await;
    assert_refused(transient, "non-durable");

    for (name, value, reason) in [
        ("x-stream-offset", text("3"), "expected first, last, next"),
        ("x-stream-offset", AMQPValue::Boolean(true), "expected first, last, next"),
        ("x-stream-filter", number(1), "an array of strings"),
        ("x-priority", number(1), "x-priority"),
        ("x-stream-group", text(""), "1 to 255 bytes"),
        ("x-stream-automatic-offset-tracking", AMQPValue::Boolean(true), "chosen by the client"),
    ] {
        assert_refused(node.client().await.try_reader("s", "", &[(name, value)]).await, reason);
    }
    let client = node.client().await;
    client.channel.basic_qos(5, BasicQosOptions { global: true }).await.unwrap();
    assert_refused(client.try_reader("s", "", &[]).await, "global QoS not supported");
    assert_refused(
        node.client().await.channel.basic_get("s".into(), Default::default()).await,
        "basic.get not supported",
    );
    assert_refused(
        node.client().await.channel.queue_purge("s".into(), Default::default()).await,
        "queue.purge not supported",
    );

    let client = node.client().await;
    client.publish("s", 0..3, 16).await;
    let options = QueueDeleteOptions { if_empty: true, ..Default::default() };
    assert_eq!(client.channel.queue_delete("s".into(), options).await.unwrap(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn filters_are_exact_and_headers_arrive_with_the_true_offset() {
    let node = Node::start();
    let client = node.client().await;
    client.stream("s", &[]).await;
    let nested = AMQPValue::FieldTable(table(&[("a", number(1))]));
    let record = |index: usize| {
        let mut headers = table(&[("x-stream-offset", number(-7)), ("nested", nested.clone())]);
        if let Some(colour) = ["red", "green", "blue"].get(index % 4) {
            headers.insert("x-stream-filter-value".into(), text(colour));
        }
        (headers, Vec::new())
    };
    client.append("s", (0..1000).map(record)).await;

    let both = AMQPValue::FieldArray(FieldArray::from(vec![text("red"), text("blue")]));
    for (filter, match_unfiltered, kept) in [(text("green"), false, &[1][..]), (both, true, &[0, 2, 3])] {
        let arguments = [
            ("x-stream-offset", number(-1)),
            ("x-stream-filter", filter),
            ("x-stream-match-unfiltered", AMQPValue::Boolean(match_unfiltered)),
        ];
        let records = take(&mut client.try_reader("s", "", &arguments).await.unwrap(), 250 * kept.len()).await;
        assert!(records.iter().map(offset).eq((0..1000).filter(|offset| kept.contains(&(offset % 4)))));
        assert!(records.iter().all(|record| header(record, "nested") == Some(&nested) && !record.redelivered));
    }

    let mut ahead = client.reader("s", number(1002)).await;
    client.append("s", (0..4).map(record)).await;
    assert_eq!(offsets(&mut ahead, 2).await, [1002, 1003]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_codec_gives_back_the_same_bytes_and_can_be_changed() {
    let mut node = Node::start();
    let (client, codecs) = (node.client().await, ["gzip", "lz4", "snappy", "zstd"]);
    for codec in codecs {
        client.stream(codec, &[("x-stream-compression", text(codec))]).await;
        client.publish(codec, 0..300, 20_000).await;
    }
    let is_small = |stream: &serde_json::Value| stream["stored_bytes"].as_u64() < Some(1_000_000);
    codecs.into_iter().for_each(|codec| drop(node.wait_for_stream(codec, "compression", is_small)));
    node.ctl(&["set_policy", "plain", "", r#"{"stream-compression":"none"}"#, "--apply-to", "streams"]).success();
    client.publish("zstd", 300..600, 20_000).await;
    assert!(!is_small(&node.wait_for_stream("zstd", "the records", |stream| stream["records"] == 600)));

    node.kill();
    node.up();
    let client = node.client().await;
    for (codec, count) in codecs.into_iter().zip([300, 300, 300, 600]) {
        let records = take(&mut client.reader(codec, number(7)).await, count - 7).await;
        assert_numbers(records.iter().map(|record| Received::from(record).number), 7..count as u64);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_go_on_through_a_failover_and_on_a_node_without_a_replica() {
    let mut nodes = cluster::<3>();
    let first = nodes[0].client().await;
    first.stream("all", &[]).await;
    first.stream("one", &[("x-initial-cluster-size", number(1))]).await;
    first.publish("one", 0..500, 100).await;
    let client = nodes[2].client().await;
    assert!(offsets(&mut client.reader("one", text("first")).await, 500).await.into_iter().eq(0..500));

    let leader = nodes[2].wait_for_members("all", 3);
    let client = nodes[(leader + 1) % 3].client().await;
    let mut reader = client.reader("all", text("next")).await;
    for number in 0..20 {
        if number == 10 {
            nodes[leader].kill();
        }
        client.publish("all", number..number + 1, 100).await;
        let record = next_delivery(&mut reader).await;
        assert_eq!((offset(&record), record.data), (number as i64, body(number, 100)));
    }
}
