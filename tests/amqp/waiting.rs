//! What a connection does while the cluster cannot answer, and when its node stops.

use leveret_protocol::Method;

use crate::support::{Node, cluster, wait_until};
use crate::wire::{Wire, declare, expect_method, message};

#[test]
fn a_waiting_channel_holds_up_no_other() {
    let [node, peer] = cluster();
    let mut wire = Wire::open(&node);
    wire.ready("local");
    wire.open_channel(2);
    peer.freeze();

    wire.send_on(2, declare("needs a majority", false, false));
    wire.send_on(2, Method::BasicGet { queue: "needs a majority", no_ack: true });
    wire.consume("local", true);
    wire.write(&message("", "local", b"meanwhile"));
    assert_eq!(wire.delivery().body, b"meanwhile");

    peer.thaw();
    expect_method!(wire, Method::QueueDeclareOk { queue: "needs a majority", .. });
    expect_method!(wire, Method::BasicGetEmpty);
}

#[test]
fn an_unroutable_publish_is_nacked_without_a_majority() {
    let [node, mut peer] = cluster();
    let mut wire = Wire::open(&node);
    wire.ready("local");
    wire.send(Method::ConfirmSelect { no_wait: true });
    let mut is_acked = |key| {
        wire.write(&message("", key, b""));
        matches!(wire.method(), Method::BasicAck { .. })
    };
    assert!(is_acked("nowhere"));
    peer.kill();
    wait_until("a nack", || !is_acked("nowhere"));
    assert!(is_acked("local"));
    peer.up();
    wait_until("an ack", || is_acked("nowhere"));
}

#[test]
fn stopping_the_node_closes_its_connections_with_320() {
    let mut node = Node::start();
    let mut wire = Wire::open(&node);
    node.terminate();
    assert_eq!(wire.refusal(), 320);
    wire.wait_for_end();
}
