//! Where queues live, and how replicas come, go and catch up.

use crate::support::load::{Publisher, Reader, assert_sound};
use crate::support::{Node, Ports, cluster};

#[tokio::test(flavor = "multi_thread")]
async fn every_queue_works_from_every_node() {
    let nodes: [Node; 3] = cluster();
    nodes[0].set_ha_policy();
    let clients = [nodes[0].client().await, nodes[1].client().await, nodes[2].client().await];
    clients[0].declare("local").await;
    clients[1].declare("ha.mirrored").await;
    clients[2].declare_quorum("quorum").await;
    for queue in ["local", "ha.mirrored", "quorum"] {
        for publisher in &clients {
            for consumer in &clients {
                publisher.publish(queue, 0..50, 100).await;
                consumer.expect(queue, 0..50).await;
            }
        }
        clients[1].publish(queue, 0..1, 5 << 20).await;
        clients[2].expect(queue, 0..1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_policy_replicates_a_live_queue_with_its_backlog() {
    let mut nodes: [Node; 3] = cluster();
    let client = nodes[0].client().await;
    client.declare("ha.live").await;
    client.publish("ha.live", 0..3000, 1000).await;
    let mut publisher = Publisher::start(&nodes[1], "ha.live", 3000, 100).await;
    publisher.advance(200).await;

    nodes[2].set_ha_policy();
    let leader = nodes[2].wait_for_members("ha.live", 3);
    assert_eq!(leader, 0);
    publisher.advance(200).await;
    nodes[0].kill();
    publisher.advance(200).await;
    let end = publisher.finish().await;
    nodes[2].client().await.expect("ha.live", 0..end).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_carry_on_while_a_policy_comes_and_goes() {
    let nodes: [Node; 3] = cluster();
    nodes[0].client().await.declare("ha.live").await;
    let mut reader = Reader::start(&nodes[1], "ha.live").await;
    let mut publisher = Publisher::start(&nodes[0], "ha.live", 0, 100).await;
    for _ in 0..2 {
        publisher.advance(200).await;
        nodes[0].set_ha_policy();
        nodes[0].wait_for_members("ha.live", 3);
        publisher.advance(200).await;
        nodes[2].ctl(&["clear_policy", "ha-all"]).success();
        nodes[0].wait_for_members("ha.live", 1);
    }
    let end = publisher.finish().await;
    assert_eq!(assert_sound(&reader.until(end).await), end);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_policy_a_queue_keeps_its_messages_and_needs_no_other_node() {
    let mut nodes: [Node; 3] = cluster();
    nodes[0].set_ha_policy();
    let client = nodes[0].client().await;
    client.declare("ha.shrinks").await;
    client.publish("ha.shrinks", 0..500, 100).await;
    nodes[0].wait_for_members("ha.shrinks", 3);

    nodes[1].ctl(&["clear_policy", "ha-all"]).success();
    let keeper = nodes[0].wait_for_members("ha.shrinks", 1);
    let client = nodes[keeper].client().await;
    client.publish("ha.shrinks", 500..550, 100).await;
    [1, 2].into_iter().for_each(|step| nodes[(keeper + step) % 3].kill());
    client.publish("ha.shrinks", 550..600, 100).await;
    client.expect("ha.shrinks", 0..600).await;
}

/// Node 3 misses `count` messages. In the end it is the only node that can have the newest, so it must lead.
async fn catch_up(count: u64, size: usize) {
    let mut nodes: [Node; 3] = cluster();
    let client = nodes[0].client().await;
    client.declare_quorum("work").await;
    client.publish("work", 0..10, size).await;
    nodes[0].wait_for_members("work", 3);

    nodes[2].kill();
    client.expect("work", 0..10).await;
    client.publish("work", 0..count, size).await;
    nodes[2].up();
    nodes[1].kill();
    client.publish("work", count..count + 1, size).await;
    nodes[0].kill();
    nodes[1].up();

    assert_eq!(nodes[2].client().await.count("work").await.unwrap(), count + 1);
    assert_eq!(nodes[2].wait_for_members("work", 3), 2);
    nodes[2].client().await.expect("work", 0..count + 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_was_down_briefly_catches_up_from_the_log() {
    catch_up(500, 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_missed_100_mb_catches_up_from_a_snapshot() {
    catch_up(1000, 100_000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_joins_later_gets_a_replica_of_what_is_mirrored_on_all() {
    let [mut first, second] = cluster();
    first.set_ha_policy();
    let client = first.client().await;
    client.declare("ha.grows").await;
    client.publish("ha.grows", 0..500, 100).await;

    let third = Node::start_in(&first.home, "node3");
    third.join(&second);
    third.wait_for_members("ha.grows", 3);
    first.kill();
    third.client().await.expect("ha.grows", 0..500).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_whole_cluster_restarts_in_any_order_and_on_other_ports() {
    let mut nodes: [Node; 3] = cluster();
    nodes[0].set_ha_policy();
    let client = nodes[2].client().await;
    for queue in ["local", "ha.mirrored"] {
        client.declare(queue).await;
    }
    for end in [Node::terminate, Node::kill] {
        for queue in ["local", "ha.mirrored"] {
            nodes[1].client().await.publish(queue, 0..300, 100).await;
        }
        nodes[0].wait_for_members("ha.mirrored", 3);
        nodes.iter_mut().for_each(end);
        nodes.iter_mut().for_each(|node| node.ports = Ports::reserve());

        nodes[2].up();
        nodes[2].client().await.expect("local", 0..300).await;
        nodes[1].up();
        nodes[1].client().await.expect("ha.mirrored", 0..300).await;
        nodes[0].up();
    }
}
