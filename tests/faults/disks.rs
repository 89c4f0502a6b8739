//! A node on a small ext4 file system of its own.

use crate::rig::disk::Disk;
use crate::support::load::{Publisher, Reader, assert_kills_lose_no_confirm, assert_sound};
use crate::support::{Home, Node, wait_until};
use crate::wire::{Wire, message};

const MESSAGE_SIZE: usize = 50_000;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_full_disk_blocks_publishers_until_consumers_have_drained_it() {
    let home = Home::new();
    let _disk = Disk::new(&home, 150);
    let node = Node::start_in(&home, "leveret");
    node.client().await.declare("work").await;
    let mut publisher = Publisher::start(&node, "work", 0, MESSAGE_SIZE).await;
    wait_until("the publisher to be blocked", || publisher.is_blocked());
    assert!(publisher.confirmed() > 400, "a 150 MB disk holds more than 20 MB");

    let mut reader = Reader::start(&node, "work").await;
    publisher.advance(4000).await;
    let end = publisher.finish().await;
    assert_eq!(assert_sound(&reader.until(end).await), end);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_disk_that_another_program_filled_can_be_restarted_on_and_drained() {
    let home = Home::new();
    let disk = Disk::new(&home, 150);
    let mut node = Node::start_in(&home, "leveret");
    let client = node.client().await;
    client.declare("work").await;
    client.publish("work", 0..500, MESSAGE_SIZE).await;

    disk.fill();
    let publisher = Publisher::start(&node, "work", 500, MESSAGE_SIZE).await;
    wait_until("the publisher to be blocked", || publisher.is_blocked());
    for end in [Node::kill, Node::terminate] {
        end(&mut node);
        disk.fill();
        node.up();
    }
    let stored = assert_sound(&node.client().await.drain("work").await);
    assert!(stored >= publisher.cut_off().await);

    disk.free();
    let client = node.client().await;
    client.publish("work", 0..500, MESSAGE_SIZE).await;
    client.expect("work", 0..500).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn publishing_resumes_when_another_program_gives_the_disk_back() {
    let home = Home::new();
    let disk = Disk::new(&home, 150);
    let node = Node::start_in(&home, "leveret");
    node.client().await.declare_quorum("work").await;
    let mut publisher = Publisher::start(&node, "work", 0, 10_000).await;
    publisher.advance(100).await;
    disk.fill();
    wait_until("the publisher to be blocked", || publisher.is_blocked());

    disk.free();
    publisher.advance(1000).await;
    let end = publisher.finish().await;
    node.client().await.expect("work", 0..end).await;
}

#[test]
#[ignore = "needs root"]
fn the_result_of_a_task_that_was_acknowledged_during_an_alarm_outlives_its_worker() {
    let home = Home::new();
    let disk = Disk::new(&home, 150);
    let node = Node::start_in(&home, "leveret");
    let (mut worker, mut observer) = (Wire::open(&node), Wire::open(&node));
    observer.ready("results");
    worker.fill("tasks", b"ab");
    worker.consume("tasks", false);
    let [done, _unfinished] = [worker.delivery(), worker.delivery()];
    disk.fill();
    wait_until("the alarm", || node.http("GET", "/api/nodes", None).1[0]["disk_free_alarm"] == true);

    worker.write(&message("", "results", b"result"));
    worker.ack(done.tag);
    drop(worker);
    observer.wait_until_ready("tasks", 1);
    disk.free();
    observer.wait_until_ready("results", 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn every_confirmed_message_survives_a_power_cut() {
    let home = Home::new();
    let disk = Disk::new(&home, 1000);
    let mut node = Node::start_in(&home, "leveret");
    assert_kills_lose_no_confirm(&mut node, &[16, 9000, 300, 9000], || disk.lose_power()).await;
    node.terminate();
}
