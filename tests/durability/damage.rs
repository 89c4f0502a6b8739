//! A single node whose files are damaged, `leveret check` and `leveret salvage`.

use std::fs;

use crate::support::damage::files;
use crate::support::{Finished, Node, wait_until};

fn tool(node: &Node, name: &str) -> Finished {
    Finished::run(node.command().arg(name))
}

#[track_caller]
fn assert_damaged(node: &Node, remark: &str) {
    let Finished { code, stdout, .. } = tool(node, "check");
    assert!(code == Some(65) && stdout.contains(remark) && stdout.contains("is damaged"), "{stdout}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_record_costs_its_messages_and_no_others() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("classic").await;
    client.declare_quorum("quorum").await;
    for number in 0..20 {
        client.publish("classic", number..number + 1, 100).await;
        client.publish("quorum", number..number + 1, 200).await;
    }
    tool(&node, "check").fails_with("is running");
    node.terminate();
    assert!(tool(&node, "check").success().contains("is sound: 40 messages"));

    node.damage_message("journal-", 7, 100);
    node.damage_message("journal-", 11, 200);
    assert_damaged(&node, "goes on with what can be read");
    node.up();
    node.wait_for_log("is damaged at byte");
    assert!(!files(&node.store(), "damaged-").is_empty());
    node.kill();
    node.up();
    for (queue, lost) in [("classic", 7), ("quorum", 11)] {
        let numbers: Vec<_> = node.client().await.drain(queue).await.iter().map(|it| it.number).collect();
        assert_eq!(numbers, Vec::from_iter((0..20).filter(|number| *number != lost)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn lost_definitions_stop_the_start_until_a_salvage_names_the_queues() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("early").await;
    node.ctl(&["add_vhost", "a name that is lost"]).success();
    client.declare("late").await;
    client.publish("early", 0..5, 100).await;
    client.publish("late", 0..9, 100).await;
    node.terminate();
    node.damage("journal-", b"a name that is lost");

    let contents = || files(&node.store(), "").into_iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
    let before = contents();
    Finished::run(&mut node.command()).fails_with("leveret salvage");
    assert_damaged(&node, "Definitions are lost");
    assert!(before == contents());

    let report = tool(&node, "salvage").success();
    assert!(report.contains("queue 'amq.salvaged.2' in vhost '/': 9 messages"), "{report}");
    node.up();
    node.client().await.expect("early", 0..5).await;
    node.client().await.expect("amq.salvaged.2", 0..9).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_outlives_its_whole_journal() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("backlog").await;
    client.publish("backlog", 0..600, 20_000).await;
    wait_until("a segment", || !files(&node.store(), "segment-").is_empty());
    node.terminate();
    files(&node.store(), "journal-").into_iter().for_each(|file| fs::remove_file(file).unwrap());
    Finished::run(&mut node.command()).fails_with("leveret salvage");
    tool(&node, "salvage").success();
    node.up();
    let received = node.client().await.drain("amq.salvaged.1").await;
    assert!(received.len() > 100 && received.iter().zip(0..).all(|(it, number)| it.number == number && it.redelivered));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_reads_the_segments_too() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("backlog").await;
    // Enough for a base that names the first segment.
    client.publish("backlog", 0..3000, 20_000).await;
    node.terminate();
    node.damage_message("segment-", 3, 20_000);
    assert_damaged(&node, "more are unreadable");
    assert_eq!(files(&node.store(), "damaged-"), [""; 0].map(std::path::PathBuf::from));
}
