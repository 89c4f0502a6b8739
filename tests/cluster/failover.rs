//! The leader fails under confirmed load. Clients on other nodes keep their connections and miss nothing.

use std::time::Duration;

use crate::support::load::{Publisher, Reader, assert_sound};
use crate::support::{Node, cluster, in_time};

const QUEUE: &str = "ha.orders";

async fn mirrored_cluster() -> [Node; 3] {
    let nodes = cluster();
    nodes[0].set_ha_policy();
    nodes[0].client().await.declare(QUEUE).await;
    nodes
}

/// Fails the leader of the moment twice over, so that a node that came back takes part in the next failover.
async fn fail_leaders(fail: fn(&mut Node), mend: fn(&mut Node)) {
    let mut nodes = mirrored_cluster().await;
    let (mut end, mut received, mut witness) = (0, Vec::new(), 0);
    for _ in 0..2 {
        let leader = nodes[witness].wait_for_members(QUEUE, 3);
        witness = (leader + 1) % 3;
        let mut publisher = Publisher::start(&nodes[witness], QUEUE, end, 500).await;
        let mut reader = Reader::start(&nodes[(leader + 2) % 3], QUEUE).await;
        publisher.advance(1000).await;
        fail(&mut nodes[leader]);
        publisher.advance(1000).await;
        mend(&mut nodes[leader]);
        publisher.advance(1000).await;
        end = publisher.finish().await;
        reader.until(end).await;
        received.extend(reader.finish().await);
    }
    assert_eq!(assert_sound(&received), end);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_leader_is_killed() {
    fail_leaders(Node::kill, Node::up).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_leader_is_frozen_and_wakes_up() {
    fail_leaders(|node| node.freeze(), |node| node.thaw()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_leader_is_stopped_cleanly() {
    fail_leaders(Node::terminate, Node::up).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_dead_nodes_clients_held_or_had_confirmed_reaches_the_others() {
    let mut nodes = mirrored_cluster().await;
    let leader = nodes[0].wait_for_members(QUEUE, 3);
    let reader = Reader::start(&nodes[leader], QUEUE).await;
    let mut publisher = Publisher::start(&nodes[leader], QUEUE, 0, 500).await;
    publisher.advance(1000).await;
    nodes[leader].kill();

    let (confirmed, mut received) = (publisher.cut_off().await, reader.cut_off().await);
    received.extend(nodes[(leader + 1) % 3].client().await.drain(QUEUE).await);
    assert!(assert_sound(&received) >= confirmed);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_minority_confirms_nothing_replicated_but_serves_its_local_queues() {
    let mut nodes = mirrored_cluster().await;
    let client = nodes[0].client().await;
    client.declare("local").await;
    nodes[0].wait_for_members(QUEUE, 3);
    nodes[1..].iter_mut().for_each(Node::kill);

    let mut confirm = client.send(QUEUE, 0, 16).await.unwrap();
    let other = nodes[0].client().await;
    other.publish("local", 0..100, 16).await;
    other.expect("local", 0..100).await;
    assert!(tokio::time::timeout(Duration::from_secs(1), &mut confirm).await.is_err());

    nodes[1].up();
    assert!(in_time("the confirm", confirm).await.unwrap().is_ack());
    nodes[1].client().await.expect(QUEUE, 0..1).await;
}
