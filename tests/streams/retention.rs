//! Dropping old segments by size and age.

use crate::records::{number, offsets, text};
use crate::support::{Node, wait_until};

#[tokio::test(flavor = "multi_thread")]
async fn a_policy_bounds_the_size_and_frees_the_files() {
    let node = Node::start();
    let client = node.client().await;
    client
        .stream("s", &[("x-max-length-bytes", number(1 << 40)), ("x-stream-max-segment-size-bytes", number(500_000))])
        .await;
    client.publish("s", 0..400, 100_000).await;
    assert_eq!(client.count("s").await.unwrap(), 400);
    node.ctl(&["set_policy", "small", "^s$", r#"{"max-length-bytes":2000000}"#, "--apply-to", "queues"]).success();

    let stream = node.wait_for_stream("s", "retention", |stream| stream["first_offset"] != 0);
    let first = stream["first_offset"].as_i64().unwrap();
    assert!((372..=381).contains(&first), "{stream}");
    assert!(offsets(&mut client.reader("s", number(3)).await, 400 - first as usize).await.into_iter().eq(first..400));
    wait_until("the files to go", || {
        let files = std::fs::read_dir(node.data_dir()).unwrap().flatten();
        files.filter(|file| file.file_name().to_string_lossy().starts_with("segment-")).count() <= 2
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn age_drops_all_but_the_newest_segment_while_idle_and_after_a_restart() {
    let mut node = Node::start();
    let client = node.client().await;
    client.stream("s", &[("x-max-age", text("2s")), ("x-stream-max-segment-size-bytes", number(1))]).await;
    for number in 0..5 {
        client.publish("s", number..number + 1, 16).await;
    }
    node.kill();
    node.up();
    node.wait_for_stream("s", "retention", |stream| stream["records"] == 1);
    assert_eq!(offsets(&mut node.client().await.reader("s", text("first")).await, 1).await, [4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_altered_does_not_outlive_a_stream_that_is_deleted_over_amqp() {
    let node = Node::start();
    let client = node.client().await;
    client.stream("s", &[]).await;
    node.ctl(&["stream", "alter", "s", "--config", "retention.ms=1000"]).success();
    client.channel.queue_delete("s".into(), Default::default()).await.unwrap();
    client.stream("s", &[("x-max-age", text("7D"))]).await;
    assert_eq!(node.wait_for_stream("s", "the stream", |_| true)["settings"]["max-age"], "7D");
}
