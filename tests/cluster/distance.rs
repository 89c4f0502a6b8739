//! Links with 20 ms of delay each way. Each node advertises a second loopback address, where a relay holds its bytes up.

#![cfg(target_os = "linux")]

use std::net::{Ipv4Addr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use crate::support::Node;
use crate::support::load::{Publisher, Reader, assert_sound};
use crate::support::relay::relay;

const DELAY: Duration = Duration::from_millis(20);
const RELAY: &str = "127.0.0.2";
const QUEUE: &str = "ha.orders";

fn up(node: &mut Node) {
    node.spawn(node.command().args(["--advertise", RELAY]));
    node.wait_until_serving();
}

fn start(name: &str) -> Node {
    let mut node = Node::apart(name);
    let listener = TcpListener::bind((RELAY, node.cluster_port())).unwrap();
    let target = (Ipv4Addr::LOCALHOST, node.cluster_port()).into();
    thread::spawn(move || relay(listener, target, DELAY));
    up(&mut node);
    node
}

#[tokio::test(flavor = "multi_thread")]
async fn a_distant_cluster_forms_replicates_a_backlog_and_fails_over() {
    let mut nodes = ["node1", "node2", "node3"].map(start);
    let seed = format!("node1@{RELAY}:{}", nodes[0].cluster_port());
    nodes[1..].iter().for_each(|node| node.join_at(&seed));
    let client = nodes[0].client().await;
    client.declare(QUEUE).await;
    client.publish(QUEUE, 0..1000, 10_000).await;
    nodes[0].set_ha_policy();

    let (mut end, mut received, mut witness) = (1000, Vec::new(), 0);
    for _ in 0..2 {
        let leader = nodes[witness].wait_for_members(QUEUE, 3);
        let (client, since) = (nodes[leader].client().await, Instant::now());
        client.publish(QUEUE, end..end + 1, 100).await;
        assert!(since.elapsed() >= 2 * DELAY, "a confirm needs a round trip");

        witness = (leader + 1) % 3;
        let mut publisher = Publisher::start(&nodes[witness], QUEUE, end + 1, 100).await;
        let mut reader = Reader::start(&nodes[(leader + 2) % 3], QUEUE).await;
        publisher.advance(300).await;
        nodes[leader].kill();
        publisher.advance(300).await;
        up(&mut nodes[leader]);
        end = publisher.finish().await;
        reader.until(end).await;
        received.extend(reader.finish().await);
    }
    assert_eq!(assert_sound(&received), end);
}
